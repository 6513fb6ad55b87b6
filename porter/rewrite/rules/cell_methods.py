"""Uses a stock Cell method where it gives exactly what PyTorch's does, though in general it does not.

These are `cells`, `name_cells` and `cells_and_names`. `add_module` becomes `setattr`, since `insert_child_to_cell`
leaves two children's parameters with one name, which a graph refuses.
"""

import ast

from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.mapping.schema import MODULE
from porter.rewrite.arguments import describe
from porter.rewrite.calls import passed_on
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import member_row

AnyLoop = ast.For | ast.comprehension


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.table.member(MODULE, seen.name))
def port_call(port: Port, call: ast.Call) -> bool:
    if not isinstance(call.func, ast.Attribute):
        return False
    row, receiver = member_row(port, call.func)
    if row is None or receiver is not Receiver.MODULE:
        return False
    is_ported = _port_add_module(port, call, call.func) or _port_walk(port, call, call.func)
    if is_ported:
        port.count(call, row.name)
    return is_ported


def _port_add_module(port: Port, call: ast.Call, callee: ast.Attribute) -> bool:
    if callee.attr != "add_module" or len(call.args) != 2 or not _is_plain_cell(port, callee.value):
        return False
    if call.keywords or "setattr" in port.bound_names or any(isinstance(one, ast.Starred) for one in call.args):
        return False
    port.replace(call, passed_on(port, call, "setattr", describe(port, callee.value)))
    return True


def _is_plain_cell(port: Port, node: ast.expr) -> bool:
    """No container, which keeps a list of its own."""
    value = port.kinds(node)
    bases = [layer.cls.stock_base for layer in value.of(kinds.OwnLayer)]
    return value.surely(kinds.OwnLayer) and all(base and base.name == MODULE for base in bases)


def _port_walk(port: Port, call: ast.Call, callee: ast.Attribute) -> bool:
    """A walk over layers."""
    # BatchNorm3d holds a BatchNorm2d, which the stock methods would show as a layer of its own.
    if call.args or call.keywords or port.source.has("BatchNorm3d"):
        return False
    loop = _loop_over(port, call)
    match callee.attr:
        case "named_modules" if loop and _tests_types(port, loop):
            port.rename(callee, "cells_and_names")
        case "modules" if loop and _tests_types(port, loop):
            port.rename(callee, "cells_and_names")
            port.replace(loop.target, f"{_spare_name(port)}, {port.text(loop.target)}")
        case "children" if _is_only_iterated(port, call):
            port.rename(callee, "cells")
        case "named_children" if _is_only_iterated(port, call):
            port.rename(callee, "name_cells")
            port.replace(call, f"{port.text(call)}.items()")
        case _:
            return False
    return True


def _loop_over(port: Port, call: ast.Call) -> AnyLoop | None:
    parent = port.parents[call]
    return parent if isinstance(parent, AnyLoop) and parent.iter is call else None


def _tests_types(port: Port, loop: AnyLoop) -> bool:
    """A loop that picks layers by type does not miss the empty containers that `cells_and_names` leaves out."""
    match loop:
        case ast.For(body=[ast.If(test)]):
            return port.source.segment(test).startswith("isinstance(")
    return False


def _is_only_iterated(port: Port, call: ast.Call) -> bool:
    if _loop_over(port, call):
        return True
    taker = port.module.call_taking(call)
    return taker is not None and port.is_builtin(taker.func, "list", "enumerate", "zip", "dict")


def _spare_name(port: Port) -> str:
    scopes = port.module.scopes.of.values()
    is_read = any(binding.uses for scope in scopes for binding in scope.bindings.get("_", ()))
    return "_name" if is_read else "_"
