"""A method of a tensor, a module or another PyTorch object, by its row."""

import ast

from porter.analysis.names.classes import ClassInfo
from porter.analysis.names.regions import block_of
from porter.analysis.values.receivers import Receiver
from porter.findings import Reason
from porter.mapping import Row, settings
from porter.mapping.code import marked
from porter.mapping.forms import choose_form
from porter.mapping.schema import MODULE, TENSOR
from porter.rewrite.adapters import DISPATCH
from porter.rewrite.arguments import call_arguments, describe
from porter.rewrite.calls import passed_on, port_call, unported
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port


def class_member(port: Port, node: ast.Attribute) -> Row | None:
    """A row of the receiver's own class, such as `torch.nn.LSTM.flatten_parameters`."""
    for kind in port.kinds(node.value):
        owner = kind.ref
        if isinstance(owner, ClassInfo) and (kind.tag == "super" or not owner.defines(node.attr)):
            owner = owner.stock_base.name if owner.stock_base else None
        if kind.tag in ("module", "instance", "super") and isinstance(owner, str) and owner != MODULE:
            if row := port.table.member(owner, node.attr):
                return row
    return None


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
    port.adapters[name := f"call_{method}"] = DISPATCH + method
    return marked(f"ms_compat.{name}")


@when(lambda seen: seen.name in seen.table.member_names or seen.name in settings("tensor")["members"])
def port_method(port: Port, call: ast.Call) -> None:
    callee = call.func
    if not isinstance(callee, ast.Attribute) or call in port.settled or callee in port.settled:
        return
    row, sureness = member_row(port, callee)
    if row is None:
        _mark_unknown_method(port, call, callee)
        return
    if not row.is_callable and not row.todo:
        return
    receiver = describe(port, callee.value)
    if sureness is Receiver.EITHER:
        given = call_arguments(port, call)
        choice = choose_form(row, given, receiver)
        hidden = any(argument.starred for argument in given)
        if not row.todo and (choice.fits or hidden or row.helper) and not (choice.form and choice.filled is None):
            port.count(call, row.name)
            port.replace(call, passed_on(port, call, dispatcher(port, callee.attr), receiver))
        return
    port.count(call, row.name)
    code = port_call(port, call, row, receiver)
    if code is None:
        return
    if code.text == receiver.code.text and receiver.simple and isinstance(statement := port.parents[call], ast.Expr):
        drop_statement(port, statement)  # model.cuda()
    else:
        port.replace(call, code)


def drop_statement(port: Port, statement: ast.stmt) -> None:
    """Remove a statement that has nothing left to do."""
    block = block_of(port.module, statement)
    line = statement.lineno
    stays = any(other not in port.settled for other in block if other is not statement)
    text, segment = port.source.line(line).lstrip(), port.source.segment(statement)
    comment = text.removeprefix(segment).lstrip(" \t")
    if stays and text.startswith(segment) and comment.strip()[:1] in ("", "#"):
        kept = port.source.indent(line) + comment if comment.strip() else ""
        port.edits.replace(port.source.line_starts[line - 1], port.source.line_starts[line], kept)
        port.settled.add(statement)
    else:
        port.replace(statement, "pass")


def drop_idle_assignment(port: Port, node: ast.Assign) -> None:
    """What is left of `x, y = x.to(device), y.to(device)`."""
    target, value = node.targets[0], node.value
    targets, values = getattr(target, "elts", [target]), getattr(value, "elts", [value])
    if port.settled.isdisjoint(values) or node in port.settled:
        return
    if len(node.targets) > 1 or isinstance(target, ast.Tuple) != isinstance(value, ast.Tuple):
        return
    is_idle = [getattr(name, "id", None) for name in targets] == [port.text(item) for item in values]
    is_variable = port.module.function(node) or not port.inference.classes.around(port.module, node)
    if is_idle and is_variable and not isinstance(value, ast.List):
        drop_statement(port, node)


def _mark_unknown_method(port: Port, call: ast.Call, callee: ast.Attribute) -> None:
    is_torch_name = callee.attr in settings("tensor")["members"] and not port.table.member(TENSOR, callee.attr)
    is_torch_name = is_torch_name and not hasattr(dict, callee.attr)  # a layer's result may well be a dict
    if is_torch_name and not port.api(callee) and port.tags(callee.value) - {"unknown", "none"} == {"tensor"}:
        name = f"{TENSOR}.{callee.attr}"
        port.count(call, name)
        stand_in = unported(port, call, name, Reason.UNKNOWN_API, "porter has no mapping for it; port it by hand")
        port.replace(call, passed_on(port, call, stand_in, describe(port, callee.value)))


RULES = {ast.Call: port_method, ast.Assign: drop_idle_assignment}
