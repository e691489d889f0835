"""A checked tree as nested closures, in Kleene's three-valued logic: None stands for "unknown"."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from constraints.syntax import literal

Evaluator = Callable[[Mapping[str, Any]], Any]
Operation = Callable[[Any, Any], Any]

ARITHMETIC: dict[type, Operation] = {
    ast.Add: lambda a, b: float(a) + b,
    ast.Sub: lambda a, b: float(a) - b,
    ast.Mult: lambda a, b: float(a) * b,
    ast.Div: lambda a, b: a / b if b else None,
    ast.Mod: lambda a, b: a % b if b else None,
}
ORDER: dict[type, Operation] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
EQUALITY: dict[type, Operation] = {ast.Eq: operator.eq, ast.NotEq: operator.ne}
_MEMBERSHIP: dict[type, Operation] = {
    ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
}
_TESTS = ORDER | EQUALITY | _MEMBERSHIP


def evaluator(node: ast.expr) -> Evaluator:
    """Compiles a tree into a function of the features."""
    if (value := _fixed(node)) is not None:
        return lambda _: value
    match node:
        case ast.Name(id=name):
            return lambda features: features.get(name)
        case ast.BoolOp(op=op, values=operands):
            return _connective([*map(evaluator, operands)], decisive=isinstance(op, ast.Or))
        case ast.UnaryOp(op=op, operand=operand):
            inner = evaluator(operand)
            apply = operator.not_ if isinstance(op, ast.Not) else operator.neg
            return lambda features: None if (a := inner(features)) is None else apply(a)
        case ast.BinOp(left=left, op=op, right=right):
            return _binary(left, ARITHMETIC[type(op)], right)
        case ast.Compare(left=first, ops=tests, comparators=rest):
            chain = zip([first, *rest], tests, rest, strict=False)
            return _connective(
                [_binary(a, _TESTS[type(test)], b) for a, test, b in chain], decisive=False
            )
    raise AssertionError(f"the checker let {ast.dump(node)} through")


def _fixed(node: ast.expr) -> object:
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return frozenset(map(literal, node.elts))
    return literal(node)


def _binary(left: ast.expr, apply: Operation, right: ast.expr) -> Evaluator:
    first = evaluator(left)
    second = evaluator(right)
    if isinstance(left, ast.Name) and _fixed(left) is None and (value := _fixed(right)) is not None:
        name = left.id  # Nearly every rule compares a name with a value: spare it two calls.
        return lambda features: None if (a := features.get(name)) is None else apply(a, value)
    return lambda features: (
        None if (a := first(features)) is None or (b := second(features)) is None else apply(a, b)
    )


def _connective(operands: list[Evaluator], decisive: bool) -> Evaluator:
    """`or` if one true operand decides, `and` if one false operand does."""

    def combine(features: Mapping[str, Any]) -> bool | None:
        answer: bool | None = not decisive
        for operand in operands:
            if (value := operand(features)) is None:
                answer = None
            elif value == decisive:
                return decisive
        return answer

    return combine if len(operands) > 1 else operands[0]
