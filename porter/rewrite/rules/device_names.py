"""`x.device` is a plain string in MindSpore, spelled "CPU". That matters only where the file looks into a device."""

import ast

from porter.analysis.source.syntax import last_name
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def _names_device(node: ast.AST) -> bool:
    return "dev" in last_name(node).lower()


def _inspects_devices(port: Port) -> bool:
    def inspects(node: ast.AST) -> bool:
        match node:
            case ast.Attribute(value, "type" | "index") | ast.Call(ast.Name("str" | "isinstance"), [value, *_]):
                return _names_device(value)
            case ast.Compare(left, tests, others):
                return not isinstance(tests[0], ast.Is | ast.IsNot) and any(map(_names_device, (left, *others)))
        return False

    if "inspects devices" not in port.module.facts:
        named: list[ast.AST] = [node for node in port.module.scopes.reaching if _names_device(node)]
        named += [node for same in port.module.attributes_by_name.values() if _names_device(same[0]) for node in same]
        port.module.facts["inspects devices"] = any(inspects(port.parents[node]) for node in named)
    return bool(port.module.facts["inspects devices"])


@rule(ast.Attribute, stage=Stage.WRAP, when=lambda seen: seen.name == "device" and not seen.is_api)
def port_device(port: Port, node: ast.Attribute) -> None:
    if not port.uses_torch or not isinstance(node.ctx, ast.Load):
        return
    owner, field = port.tags(node.value), getattr(port.parents[node], "attr", None)
    if ("tensor" in owner and _inspects_devices(port)) or (owner == {"unknown"} and field in ("type", "index")):
        port.replace(node, port.helper("Device", port.text(node)))
