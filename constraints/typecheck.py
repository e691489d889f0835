"""Admits only the language's own syntax, over known names, with types that fit."""

import ast
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from constraints.evaluate import ARITHMETIC, EQUALITY, ORDER
from constraints.syntax import RuleSource, literal

Kind = Literal["number", "flag", "category"]

_KINDS: dict[type, Kind] = {float: "number", bool: "flag", str: "category"}


def suggestion(word: str, known: Iterable[str]) -> str:
    """Names the nearest known word in a sentence with a leading space, if one is near."""
    by_lower = {name.lower(): name for name in known}
    near = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean `{by_lower[near[0]]}`?" if near else ""


@dataclass(frozen=True)
class Checker:
    """Checks that each part of a rule has the kind that its place needs."""

    source: RuleSource
    kinds: Mapping[str, Kind]
    levels: Mapping[str, Collection[str]]

    def expect(self, node: ast.expr, wanted: Kind) -> None:
        """Raises a RuleError unless the node is of that kind."""
        if (found := self._kind(node)) != wanted:
            needed = "a condition, such as a comparison," if wanted == "flag" else f"a {wanted}"
            raise self.source.error(f"this is a {found}, but {needed} is needed here", node)

    def _kind(self, node: ast.expr) -> Kind:
        if (value := literal(node)) is not None:
            return _KINDS[type(value)]
        match node:
            case ast.Name():
                return self._feature(node)
            case ast.BoolOp(values=operands):
                return self._all(operands, "flag")
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._all([operand], "flag")
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._all([operand], "number")
            case ast.BinOp(left=left, op=op, right=right) if type(op) in ARITHMETIC:
                return self._all([left, right], "number")
            case ast.Compare(left=first, ops=tests, comparators=rest):
                for left, test, right in zip([first, *rest], tests, rest, strict=False):
                    self._comparison(left, test, right)
                return "flag"
        offer = (
            "rules have names, numbers, quoted text, comparisons, and, or, not, in, + - * / and %"
        )
        raise self.source.error(f"this is not allowed: {offer}", node)

    def _feature(self, node: ast.Name) -> Kind:
        if node.id not in self.kinds:
            remedy = (
                suggestion(node.id, self.kinds)
                or " Declare it under [features], or quote it if it is text."
            )
            raise self.source.error(f"`{node.id}` is not a known feature.{remedy}", node)
        return self.kinds[node.id]

    def _all(self, nodes: Iterable[ast.expr], kind: Kind) -> Kind:
        for node in nodes:
            self.expect(node, kind)
        return kind

    def _comparison(self, left: ast.expr, test: ast.cmpop, right: ast.expr) -> None:
        if type(test) in ORDER:
            self._all([left, right], "number")
        elif type(test) in EQUALITY:
            self._alike(left, right)
        elif isinstance(test, ast.Is | ast.IsNot):
            raise self.source.error("`is` is not allowed; use == or !=", left)
        elif isinstance(right, ast.List | ast.Tuple | ast.Set) and None not in map(
            literal, right.elts
        ):
            self._kind(left)
            for member in right.elts:
                self._alike(left, member)
        else:
            raise self.source.error('`in` needs a list of plain values, such as ["a", "b"]', right)

    def _alike(self, left: ast.expr, right: ast.expr) -> None:
        kind = self._kind(left)
        value = literal(right)
        if kind == "flag" and value in (0, 1):
            return
        self.expect(right, kind)
        if isinstance(left, ast.Name) and isinstance(value, str):
            known = self.levels.get(left.id, [value])
            if value not in known:
                raise self.source.error(
                    f"`{left.id}` is never {value!r}.{suggestion(value, known)}", right
                )
