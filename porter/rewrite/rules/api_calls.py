"""A call of a PyTorch function or class, by its row."""

import ast

from porter.mapping.schema import MODULE, TENSOR
from porter.rewrite.calls import passed_on, port_call, torch_style_callable
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port
from porter.rewrite.rules.api_names import api_at
from porter.rewrite.rules.methods import drop_statement


@when(lambda seen: seen.is_api)
def port_api_call(port: Port, call: ast.Call) -> None:
    name = api_at(port, call.func)
    row = port.table.get(name) if name else None
    if row is None or not row.is_callable:
        return
    port.count(call, row.name)
    if call in port.settled:
        return
    if row.owner in (TENSOR, MODULE) or row.in_place:  # torch.Tensor.add(x, y)
        port.replace(call, passed_on(port, call, torch_style_callable(port, call, row), None))
    elif code := port_call(port, call, row):
        if code.text == "None" and isinstance(statement := port.parents[call], ast.Expr):
            drop_statement(port, statement)  # torch.cuda.manual_seed(0)
        else:
            port.replace(call, code)


RULES = {ast.Call: port_api_call}
