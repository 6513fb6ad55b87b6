"""`x.max(1).values`: PyTorch returns named tuples and Sizes, MindSpore plain tuples."""

import ast

from porter.mapping.code import marked
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port


@when(lambda seen: seen.name in seen.table.field_names)
def port_field(port: Port, node: ast.Attribute) -> None:
    if node in port.settled or port.module.call_of(node):
        return
    places = {k.ref.index(node.attr) for k in port.kinds(node.value) if k.tag == "tuple" and node.attr in (k.ref or ())}
    if len(places) == 1:
        port.replace(node, f"{port.atom(node.value)}[{places.pop()}]")


@when(lambda seen: seen.name == "numel")
def port_size(port: Port, call: ast.Call) -> None:
    """`x.shape.numel()`."""
    if isinstance(call.func, ast.Attribute) and port.uses_torch:
        if port.tags(call.func.value) - {"unknown"} == {"tuple"}:
            port.replace(call, f"{marked('math.prod')}({port.text(call.func.value)})")


RULES = {ast.Attribute: port_field, ast.Call: port_size}
