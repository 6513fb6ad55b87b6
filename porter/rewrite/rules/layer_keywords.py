"""`layer(input=x)` becomes `layer(x)`, since the stock layers name their inputs differently."""

import ast

from porter.analysis.values import kinds
from porter.mapping.template import Item
from porter.rewrite.layout import arranged
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_INPUTS = ("input", "target")


@rule(ast.Call, stage=Stage.SPECIAL)
def pass_inputs_by_position(port: Port, call: ast.Call) -> None:
    if not call.keywords:
        return
    names = tuple(keyword.arg for keyword in call.keywords)
    next_inputs = _INPUTS[len(call.args) : len(call.args) + len(names)]
    if names != next_inputs or not port.kinds(call.func).shows(kinds.StockLayer):
        return
    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    items = [Item(None, port.text(value), place) for place, value in enumerate(values)]
    port.replace(call, port.atom(call.func) + arranged(port, call, items))
