"""`.grad` and `.requires_grad` stay as written where the port's tensor has them too, as a Parameter does.

Assigning to `.requires_grad` of any other tensor becomes `ms_compat.requires_grad_`. `._grad` is `.grad`.
"""

import ast

from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.mapping.schema import TENSOR
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule


def _is_parameter(port: Port, node: ast.expr) -> bool:
    return port.kinds(node).without(kinds.Null).likely(kinds.Parameter)


def _cannot_be_none(port: Port, node: ast.expr) -> bool:
    """Is the value used in a way that would raise for None?"""
    parent = port.parents[node]
    if isinstance(parent, ast.Attribute | ast.BinOp | ast.AugAssign | ast.Subscript):
        return True
    if isinstance(parent, ast.UnaryOp):
        return not isinstance(parent.op, ast.Not)
    call = port.module.call_taking(node)
    if call is None or not isinstance(call.func, ast.Attribute):
        return False
    return call.func.attr.endswith("_") and bool(port.table.member(TENSOR, call.func.attr))


def _is_gradient_attribute(seen: Seen) -> bool:
    return seen.name in ("requires_grad", "grad") and not (seen.is_api or seen.is_stored)


@rule(ast.Attribute, stage=Stage.GENERAL, before=["tensor_attributes"], when=_is_gradient_attribute)
def keep_attribute(port: Port, node: ast.Attribute) -> bool:
    is_there = _is_parameter(port, node.value) if node.attr == "requires_grad" else _cannot_be_none(port, node)
    if not is_there or port.receivers.of(node) is not Receiver.TENSOR:
        return False
    port.count(node, f"{TENSOR}.{node.attr}")
    return True


@rule(ast.Assign, stage=Stage.GENERAL)
def port_assignment(port: Port, node: ast.Assign) -> None:
    match node.targets:
        case [ast.Attribute(tensor, "requires_grad") as target] if port.receivers.of(target) is Receiver.TENSOR:
            port.count(target, f"{TENSOR}.requires_grad")
            if not (_is_parameter(port, tensor) and port.kinds(node.value).surely(kinds.Bool)):
                port.replace(node, port.helper("requires_grad_", port.text(tensor), port.text(node.value)))


@rule(ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.name == "_grad" and not seen.external)
def port_private_gradient(port: Port, node: ast.Attribute) -> None:
    """A3C hands gradients to its shared model in this way. MindSpore's `_grad` is something else."""
    owner = port.kinds(node.value)
    if not owner.shows(kinds.Tensor) and not (port.uses_torch and owner.is_unknown):
        return
    port.count(node, f"{TENSOR}.grad")
    if isinstance(node.ctx, ast.Load):
        port.replace(node, f'getattr({port.text(node.value)}, "grad", None)')
    else:
        port.rename(node, "grad")
