"""Applies its row to a call of a PyTorch function or class.

A call that has nothing left to do, such as `torch.set_float32_matmul_precision("high")`, is removed.
"""

import ast

from porter.mapping import Row
from porter.mapping.schema import MODULE, TENSOR
from porter.rewrite.arguments import is_simple
from porter.rewrite.calls import name_as_written, passed_on, port_call, torch_style_callable
from porter.rewrite.port import Port
from porter.rewrite.removal import drop_statement
from porter.rewrite.rule import Stage, rule
from porter.rewrite.values import api_at


def _row_called(port: Port, call: ast.Call) -> Row | None:
    row = port.row(call.func)
    return row if row and row.is_callable and api_at(port, call.func) else None


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.is_api)
def count_call(port: Port, call: ast.Call) -> None:
    """Whichever rule ports it."""
    if row := _row_called(port, call):
        port.count(call, name_as_written(port, call, row) if row.todo else row.name)


@rule(ast.Call, stage=Stage.GENERAL, when=lambda seen: seen.is_api, before=["methods", "formatting"])
def port_api_call(port: Port, call: ast.Call) -> None:
    row = _row_called(port, call)
    if row is None:
        return
    if row.owner in (TENSOR, MODULE) or row.in_place:  # torch.Tensor.add(x, y)
        port.replace(call, passed_on(port, call, torch_style_callable(port, call, row), None))
        return
    code = port_call(port, call, row)
    if code is None:
        return
    statement = port.parents[call]
    idle_results = ["None", *(port.text(one) for one in call.args[:1] if is_simple(one))]
    if isinstance(statement, ast.Expr) and code.text in idle_results:
        drop_statement(port, statement)
    else:
        port.replace(call, code)
