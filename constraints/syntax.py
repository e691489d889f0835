"""Text to tree. Python's parser reads a rule; Python never runs it."""

import ast
from dataclasses import dataclass

MAX_LENGTH = 2000
MAX_DEPTH = 50
TRUTHS = {"true": True, "false": False}


class RuleError(ValueError):
    """A rule cannot be used. The message shows the rule with a caret under the place."""

    def __init__(self, problem: str, text: str, column: int = 0) -> None:
        start = max(0, column - 60)
        super().__init__(
            f"{problem}\n    {text[start : column + 60]}\n    {' ' * (column - start)}^"
        )


@dataclass(frozen=True)
class RuleSource:
    """A rule's text, with its tree."""

    text: str
    tree: ast.expr

    def error(self, problem: str, node: ast.expr) -> RuleError:
        """Makes an error that points at a node."""
        column = len(self.text.encode()[: node.col_offset].decode())  # The parser counts bytes.
        return RuleError(problem, self.text, column)


def parse(text: str) -> RuleSource:
    """Parses a rule, and refuses all that the language does not have."""
    text = " ".join(line.strip() for line in text.strip().splitlines())
    if len(text) > MAX_LENGTH:
        raise RuleError(
            f"a rule may have {MAX_LENGTH} characters at most; shorten it", text, MAX_LENGTH
        )
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        column = (getattr(error, "offset", 0) or len(text) + 1) - 1
        problem = 'this is not a rule; write one like `words >= 3 and state == "ask"`'
        raise RuleError(problem, text, column) from None
    if b"#" in text.encode()[tree.end_col_offset :]:
        raise RuleError(
            "a rule cannot hold a comment; put it outside the quotes", text, text.rindex("#")
        )
    if _too_deep(tree, MAX_DEPTH):
        raise RuleError(f"a rule may nest {MAX_DEPTH} levels at most; simplify it", text)
    return RuleSource(text, tree)


def literal(node: ast.AST) -> object:
    """Gives the value that a node spells out, or None if it computes one."""
    match node:
        case ast.Name(id=name):
            return TRUTHS.get(name)
        case ast.Constant(value=bool() | str() as value):
            return value
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
            return float(number)
        case ast.UnaryOp(op=ast.USub(), operand=operand) if isinstance(
            size := literal(operand), float
        ):
            return -size
    return None


def _too_deep(node: ast.AST, room: int) -> bool:
    return room < 0 or any(_too_deep(child, room - 1) for child in ast.iter_child_nodes(node))
