"""Pieces of Python source, and when they need parentheses."""

import ast
import re
from functools import cache
from typing import NamedTuple

NAMESPACES = ("ms", "nn", "ops", "mint", "initializer", "np", "math", "ms_compat")
# Generated code names a namespace as NUL name NUL, which no source can contain. The file's imports and
# the local spelling of each namespace are settled at the end, from the markers that survive.
MARKER = re.compile(r"\0(\w+)\0")
_NAMESPACE_USE = re.compile(rf"(?<![\w.\0\"'])({'|'.join(NAMESPACES)})(?=\.|$)")

# Python's precedences, from the loosest to the tightest.
LOOSEST = 0  # `:=` and `yield`
TERNARY = 1  # also what an argument needs
OR = 2
AND = 3
NOT = 4
COMPARE = 5
BIT_OR = 6
BIT_XOR = 7
BIT_AND = 8
SHIFT = 9
SUM = 10
TERM = 11
UNARY = 12
POWER = 13
AWAIT = 14
ATOM = 15

_OPERATORS: dict[type, int] = {
    ast.Or: OR,
    ast.And: AND,
    ast.Not: NOT,
    ast.BitOr: BIT_OR,
    ast.BitXor: BIT_XOR,
    ast.BitAnd: BIT_AND,
    ast.LShift: SHIFT,
    ast.RShift: SHIFT,
    ast.Add: SUM,
    ast.Sub: SUM,
    ast.Pow: POWER,
    **dict.fromkeys((ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.MatMult), TERM),
    **dict.fromkeys((ast.UAdd, ast.USub, ast.Invert), UNARY),
}
_OPERATIONS = (ast.BinOp, ast.BoolOp, ast.UnaryOp)
_NODES: dict[type, int] = {
    **dict.fromkeys((ast.NamedExpr, ast.Yield, ast.YieldFrom), LOOSEST),
    ast.Lambda: TERNARY,
    ast.IfExp: TERNARY,
    ast.Compare: COMPARE,
    ast.Await: AWAIT,
}


class Code(NamedTuple):
    text: str
    precedence: int = ATOM

    def within(self, needed: int) -> str:
        return self.text if self.precedence >= needed else f"({self.text})"


@cache
def marked(source: str) -> str:
    """Porter's own source text, with its namespaces marked. Never pass it users' text."""
    return _NAMESPACE_USE.sub("\0\\1\0", source)


def precedence_of(node: ast.AST) -> int:
    if isinstance(node, _OPERATIONS):
        return _OPERATORS[type(node.op)]
    return _NODES.get(type(node), ATOM)


def precedence_needed(child: ast.AST, parent: ast.AST | None) -> int:
    """The loosest expression that can stand bare where `child` does."""
    match parent:
        case ast.Attribute() | ast.Await():
            return ATOM
        case ast.Subscript(value=first) | ast.Call(func=first) if first is child:
            return ATOM
        case ast.BinOp(op=ast.Pow()):
            return AWAIT if parent.left is child else UNARY
        case ast.BinOp():
            return precedence_of(parent) + 1 if parent.right is child else precedence_of(parent)  # they group leftwards
        case ast.UnaryOp():
            return precedence_of(parent)
        case ast.BoolOp() | ast.Compare():
            return precedence_of(parent) + 1
        case ast.IfExp() | ast.comprehension() | ast.FormattedValue():
            return OR
        case ast.Starred():
            return BIT_OR
    return TERNARY


def literal_code(value: object) -> Code:
    if isinstance(value, str):
        has_quotes = '"' in value or "'" in value
        return Code(repr(value) if has_quotes else f'"{repr(value)[1:-1]}"')
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # 1 - 0.7 reads 0.3
    text = re.sub(r"e-0(\d)", r"e-\1", repr(value))  # 1e-05 reads 1e-5
    return Code(text, UNARY if text.startswith("-") else ATOM)
