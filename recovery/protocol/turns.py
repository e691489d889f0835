"""What every platform adapter makes of a user turn, before it asks or tells the service."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from recovery import limits
from recovery.ids import fingerprint


@dataclass(frozen=True)
class Heard:
    """One user turn. Empty text is silence; None for `confidence` means that none was reported."""

    text: str = ""
    confidence: float | None = None
    understood: bool | None = None
    """The platform's own verdict, where it gives one."""
    context: Mapping[str, object] = field(default_factory=dict)
    """Further features."""
    slots: Mapping[str, object] = field(default_factory=dict)
    language: str | None = None

    def is_understood(self, min_confidence: float) -> bool:
        """Gives the platform's verdict, or else goes by the confidence."""
        if self.understood is not None:
            return self.understood
        return bool(self.text.strip()) and (
            self.confidence is None or self.confidence >= min_confidence
        )

    def as_turn(self) -> dict[str, Any]:
        """Gives the options of `observe`."""
        return {"confidence": self._confidence, "text": self.text[: limits.TEXT_LENGTH] or None}

    def as_decision(self) -> dict[str, Any]:
        """Gives the options of `decide`. The features say how the user spoke, not what was said."""
        words = self.text.split()
        features = {
            "words": len(words),
            "characters": len(self.text.strip()),
            "silence": not words,
            "has_digits": any(map(str.isdigit, self.text)),
            "confidence": self._confidence,
            **self.context,
        }
        slots = {
            name: _slot(value)
            for name, value in self.slots.items()
            if isinstance(value, str | int | float)
        }
        return {
            "features": features,
            "slots": slots,
            "language": self.language,
            "text": self.as_turn()["text"],
        }

    @property
    def _confidence(self) -> float | None:
        return (
            self.confidence if self.confidence is not None and 0 <= self.confidence <= 1 else None
        )


def short_id(text: str) -> str:
    """Gives a platform's id, hashed if it is past the limit."""
    return text if len(text) <= limits.NAME_LENGTH else fingerprint(text.encode())


def _slot(value: str | float) -> str | float:
    return value[: limits.TEXT_LENGTH] if isinstance(value, str) else value
