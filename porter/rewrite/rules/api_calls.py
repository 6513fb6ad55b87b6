"""A call of a PyTorch function or class, by its row."""

import ast

from porter.mapping import Row
from porter.mapping.schema import MODULE, TENSOR
from porter.rewrite.calls import passed_on, port_call, torch_style_callable
from porter.rewrite.port import Port
from porter.rewrite.removal import drop_statement
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.api_names import api_at


def _row_called(port: Port, call: ast.Call) -> Row | None:
    name = api_at(port, call.func)
    row = port.table.get(name) if name else None
    return row if row and row.is_callable else None


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.is_api)
def count_call(port: Port, call: ast.Call) -> None:
    """Whichever rule ports it."""
    if row := _row_called(port, call):
        port.count(call, row.name)


@rule(ast.Call, stage=Stage.GENERAL, before=["methods", "formatting"], when=lambda seen: seen.is_api)
def port_api_call(port: Port, call: ast.Call) -> None:
    row = _row_called(port, call)
    if row is None:
        return
    if row.owner in (TENSOR, MODULE) or row.in_place:  # torch.Tensor.add(x, y)
        port.replace(call, passed_on(port, call, torch_style_callable(port, call, row), None))
    elif code := port_call(port, call, row):
        if code.text == "None" and isinstance(statement := port.parents[call], ast.Expr):
            drop_statement(port, statement)  # torch.cuda.manual_seed(0)
        else:
            port.replace(call, code)
