"""`torch.LongTensor(t)` and `x.new(t)` take a plain tuple for data, and a `torch.Size` for a size.

A shape is a plain tuple in MindSpore, so the port says which is meant: `list(t)` or `size=t`. Where the source does
not tell, a tuple that could be either raises, and one that porter can see is marked.
"""

import ast
import re
from typing import TypeGuard

from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.analysis.values.receivers import Receiver
from porter.analysis.values.tuple_origins import TupleOrigin, tuple_origin
from porter.findings import Reason
from porter.mapping import Row
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_UNCLEAR = "this raises if the tuple holds only integers; pass `list(...)` for data, or `size=...` for a shape"
_FROM_NUMBERS = {
    "torch.Tensor": ("float", "ms.float32"),
    "torch.FloatTensor": ("float", "ms.float32"),
    "torch.LongTensor": ("int", "ms.int64"),
}


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "new" or seen.name.endswith(("Tensor", "type")))
def say_what_a_tuple_means(port: Port, call: ast.Call) -> None:
    if len(call.args) != 1 or isinstance(call.args[0], ast.Starred) or not _is_legacy_constructor(port, call.func):
        return
    argument = call.args[0]
    value = port.kinds(argument)
    if value.never(kinds.Tuple):
        return
    origin = tuple_origin(port.inference, port.module, argument)
    row = _own_row(port, call.func)
    row_sees_shape = row is not None and contents_of(port.inference, port.module, argument).is_shape
    if origin is TupleOrigin.PLAIN:
        port.replace(argument, _as_list(port, argument))
    elif origin is TupleOrigin.SHAPE:
        if not row_sees_shape:
            port.replace(argument, f"size={port.text(argument)}")
    elif value.shows(kinds.Tuple) and not value.only(kinds.Tuple).item().likely(kinds.Float):
        port.mark(call, Reason.MAY_DIFFER, _UNCLEAR)
    if row and row_sees_shape and origin is not TupleOrigin.SHAPE:  # such as NumPy's, or tuple(x.shape)
        _call_helper(port, call, row)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external in _FROM_NUMBERS)
def port_list_of_numbers(port: Port, call: ast.Call) -> None:
    """`torch.FloatTensor([scale])`. The cast also takes a tensor of one element, and refuses a list."""
    cast, dtype = _FROM_NUMBERS[port.api(call.func) or ""]
    match call:
        case ast.Call(_, [ast.List(items)], []) if items and cast not in port.bound_names:
            values = [port.kinds(item) for item in items]
            if any(isinstance(item, ast.Starred) for item in items) or not all(
                one.likely(kinds.Number) for one in values
            ):
                return
            for item, value in zip(items, values, strict=True):
                if not value.is_proved:
                    port.replace(item, f"{cast}({port.text(item)})")
            port.replace(call, f"{marked('ms.tensor')}({port.text(call.args[0])}, {marked(dtype)})")


def _is_new(callee: ast.expr) -> TypeGuard[ast.Attribute]:
    return isinstance(callee, ast.Attribute) and callee.attr == "new"


def _is_legacy_constructor(port: Port, callee: ast.expr) -> bool:
    if _is_new(callee):
        return port.receivers.of(callee) is Receiver.TENSOR
    rows = [port.table.get(kind.name) for kind in port.kinds(callee).of(kinds.Api)]
    return any(row and re.fullmatch(r"torch\.\w*Tensor", row.name) for row in rows)


def _own_row(port: Port, callee: ast.expr) -> Row | None:
    """None for a constructor in a variable, whose call the table does not see."""
    return port.table.get("torch.Tensor.new") if _is_new(callee) else port.row(callee)


def _call_helper(port: Port, call: ast.Call, row: Row) -> None:
    """In place of the row's native form for a shape."""
    assert row.helper
    receiver = [port.text(call.func.value)] if _is_new(call.func) else []
    port.count(call, row.name)
    port.replace(call, port.helper(row.helper, *receiver, port.text(call.args[0])))


def _as_list(port: Port, node: ast.expr) -> str:
    text = port.text(node)
    return f"[{text[1:-1]}]" if isinstance(node, ast.Tuple) else f"list({text})"
