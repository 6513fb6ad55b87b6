"""A file's statements by line, each with the variables that it reads and sets."""

import ast
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from porter.analysis.source.seen import variable_name
from porter.analysis.source.syntax import first_line
from porter.mapping import settings

RESULT = "the result of "  # before a function's name, in place of a variable


class Read(NamedTuple):
    variable: str
    line: int
    member: str  # the attribute that is taken of it, if any


class Statement:
    """Of a compound statement, only the header. Most never run, so their parts are worked out on demand."""

    def __init__(self, node: ast.stmt, function: str) -> None:
        self._node, self._function = node, function
        self.line = node.lineno
        self.lines = range(node.lineno, _last_line(node) + 1)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """Those that it may give a new value, such as `x` and `self.mean`."""
        return tuple(dict.fromkeys(_variables(self._node, self._function)))

    @cached_property
    def text(self) -> str:
        """On one line."""
        if isinstance(self._node, ast.For):
            return f"for {ast.unparse(self._node.target)} in {ast.unparse(self._node.iter)}:"
        try:
            return ast.unparse(self._node)
        except RecursionError:  # a very long chain of operators
            return ""

    @cached_property
    def reads(self) -> tuple[Read, ...]:
        found = []
        for parent in _header_parts(self._node):
            member = parent.attr if isinstance(parent, ast.Attribute) else ""
            for node in ast.iter_child_nodes(parent):
                if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                    found.append(Read(variable_name(node), node.lineno, member))
        return tuple(read for read in dict.fromkeys(found) if read.variable)


def _header_parts(statement: ast.stmt) -> Iterator[ast.AST]:
    yield statement
    for part in ast.iter_child_nodes(statement):
        if isinstance(part, ast.expr | ast.withitem):
            yield from ast.walk(part)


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
            yield Statement(node, function)
        if not isinstance(node, ast.expr):
            yield from _statements_in(node, function)


def _runs(node: ast.stmt) -> bool:
    """Docstrings and declarations compile to nothing."""
    if isinstance(node, ast.Expr):
        return not isinstance(node.value, ast.Constant)
    if isinstance(node, ast.AnnAssign):
        return node.value is not None
    return not isinstance(node, ast.Global | ast.Nonlocal | ast.Pass | ast.Try)


def _last_line(node: ast.stmt) -> int:
    if isinstance(node, ast.Match):
        return node.subject.end_lineno or node.lineno
    if body := getattr(node, "body", None):
        return max(node.lineno, first_line(body[0]) - 1)
    return node.end_lineno or node.lineno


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
        case _ if (dotted := variable_name(target)) not in ("", "_"):
            yield dotted


def _original_name(function: str) -> str:
    renamed: dict[str, str] = settings("cell")["methods"]
    return next((old for old, new in renamed.items() if new == function), function)
