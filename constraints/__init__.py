"""A small rule language: comparisons, logic and arithmetic over named features."""

from constraints.rule import Rule
from constraints.syntax import RuleError
from constraints.typecheck import Kind, suggestion

__all__ = ["Kind", "Rule", "RuleError", "suggestion"]
