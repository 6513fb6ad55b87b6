"""`norm.running_mean = x.view(-1)` gives a stock batch norm a view, which its kernel would never update.

The value passes through `ms_compat.as_statistic`, which copies a view. A part of a larger tensor is also marked, since
that tensor no longer follows. `norm.register_buffer("running_mean", x)` becomes such an assignment.
"""

import ast

from porter.analysis.source.syntax import last_name
from porter.analysis.storage.lineage import lineage
from porter.analysis.values import kinds
from porter.findings import Reason
from porter.mapping.code import TERNARY
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.targets import is_for_ascend

_STATISTICS = ("running_mean", "running_var")
_NEVER_VIEWS = ("zeros", "ones", "zeros_like", "ones_like", "clone", "from_numpy", *_STATISTICS)


def _shows_stock_norm(port: Port, owner: ast.expr) -> bool:
    value = port.kinds(owner)
    rows = [port.table.get(layer.api) for layer in value.of(kinds.StockLayer)]
    rows += [layer.cls.stock_base for layer in value.of(kinds.OwnLayer)]
    return any(row and _STATISTICS[0] in row.parameters for row in rows)


def _may_be_view(value: ast.expr) -> bool:
    maker = value.func if isinstance(value, ast.Call) else value
    if isinstance(maker, ast.Attribute) and maker.attr == "data":
        return _may_be_view(maker.value)
    return not isinstance(value, ast.Constant | ast.BinOp) and last_name(maker) not in _NEVER_VIEWS


def _guard(port: Port, value: ast.expr) -> None:
    if is_for_ascend(port) or not _may_be_view(value):
        return
    parts = [step for step in lineage(port.ownership, value) if isinstance(step, ast.Subscript)]
    if any(_is_view_of_tensor(port, part) for part in parts):
        message = "the layer gets a copy of this part, so the whole tensor does not follow its updates; copy them back"
        port.mark(value, Reason.WRITE_THROUGH_VIEW, message)
    port.replace(value, port.helper("as_statistic", port.code(value).within(TERNARY)))


def _is_view_of_tensor(port: Port, part: ast.Subscript) -> bool:
    selects = port.kinds(part.slice).likely(kinds.Tensor, kinds.List, kinds.Str)
    is_read_again = not port.ownership.is_disposable(part.value)
    return port.kinds(part.value).likely(kinds.Tensor) and not selects and is_read_again


@rule(ast.Assign, stage=Stage.PREPARE)
def guard_assignment(port: Port, node: ast.Assign) -> None:
    match node.targets[0]:
        case ast.Attribute(ast.Attribute(owner, name), "data") | ast.Attribute(owner, name) if name in _STATISTICS:
            if port.uses_torch and (_shows_stock_norm(port, owner) or not port.kinds(owner).likely(kinds.Own)):
                _guard(port, node.value)


@rule(ast.Expr, stage=Stage.SPECIAL)
def port_registration(port: Port, statement: ast.Expr) -> None:
    """The stock layer has the statistic under another name, and would not read a new buffer."""
    match statement.value:
        case ast.Call(ast.Attribute(owner, "register_buffer"), [ast.Constant(str(name)), value]) if name in _STATISTICS:
            if _shows_stock_norm(port, owner) and not is_for_ascend(port):
                _guard(port, value)
                port.replace(statement, f"{port.helper('torch_names', port.text(owner))}.{name} = {port.text(value)}")
