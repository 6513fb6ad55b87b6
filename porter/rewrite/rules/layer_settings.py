"""`conv.stride = 1` and `bn.momentum = 0.01`: a stock layer fixes these when it is built."""

import ast

from porter.mapping import settings
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port


def _is_inside_model(port: Port, node: ast.expr) -> bool:
    """`model.layer4[0].conv1` is, though its own kind is unknown; `args` and `self.config` are not."""
    if not isinstance(node, ast.Attribute | ast.Subscript):
        return False
    is_own_attribute = isinstance(node.value, ast.Name) and node.value.id == "self"
    return not is_own_attribute and ("module" in port.tags(node.value) or _is_inside_model(port, node.value))


@when(lambda seen: seen.is_stored)
def port_setting(port: Port, node: ast.Attribute) -> None:
    layers = settings("layers")["fixed_when_built"].get(node.attr)
    if not (layers and port.uses_torch):
        return
    classes = [kind.ref for kind in port.kinds(node.value) if kind.tag == "module"]
    names = [name.rpartition(".")[2] for name in classes if isinstance(name, str)]
    is_unknown = None in classes or ("unknown" in port.tags(node.value) and _is_inside_model(port, node.value))
    if is_unknown or any(name.startswith(tuple(layers)) for name in names):
        port.replace(node.value, port.helper("adjustable", port.text(node.value)))


RULES = {ast.Attribute: port_setting}
