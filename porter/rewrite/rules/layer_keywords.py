"""`self.fc(input=x)`: the stock layers name their inputs differently, so these go by position."""

import ast

from porter.mapping.template import Item
from porter.rewrite.layout import arranged
from porter.rewrite.port import Port

_INPUTS = ("input", "target")


def port_call(port: Port, call: ast.Call) -> None:
    if not call.keywords or call.keywords[0].arg not in _INPUTS or call in port.settled:
        return
    if tuple(keyword.arg for keyword in call.keywords) != _INPUTS[len(call.args) :][: len(call.keywords)]:
        return
    if any(kind.tag == "module" and isinstance(kind.ref, str) for kind in port.kinds(call.func)):
        values = [*call.args, *(keyword.value for keyword in call.keywords)]
        items = [Item(None, port.text(value), place) for place, value in enumerate(values)]
        port.replace(call, port.atom(call.func) + arranged(port, call, items))


RULES = {ast.Call: port_call}
