"""Gives `x.device` PyTorch's spelling, `.type` and `.index`, in a file that looks into a device.

In MindSpore it is a plain string, spelled "CPU".
"""

import ast

from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_FIELDS = ("type", "index")


@rule(ast.Attribute, stage=Stage.WRAP, when=lambda seen: seen.name == "device" and not seen.is_api)
def port_device(port: Port, node: ast.Attribute) -> None:
    if not port.uses_torch or not isinstance(node.ctx, ast.Load):
        return
    is_field_read = last_name(port.parents[node]) in _FIELDS
    if not (is_field_read or _looks_into_devices(port)):
        return
    owner = port.kinds(node.value)
    is_anothers = owner.is_unknown or last_name(node.value) != "self"
    if owner.shows(kinds.Tensor) or (is_anothers and is_field_read):
        port.replace(node, port.helper("Device", port.text(node)))


def _looks_into_devices(port: Port) -> bool:
    module = port.module
    if "looks into devices" not in module.facts:
        devices: list[ast.AST] = [node for node in module.scopes.reaching if _names_device(node)]
        for attributes in module.attributes_by_name.values():
            if _names_device(attributes[0]):
                devices += attributes
        module.facts["looks into devices"] = any(_looks_into_device(port.parents[node]) for node in devices)
    return bool(module.facts["looks into devices"])


def _names_device(node: ast.AST) -> bool:
    return "dev" in last_name(node).lower()


def _looks_into_device(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value, field) if field in _FIELDS:
            return _names_device(value)
        case ast.Call(ast.Name("str" | "isinstance"), [value, *_]):
            return _names_device(value)
        case ast.Compare(left, tests, others):
            return not isinstance(tests[0], ast.Is | ast.IsNot) and any(map(_names_device, (left, *others)))
    return False
