"""Reading a syntax tree. Walks are several times as fast as `ast.walk`; operators and contexts are no nodes here."""

import ast
from collections.abc import Callable
from functools import cache
from typing import Any

_NEVER_NODES = frozenset({"ctx", "op", "ops", "id", "attr", "arg", "type_comment", "kind", "level", "conversion"})


@cache
def _child_fields(kind: type[ast.AST]) -> tuple[str, ...]:
    return () if kind is ast.Constant else tuple(name for name in kind._fields if name not in _NEVER_NODES)


_COMMON: dict[type, Callable[[Any], list[ast.AST]]] = {
    **dict.fromkeys((ast.Attribute, ast.keyword, ast.Expr, ast.Starred), lambda node: [node.value]),
    **dict.fromkeys((ast.Tuple, ast.List), lambda node: [*node.elts]),
    ast.Call: lambda node: [node.func, *node.args, *node.keywords],
    ast.Assign: lambda node: [*node.targets, node.value],
    ast.Subscript: lambda node: [node.value, node.slice],
    ast.BinOp: lambda node: [node.left, node.right],
    ast.Compare: lambda node: [node.left, *node.comparators],
    ast.If: lambda node: [node.test, *node.body, *node.orelse],
    ast.Return: lambda node: [node.value] if node.value else [],
    ast.UnaryOp: lambda node: [node.operand],
    ast.IfExp: lambda node: [node.test, node.body, node.orelse],
    ast.arg: lambda node: [node.annotation] if node.annotation else [],
}


def children_of(node: ast.AST) -> list[ast.AST]:
    if common := _COMMON.get(type(node)):
        return common(node)
    children = []
    for name in _child_fields(type(node)):  # type: ignore[arg-type]  # every class is hashable
        value = getattr(node, name, None)
        if type(value) is list:
            for item in value:
                if isinstance(item, ast.AST):
                    children.append(item)
        elif isinstance(value, ast.AST):
            children.append(value)
    return children


def descendants(node: ast.AST) -> list[ast.AST]:
    """The node and all below it, breadth first."""
    found = [node]
    for known in found:
        if type(known) is not ast.Name and type(known) is not ast.Constant:
            found += children_of(known)
    return found


def last_name(node: ast.AST) -> str:
    if type(node) is ast.Attribute:
        return node.attr
    return node.id if type(node) is ast.Name else ""


def first_line(statement: ast.stmt) -> int:
    """With its decorators."""
    decorators = getattr(statement, "decorator_list", None)
    return int(decorators[0].lineno) if decorators else statement.lineno
