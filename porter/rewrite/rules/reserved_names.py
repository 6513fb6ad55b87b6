"""`self.cells` and the like mean something to a Cell, so the user's own get a trailing underscore."""

import ast

from porter.analysis.names.classes import ClassInfo
from porter.mapping.code import literal_code
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_REGISTERING = ("register_buffer", "register_parameter", "add_module", "register_module")


def _is_users(port: Port, value: ast.expr, name: str) -> bool:
    kinds = port.kinds(value)
    if any(kind.tag == "module" for kind in kinds):
        owners = [kind.ref for kind in kinds if kind.tag == "module"]
        return name != "requires_grad" or any(isinstance(info, ClassInfo) and info.defines(name) for info in owners)
    if any(kind.tag in ("class", "super") and kind.ref.is_module for kind in kinds):
        return True
    owners_here = [info for info in port.inference.classes.defined_in(port.module) if info.defines(name)]
    only_cells = bool(owners_here) and all(info.is_module for info in owners_here) and name != "requires_grad"
    return only_cells and port.tags(value) == {"unknown"} and port.receivers.usage(value) is not None


@rule(
    ast.Attribute,
    stage=Stage.GENERAL,
    before=["tensor_attributes"],
    after=["layer_attributes"],
    when=lambda seen: seen.name in seen.table.reserved_names,
)
def port_attribute(port: Port, node: ast.Attribute) -> None:
    if _is_users(port, node.value, node.attr):
        port.rename(node, f"{node.attr}_")


@rule(ast.Constant, stage=Stage.GENERAL, when=lambda seen: seen.name in seen.table.reserved_names)
def port_literal(port: Port, node: ast.Constant) -> None:
    """The same name in `register_buffer("phase", …)` or `hasattr(self, "phase")`."""
    call = port.module.call_taking(node)
    if call is None:
        return
    if isinstance(call.func, ast.Attribute) and call.func.attr in _REGISTERING and call.args[:1] == [node]:
        owner = call.func.value
    elif port.is_builtin(call.func, "getattr", "hasattr", "setattr", "delattr") and call.args[1:2] == [node]:
        owner = call.args[0]
    else:
        return
    if _is_users(port, owner, str(node.value)):
        port.replace(node, literal_code(f"{node.value!s}_"))
