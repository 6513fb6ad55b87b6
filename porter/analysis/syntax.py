"""Walking a syntax tree, at several times the speed of `ast.walk`. Operators and contexts do not count as nodes."""

import ast
from functools import cache

_NEVER_NODES = frozenset({"ctx", "op", "ops", "id", "attr", "arg", "type_comment", "kind", "level", "conversion"})


@cache
def _child_fields(kind: type[ast.AST]) -> tuple[str, ...]:
    return () if kind is ast.Constant else tuple(name for name in kind._fields if name not in _NEVER_NODES)


def children_of(node: ast.AST) -> list[ast.AST]:
    if type(node) is ast.Attribute or type(node) is ast.keyword:  # with calls, most of the nodes that have children
        return [node.value]
    if type(node) is ast.Call:
        return [node.func, *node.args, *node.keywords]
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
