"""One rule, from its text to whether it holds."""

import ast
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

from constraints.evaluate import evaluator
from constraints.syntax import TRUTHS, literal, parse
from constraints.typecheck import Checker, Kind


class Rule:
    """A checked condition on features.

    It has no loops or calls, so its time is linear in its length.

    `kinds` holds the features that it may name, and `levels` every value of the categories that
    have a closed set of them. Raises RuleError.
    """

    def __init__(
        self,
        text: str,
        kinds: Mapping[str, Kind],
        levels: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        source = parse(text)
        Checker(source, kinds, levels or {}).expect(source.tree, "flag")
        self.text = source.text
        self._tree = source.tree
        self.names = sorted(
            {n.id for n in ast.walk(source.tree) if isinstance(n, ast.Name)} - TRUTHS.keys()
        )
        self._evaluate = evaluator(source.tree)
        self._false = f"needs {self.text}"
        self._unknown = lru_cache(32)(self._why_unknown)

    def comparisons(self) -> Iterator[tuple[str, object]]:
        """Gives each feature that the rule compares with a value, and that value."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Compare) and isinstance(node.left, ast.Name):
                values = map(literal, ast.walk(node.comparators[0]))
                yield from ((node.left.id, value) for value in values if value is not None)

    def holds(self, features: Mapping[str, Any]) -> bool:
        """Says whether it holds. It does not where the answer depends on a missing feature."""
        return bool(self._evaluate(features))

    def objection(self, features: Mapping[str, Any]) -> str | None:
        """Says why the rule does not hold, or gives None if it does."""
        if (answer := self._evaluate(features)) is not None:
            return None if answer else self._false
        return self._unknown(*[name for name in self.names if features.get(name) is None])

    def _why_unknown(self, *missing: str) -> str:
        return (
            f"{self._false} (missing: {', '.join(missing)})"
            if missing
            else f"{self._false} (division by zero)"
        )
