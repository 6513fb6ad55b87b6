"""A method of a tensor, a module or another PyTorch object is ported by its row.

What the receiver is comes from annotations, constructors, the calls of a function in any file, `forward`'s arguments,
base classes and heirs in other files, and the way that it is used. Where it may also be an array or an object of your
own, the call becomes a helper that is right for all of them, such as `ms_compat.call_std(x)`.
What `migrate --run` saw there may add that helper, or replace it with a form that raises on any other receiver.
"""

import ast
import re

from porter.analysis.names.mentions import IN_PROJECT, Mention
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.findings import Reason
from porter.mapping import Row, settings
from porter.mapping.code import marked
from porter.mapping.forms import choose_form
from porter.mapping.schema import MODULE, TENSOR
from porter.rewrite.adapters import DISPATCH
from porter.rewrite.arguments import call_arguments, describe
from porter.rewrite.calls import passed_on, port_call, unported
from porter.rewrite.port import Port
from porter.rewrite.removal import drop_statement
from porter.rewrite.rule import Seen, Stage, rule


def class_member(port: Port, node: ast.Attribute) -> Row | None:
    """A row of the receiver's own class, such as `torch.nn.LSTM.flatten_parameters`."""
    classes = {_stock_class(kind, node.attr) for kind in port.kinds(node.value)} - {"", MODULE}
    rows = (port.table.member(name, node.attr) for name in sorted(classes))
    return next(filter(None, rows), None)


def _stock_class(kind: kinds.Kind, member: str) -> str:
    """The PyTorch class that would supply the member."""
    if isinstance(kind, kinds.Stock):
        return kind.api
    if not isinstance(kind, kinds.Own) or isinstance(kind, kinds.OwnClass) or kind.cls.stock_base is None:
        return ""
    is_inherited = isinstance(kind, kinds.Super) or not kind.cls.defines(member)
    return kind.cls.stock_base.name if is_inherited else ""


def member_row(port: Port, node: ast.Attribute) -> tuple[Row | None, Receiver]:
    """The row for `value.name`, and how sure its receiver is."""
    if node.attr not in port.table.member_names or port.api(node):
        return None, Receiver.OTHER
    if row := class_member(port, node):
        return row, Receiver.MODULE
    on_tensor, on_module = port.table.member(TENSOR, node.attr), port.table.member(MODULE, node.attr)
    receiver = port.receivers.of(node) if on_tensor or on_module else Receiver.OTHER
    rows = {Receiver.TENSOR: on_tensor, Receiver.MODULE: on_module, Receiver.EITHER: on_tensor or on_module}
    return rows.get(receiver), receiver


def dispatcher(port: Port, method: str) -> str:
    """A helper that does the right thing for a tensor, a module and anything else."""
    name = f"call_{method}"
    port.adapters[name] = DISPATCH + method
    return marked(f"ms_compat.{name}")


def _is_member_name(seen: Seen) -> bool:
    return seen.name in seen.table.member_names or seen.name in settings("tensor")["members"]


@rule(ast.Call, stage=Stage.GENERAL, when=_is_member_name)
def port_method(port: Port, call: ast.Call) -> None:
    callee = call.func
    if not isinstance(callee, ast.Attribute) or port.is_rewritten(callee):
        return
    row, receiver = member_row(port, callee)
    if row is None:
        _mark_unknown_method(port, call, callee)
    elif receiver is Receiver.EITHER:
        _port_for_any_receiver(port, call, callee, row)
    elif row.is_callable or row.todo:
        _port_by_row(port, call, callee, row)


def _port_by_row(port: Port, call: ast.Call, callee: ast.Attribute, row: Row) -> None:
    port.count(call, row.name)
    receiver = describe(port, callee.value)
    code = port_call(port, call, row, receiver)
    if code is None:
        return
    statement = port.parents[call]
    if (
        row.returns == "self"
        and (own := _self_behind(port, callee.value))
        and f"{receiver.code.text}." not in code.text
    ):
        port.replace(call, code.text.replace(receiver.code.text, own, 1))  # `super().cuda()` gives the Cell itself
    elif code.text == receiver.code.text and receiver.simple and isinstance(statement, ast.Expr):
        drop_statement(port, statement)  # model.cuda()
    else:
        port.replace(call, code)


def _self_behind(port: Port, receiver: ast.expr) -> str | None:
    """The `self` of a `super()`."""
    function = port.module.function(receiver)
    is_super = isinstance(receiver, ast.Call) and port.is_builtin(receiver.func, "super")
    return function.args.args[0].arg if is_super and function and function.args.args else None


def _port_for_any_receiver(port: Port, call: ast.Call, callee: ast.Attribute, row: Row) -> None:
    if row.todo or not row.is_callable:
        return
    receiver = describe(port, callee.value)
    given = call_arguments(port, call)
    choice = choose_form(row, given, receiver)
    form = choice.filled.code.text if choice.filled else ""
    if form and (_only_moves(port, callee, form) or _is_confirmed_by_running(port, callee, row, form)):
        _port_by_row(port, call, callee, row)
        return
    may_be_torchs = choice.fits or row.helper or any(argument.starred for argument in given)
    is_right_as_written = choice.form is not None and choice.filled is None
    if is_right_as_written and port.table.member(MODULE, callee.attr):  # such as `.float()`, which a Cell lacks
        is_right_as_written = not port.receivers.hints_at_module(callee)
    if may_be_torchs and not is_right_as_written:
        port.count(call, row.name)
        port.replace(call, passed_on(port, call, dispatcher(port, callee.attr), receiver))


def _only_moves(port: Port, callee: ast.Attribute, form: str) -> bool:
    """To the accelerator, where a tensor, a model and a library's batch all are already."""
    if callee.attr not in ("to", "cuda") or form != port.text(callee.value):
        return False
    call = port.parents[callee]
    names_a_device = re.search("cuda|device", ast.unparse(call).removeprefix(ast.unparse(callee.value))) is not None
    return names_a_device and not port.names.any_file_mentions(Mention.METHOD.of(callee.attr), IN_PROJECT)


def _is_confirmed_by_running(port: Port, callee: ast.Attribute, row: Row, form: str) -> bool:
    """Runs saw only the row's kind of receiver, and its form calls a method that any other kind lacks."""
    wanted = Receiver.MODULE if row.owner == MODULE else Receiver.TENSOR
    if port.receivers.seen_as(callee.value) != {wanted}:
        return False
    if wanted is Receiver.MODULE and port.receivers.may_be_overridden(callee):
        return False
    calls = tuple(f"{port.text(callee.value)}.{name}(" for name in settings("receivers")["only_in_mindspore"])
    return form.startswith(calls)


def _mark_unknown_method(port: Port, call: ast.Call, callee: ast.Attribute) -> None:
    if callee.attr not in settings("tensor")["members"] or port.table.member(TENSOR, callee.attr):
        return
    if hasattr(dict, callee.attr) or port.api(callee):  # a layer's result may well be a dict
        return
    if port.kinds(callee.value).without(kinds.Null).likely(kinds.Tensor):
        name = f"{TENSOR}.{callee.attr}"
        port.count(call, name)
        stand_in = unported(port, call, name, Reason.UNKNOWN_API, "porter has no mapping for it; port it by hand")
        port.replace(call, passed_on(port, call, stand_in, describe(port, callee.value)))
