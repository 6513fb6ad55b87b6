"""`x.requires_grad`, which only a Parameter has."""

import ast

from porter.analysis.receivers import Receiver
from porter.rewrite.port import Port


def _is_parameter(port: Port, node: ast.expr) -> bool:
    known = [kind for kind in port.kinds(node) if kind.tag not in ("none", "unknown")]
    return bool(known) and all(kind.ref == "parameter" for kind in known)


def port_attribute(port: Port, node: ast.Attribute) -> None:
    if node.attr == "requires_grad" and isinstance(node.ctx, ast.Load) and _is_parameter(port, node.value):
        port.count(node, "torch.Tensor.requires_grad")
        port.settled.add(node)


def port_assignment(port: Port, node: ast.Assign) -> None:
    match node.targets:
        case [ast.Attribute(value, "requires_grad") as target] if port.receivers.of(target) is Receiver.TENSOR:
            port.count(target, "torch.Tensor.requires_grad")
            if not (_is_parameter(port, value) and port.tags(node.value) == {"bool"}):
                port.replace(node, port.helper("requires_grad_", port.text(value), port.text(node.value)))


RULES = {ast.Attribute: port_attribute, ast.Assign: port_assignment}
