"""What PyTorch keeps on a tensor for its gradient: `.requires_grad`, `.grad`, and being a leaf."""

import ast

from porter.analysis.source.syntax import last_name
from porter.analysis.training.history import gradient_block
from porter.analysis.values.receivers import Receiver
from porter.mapping.code import TERNARY
from porter.mapping.schema import TENSOR
from porter.rewrite.arguments import is_pure
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port

_SYMBOLS: dict[type, str] = {ast.Add: "+=", ast.Sub: "-=", ast.Mult: "*=", ast.Div: "/="}


def _is_parameter(port: Port, node: ast.expr) -> bool:
    known = [kind for kind in port.kinds(node) if kind.tag not in ("none", "unknown")]
    return bool(known) and all(kind.ref == "parameter" for kind in known)


def _cannot_be_none(port: Port, node: ast.expr) -> bool:
    """Is the value used in a way that would raise for None?"""
    parent = port.parents[node]
    if isinstance(parent, ast.Attribute | ast.BinOp | ast.AugAssign | ast.Subscript):
        return True
    call = port.module.call_taking(node)
    if call is None or not isinstance(call.func, ast.Attribute):
        return isinstance(parent, ast.UnaryOp) and not isinstance(parent.op, ast.Not)
    return call.func.attr.endswith("_") and bool(port.table.member(TENSOR, call.func.attr))


@when(lambda seen: seen.name in ("requires_grad", "grad") and not seen.is_api)
def port_attribute(port: Port, node: ast.Attribute) -> None:
    """Leave the attribute as it is written where the port's tensor has it too."""
    if not isinstance(node.ctx, ast.Load):
        return
    stays = _is_parameter(port, node.value) if node.attr == "requires_grad" else _cannot_be_none(port, node)
    if stays and port.receivers.of(node) is Receiver.TENSOR:
        port.count(node, f"{TENSOR}.{node.attr}")
        port.settled.add(node)


def port_assignment(port: Port, node: ast.Assign) -> None:
    match node.targets:
        case [ast.Attribute(value, "requires_grad") as target] if port.receivers.of(target) is Receiver.TENSOR:
            port.count(target, f"{TENSOR}.requires_grad")
            if not (_is_parameter(port, value) and port.tags(node.value) == {"bool"}):
                port.replace(node, port.helper("requires_grad_", port.text(value), port.text(node.value)))


def port_update(port: Port, node: ast.AugAssign) -> None:
    """`weights[i] -= rate * g` under no_grad: MindSpore would put a new tensor there, which is no leaf."""
    target, symbol = node.target, _SYMBOLS.get(type(node.op))
    if symbol is None or isinstance(target, ast.Name) or last_name(target) in ("data", "grad"):
        return
    own_gradient = f"{ast.unparse(target)}.grad" in ast.unparse(node.value)
    is_held = isinstance(target, ast.Attribute) or port.tags(getattr(target, "value", target)) & {"list", "dict"}
    is_update = own_gradient or (is_held and port.tags(target) == {"tensor"})
    if is_update and gradient_block(port.names, port.module, node) and is_pure(port, target):
        if isinstance(target, ast.Subscript) or not (_is_parameter(port, target) or node in port.settled):
            port.replace(
                node, port.helper("update", port.text(target), f'"{symbol}"', port.code(node.value).within(TERNARY))
            )


RULES = {ast.Attribute: port_attribute, ast.Assign: port_assignment, ast.AugAssign: port_update}
