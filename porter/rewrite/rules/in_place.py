"""`x.add_(y)` and `inplace=True`: MindSpore's in-place methods change nothing on CPU, or are missing."""

import ast

from porter.analysis.storage.aliasing import in_place_flag
from porter.analysis.values.contents import changes_dtype
from porter.analysis.values.receivers import Receiver
from porter.findings import Reason
from porter.mapping import Row
from porter.mapping.code import Code
from porter.rewrite.arguments import describe, is_pure
from porter.rewrite.calls import passed_on, port_call, torch_style_callable
from porter.rewrite.dispatch import when
from porter.rewrite.layout import argument_text
from porter.rewrite.port import Port
from porter.rewrite.rules.methods import member_row


def warn_if_view(port: Port, node: ast.AST, target: ast.expr) -> None:
    if port.aliasing.base_read_later(target) and not port.aliasing.is_detached(target):
        message = "this writes through a view, which may not reach the base tensor or its gradient; assign to the base"
        port.mark(node, Reason.WRITE_THROUGH_VIEW, message)
    elif not isinstance(node, ast.Subscript) and port.aliasing.older_view_read_later(target):
        message = "a view taken earlier does not see this change while gradients are recorded; take it afterwards"
        port.mark(node, Reason.WRITE_THROUGH_VIEW, message)


def _out_of_place(port: Port, call: ast.Call, row: Row, target: ast.expr, *, copy: bool = False) -> Code:
    plain = port.table.all_rows[row.derived_from]
    receiver = describe(port, target)
    if copy:  # the backward pass may need the values that the assignment overwrites
        receiver.code = Code(f"{port.atom(target)}.copy()")
    code = port_call(port, call, plain, receiver)
    return code or Code(f"{port.atom(target)}{'.copy()' * copy}.{plain.short_name}{argument_text(port, call)}")


def _port_method(port: Port, call: ast.Call, row: Row, target: ast.expr) -> None:
    statement = port.parents[call] if isinstance(port.parents[call], ast.Expr) else None
    is_slice = isinstance(target, ast.Subscript) and port.tags(target.value) - {"unknown"} == {"tensor"}
    is_slice = is_slice and not port.aliasing.is_detached(target)
    operands = [*call.args, *(keyword.value for keyword in call.keywords)]
    keeps_dtype = not changes_dtype(port.inference, port.module, target, row.short_name.removesuffix("_"), operands)
    if keeps_dtype and statement and isinstance(target, ast.Name) and port.aliasing.is_private(target):
        port.replace(statement, f"{target.id} = {_out_of_place(port, call, row, target).text}")
    elif keeps_dtype and port.aliasing.is_fresh(target):
        port.replace(call, _out_of_place(port, call, row, target))
    elif statement and is_slice and is_pure(port, target) and _is_basic_index(port, target):
        port.replace(statement, f"{port.text(target)} = {_out_of_place(port, call, row, target, copy=True).text}")
    else:
        warn_if_view(port, call, target)
        port.replace(call, passed_on(port, call, torch_style_callable(port, call, row), describe(port, target)))
    port.settled.add(call)


def _is_basic_index(port: Port, target: ast.expr) -> bool:
    """A tensor or a list as index gives a copy, which PyTorch changes to no effect."""
    assert isinstance(target, ast.Subscript)
    parts = target.slice.elts if isinstance(target.slice, ast.Tuple) else [target.slice]
    return target not in port.settled and not any(port.tags(part) & {"tensor", "list"} for part in parts)


def _port_flag(port: Port, call: ast.Call, row: Row) -> None:
    """`F.relu(x, inplace=True)`."""
    flag = in_place_flag(row, call)
    if flag is None or not call.args or port.aliasing.is_fresh(call.args[0]):
        return
    target, statement = call.args[0], port.parents[call]
    if isinstance(statement, ast.Expr) and isinstance(target, ast.Name) and port.aliasing.is_private(target):
        if isinstance(flag, ast.Constant) and (code := port_call(port, call, row)):
            port.replace(statement, f"{target.id} = {code.text}")
            port.settled.add(call)
            return
    warn_if_view(port, call, target)
    function = port.helper("in_place_function", torch_style_callable(port, call, row))
    port.replace(call, function + argument_text(port, call))


@when(lambda seen: seen.is_api or seen.name.endswith("_"))
def port_in_place(port: Port, call: ast.Call) -> None:
    if row := port.row(call.func):
        if not row.is_layer:
            _port_flag(port, call, row)
    elif isinstance(call.func, ast.Attribute) and call.func.attr.endswith("_"):
        row, receiver = member_row(port, call.func)
        if row and row.in_place and not row.todo and receiver is Receiver.TENSOR:
            port.count(call, row.name)
            _port_method(port, call, row, call.func.value)


RULES = {ast.Call: port_in_place}
