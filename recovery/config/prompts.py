"""A prompt's wordings by language, and their slots."""

import re
from collections.abc import Mapping

from recovery.events import Value
from recovery.features import level

Wordings = str | list[str]
Prompt = str | list[str] | dict[str, Wordings]

_SLOT = re.compile(r"\{(\w+)\}")


def wordings(prompt: Prompt, language: str | None = None) -> list[str]:
    """Gives those for `pt-BR`, else those for `pt`, else those of the first language."""
    if isinstance(prompt, dict):
        by_tag = {tag.lower().replace("_", "-"): texts for tag, texts in prompt.items()}
        tag = (language or "").lower().replace("_", "-")
        prompt = (
            by_tag.get(tag) or by_tag.get(tag.partition("-")[0]) or next(iter(by_tag.values()), "")
        )
    return [prompt] if isinstance(prompt, str) else prompt or [""]


def every_wording(prompt: Prompt) -> set[str]:
    """Gives the wordings in all languages."""
    languages = prompt.values() if isinstance(prompt, dict) else [prompt]
    return {text for texts in languages for text in wordings(texts)}


def fill(wording: str, slots: Mapping[str, Value]) -> str:
    """Fills the slots. A missing one is left empty, and a value is never searched for slots."""
    if "{" not in wording:
        return wording
    return _SLOT.sub(lambda slot: level(slots.get(slot[1], "")), wording).strip()
