"""A file's statements by line, each with the variables that it may give a new value."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from porter.mapping import settings

RESULT = "the result of "  # before a function's name, in place of a variable


@dataclass(frozen=True)
class Statement:
    """Of a compound statement, only the header."""

    lines: range
    text: str  # on one line
    variables: tuple[str, ...]  # dotted, such as `self.mean`

    @property
    def line(self) -> int:
        return self.lines.start


def read_statements(file: Path) -> dict[int, Statement]:
    """By each of their lines. A file that is gone or does not parse has none."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return {}
    by_line: dict[int, Statement] = {}
    for statement in _statements_in(tree, function=""):
        by_line |= dict.fromkeys(statement.lines, statement)
    return by_line


def _statements_in(parent: ast.AST, function: str) -> Iterator[Statement]:
    if isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef):
        function = parent.name
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt) and _runs(node):
            yield _statement(node, function)
        if not isinstance(node, ast.expr):
            yield from _statements_in(node, function)


def _runs(node: ast.stmt) -> bool:
    """Docstrings and declarations compile to nothing."""
    if isinstance(node, ast.Expr):
        return not isinstance(node.value, ast.Constant)
    if isinstance(node, ast.AnnAssign):
        return node.value is not None
    return not isinstance(node, ast.Global | ast.Nonlocal | ast.Pass | ast.Try)


def _statement(node: ast.stmt, function: str) -> Statement:
    last = node.end_lineno or node.lineno
    if body := getattr(node, "body", None):
        last = max(node.lineno, body[0].lineno - 1)
    elif isinstance(node, ast.Match):
        last = node.subject.end_lineno or node.lineno
    variables = tuple(dict.fromkeys(_variables(node, function)))
    return Statement(range(node.lineno, last + 1), _text(node) if variables else "", variables)


def _text(node: ast.stmt) -> str:
    if isinstance(node, ast.For):
        return f"for {ast.unparse(node.target)} in {ast.unparse(node.iter)}:"
    try:
        return ast.unparse(node)
    except RecursionError:  # a very long chain of operators
        return ""


def _variables(node: ast.stmt, function: str) -> Iterator[str]:
    match node:
        case ast.Assign(targets):
            for target in targets:
                yield from _stored(target)
        case ast.AugAssign(target) | ast.AnnAssign(target) | ast.For(target):
            yield from _stored(target)
        case ast.Return(value) if value is not None:
            yield RESULT + _original_name(function)
        case ast.Expr(ast.Call(callee, arguments)):  # `x.add_(y)` or `scheduler.step()`; in a port, `add_(x, y)`
            if isinstance(callee, ast.Attribute):
                yield from _stored(callee.value)
            if arguments and _is_in_place(callee):
                yield from _stored(arguments[0])


def _is_in_place(callee: ast.expr) -> bool:
    return str(getattr(callee, "attr", None) or getattr(callee, "id", "")).endswith("_")


def _stored(target: ast.expr) -> Iterator[str]:
    match target:
        case ast.Tuple(parts) | ast.List(parts):
            for part in parts:
                yield from _stored(part)
        case ast.Starred(value) | ast.Subscript(value) | ast.Attribute(value, "data"):
            yield from _stored(value)
        case _ if (dotted := _dotted(target)) not in ("", "_"):
            yield dotted


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return ""


def _original_name(function: str) -> str:
    renamed: dict[str, str] = settings("cell")["methods"]
    return next((old for old, new in renamed.items() if new == function), function)
