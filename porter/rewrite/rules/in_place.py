"""`x.add_(y)` and `F.relu(x, inplace=True)`. MindSpore's in-place methods change nothing on CPU, or are missing.

Where nothing else can see the tensor, the port computes a new one: `x = x.add(y)`. Elsewhere a helper writes the result
into the tensor's memory, so that its other names, its views and their gradients follow.
"""

import ast

from porter.analysis.storage.lineage import copied_view, may_change_dtype
from porter.analysis.storage.live_views import meets_a_view
from porter.analysis.storage.sharing import in_place_flag, operands_of
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.findings import Reason
from porter.mapping import Row, settings
from porter.mapping.code import TERNARY, Code
from porter.rewrite.arguments import describe
from porter.rewrite.calls import passed_on, port_call, torch_style_callable
from porter.rewrite.layout import argument_text
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.graph_spellings import is_graph_code
from porter.rewrite.rules.methods import member_row


def mark_if_copied(port: Port, write: ast.AST, target: ast.expr) -> None:
    if name := copied_view(port.ownership, target):
        message = f"`{name}` gives a copy in MindSpore, so this write does not reach its base; assign to the base"
        port.mark(write, Reason.WRITE_THROUGH_VIEW, message)


def guarded_target(port: Port, target: ast.expr) -> str:
    """The target of a helper's write. Where a graph would miss a view of it, this raises there."""
    if is_graph_code(port, target) and meets_a_view(port.ownership, target):
        return port.helper("shares_memory", port.code(target).within(TERNARY))
    return port.text(target)


def guard_target(port: Port, target: ast.expr) -> None:
    if (guarded := guarded_target(port, target)) != port.text(target):
        port.replace(target, guarded)


def can_rebind(port: Port, target: ast.expr) -> bool:
    """Does giving the variable a new tensor do what changing its tensor would?"""
    if not isinstance(target, ast.Name) or port.kinds(target).shows(kinds.Parameter):
        return False
    return port.ownership.is_private(target)


def _out_of_place(port: Port, call: ast.Call, row: Row, target: ast.expr) -> Code:
    plain = port.table.all_rows[row.derived_from or row.name.removesuffix("_")]
    code = port_call(port, call, plain, describe(port, target))
    return code or Code(f"{port.atom(target)}.{plain.short_name}{argument_text(port, call)}")


def _keeps_dtype(port: Port, call: ast.Call, row: Row, target: ast.expr) -> bool:
    if row.short_name.removesuffix("_") in settings("contents")["gives"]["bool"]:
        return False
    return not may_change_dtype(port.ownership, target, list(operands_of(call)))


def _compute_anew(port: Port, call: ast.Call, row: Row, target: ast.expr) -> bool:
    """Gives False, and changes nothing, where something else may see the tensor."""
    statement = port.parents[call]
    if isinstance(statement, ast.Expr) and can_rebind(port, target):
        port.replace(statement, f"{port.text(target)} = {_out_of_place(port, call, row, target).text}")
    elif port.ownership.is_disposable(target):
        port.replace(call, _out_of_place(port, call, row, target))
    else:
        return False
    return True


def _port_method(port: Port, call: ast.Call, row: Row, target: ast.expr) -> None:
    if not (_keeps_dtype(port, call, row, target) and _compute_anew(port, call, row, target)):
        guard_target(port, target)
        port.replace(call, passed_on(port, call, torch_style_callable(port, call, row), describe(port, target)))


@rule(ast.Call, stage=Stage.SPECIAL, before=["containers"], when=lambda seen: seen.name.endswith("_"))
def port_method(port: Port, call: ast.Call) -> bool:
    if not isinstance(call.func, ast.Attribute):
        return False
    row, receiver = member_row(port, call.func)
    if row is None or row.todo or receiver is not Receiver.TENSOR:
        return False
    mark_if_copied(port, call, call.func.value)
    if row.short_name in settings("storage")["changing_axes"] and _compute_anew(port, call, row, call.func.value):
        port.count(call, row.name)
        return True
    if not row.in_place:
        if row.short_name not in settings("compiled")["not_writing"]:
            guard_target(port, call.func.value)
        return False
    port.count(call, row.name)
    _port_method(port, call, row, call.func.value)
    return True


@rule(ast.Call, stage=Stage.SPECIAL, before=["containers"], when=lambda seen: seen.is_api)
def port_flag(port: Port, call: ast.Call) -> bool:
    row = port.row(call.func)
    if row is None or row.is_layer or not call.args:
        return False
    flag, target, statement = in_place_flag(row, call), call.args[0], port.parents[call]
    if flag is None:
        return False
    if isinstance(statement, ast.Expr) and isinstance(flag, ast.Constant) and can_rebind(port, target):
        if code := port_call(port, call, row):
            port.replace(statement, f"{port.text(target)} = {code.text}")
            return True
    if port.ownership.is_disposable(target):
        return False
    mark_if_copied(port, call, target)
    guard_target(port, target)
    function = port.helper("in_place_function", torch_style_callable(port, call, row))
    port.replace(call, function + argument_text(port, call))
    return True
