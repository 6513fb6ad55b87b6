"""Answers `hasattr(F, "gelu")` and `getattr(torch, "compile", None)` from the table.

Such a test chooses between a fast path and a fallback. It holds if that API is ported, so the port takes a path that
works.
"""

import ast

from porter.mapping.members import members_in
from porter.rewrite.lookups import table_for
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.values import kept_value


def is_probed(port: Port, node: ast.expr) -> bool:
    """Is it the first argument of `hasattr` or `getattr`, with a literal name after it?"""
    match port.parents[node]:
        case ast.Call(callee, [owner, ast.Constant(str()), *_]) if owner is node:
            return port.is_builtin(callee, "hasattr", "getattr")
    return False


def _module_named(port: Port, node: ast.expr) -> str | None:
    """A module of PyTorch's, ported or not; also through `getattr(torch, "compiler", None)`."""
    match node:
        case ast.Call(callee, [owner, ast.Constant(str(member)), *_]) if port.is_builtin(callee, "getattr"):
            outer = _module_named(port, owner)
            name = f"{outer}.{member}" if outer else None
        case _:
            name = port.api(node)
    if name is None:
        return None
    row = port.table.get(name)
    is_unported = row is None or bool(row.todo)
    return members_in(port.table).namespace(name) or (name if is_unported else None)


@rule(ast.Name, ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.is_api, before=["api_names"])
def leave_owner(port: Port, node: ast.expr) -> bool:
    """The whole test is replaced, so what it looks into needs no todo."""
    return is_probed(port, node) and _module_named(port, node) is not None


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name in ("hasattr", "getattr"))
def port_test(port: Port, call: ast.Call) -> bool:
    match call.args:
        case [owner, ast.Constant(member), *default] if is_probed(port, owner) and _module_named(port, owner):
            name = f"{_module_named(port, owner)}.{member!s}"
        case _:
            return False
    members = members_in(port.table)
    if port.is_builtin(call.func, "hasattr"):
        port.replace(call, str(members.is_ported(name)))
    elif is_probed(port, call) and _module_named(port, call):
        pass  # the test around this one answers for both
    elif default and not members.is_ported(name):
        port.replace(call, port.code(default[0]))
    elif namespace := members.namespace(name):
        port.replace(call, table_for(port, call, namespace, port.module.attributes_by_name))
    else:
        port.replace(call, kept_value(port, call, name))
    return True
