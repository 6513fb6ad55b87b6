"""`x.max(1).values`: PyTorch returns named tuples, MindSpore plain ones."""

import ast

from porter.rewrite.port import Port


def port_field(port: Port, node: ast.Attribute) -> None:
    if node.attr not in port.table.field_names or node in port.settled or port.module.call_of(node):
        return
    places = {k.ref.index(node.attr) for k in port.kinds(node.value) if k.tag == "tuple" and node.attr in (k.ref or ())}
    if len(places) == 1:
        port.replace(node, f"{port.atom(node.value)}[{places.pop()}]")


RULES = {ast.Attribute: port_field}
