"""Appends `_` to an attribute of the user's whose name a Cell reserves, such as `cells` or `phase`.

The same name in `register_buffer` or `getattr` follows, and so do checkpoints.
"""

import ast

from porter.analysis.values import kinds
from porter.mapping.code import literal_code
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule

_REGISTERING = ("register_buffer", "register_parameter", "add_module", "register_module")


def _is_reserved(seen: Seen) -> bool:
    return seen.name in seen.table.reserved_names


def _is_users(port: Port, owner: ast.expr, name: str) -> bool:
    value = port.kinds(owner)
    is_tensors_too = name == "requires_grad"
    if value.shows(kinds.Layer):
        return not is_tensors_too or any(kind.cls.defines(name) for kind in value.of(kinds.OwnLayer))
    if any(kind.cls.is_module for kind in value if isinstance(kind, kinds.OwnClass | kinds.Super)):
        return True
    if is_tensors_too or not value.is_unknown:
        return False
    definers = [info for info in port.inference.classes.defined_in(port.module) if info.defines(name)]
    only_cells_define_it = bool(definers) and all(info.is_module for info in definers)
    return only_cells_define_it and port.receivers.usage(owner) is not None


@rule(ast.Attribute, stage=Stage.GENERAL, when=_is_reserved, after=["layer_attributes"], before=["tensor_attributes"])
def port_attribute(port: Port, node: ast.Attribute) -> None:
    if _is_users(port, node.value, node.attr):
        port.rename(node, f"{node.attr}_")


@rule(ast.Constant, stage=Stage.GENERAL, when=_is_reserved)
def port_literal(port: Port, node: ast.Constant) -> None:
    owner = _owner_of_name(port, node)
    if owner and _is_users(port, owner, str(node.value)):
        port.replace(node, literal_code(f"{node.value!s}_"))


def _owner_of_name(port: Port, name: ast.Constant) -> ast.expr | None:
    """The `self` in `self.register_buffer("phase", …)` or `hasattr(self, "phase")`."""
    match port.parents[name]:
        case ast.Call(ast.Attribute(owner, method), [first, *_]) if first is name and method in _REGISTERING:
            return owner
        case ast.Call(callee, [owner, second, *_]) if second is name:
            return owner if port.is_builtin(callee, "getattr", "hasattr", "setattr", "delattr") else None
    return None
