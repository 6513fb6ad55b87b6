"""PyTorch returns named tuples and Sizes where MindSpore returns plain tuples.

`x.max(1).values` becomes `[0]`, and `x.shape.numel()` a product. A result that has passed through code that porter
cannot follow is read with `ms_compat.named_item`, which is right for any object.
"""

import ast

from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.mapping import settings
from porter.mapping.code import TERNARY, literal_code, marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.name in seen.table.field_names and not seen.external)
def port_field(port: Port, node: ast.Attribute) -> None:
    if port.module.call_of(node) or not isinstance(node.ctx, ast.Load):
        return
    value = port.kinds(node.value).without(kinds.Null)
    places = {kind.fields.index(node.attr) for kind in value.of(kinds.FixedTuple) if node.attr in kind.fields}
    if len(places) == 1 and value.likely(kinds.FixedTuple, kinds.Tensor):
        port.replace(node, f"{port.atom(node.value)}[{places.pop()}]")
        return
    if not places and _may_be_unseen_result(port, node, value):
        places = {settings("receivers")["result_fields"][node.attr]}
    if len(places) == 1:
        result = port.code(node.value).within(TERNARY)
        port.replace(node, port.helper("named_item", result, literal_code(node.attr).text, str(places.pop())))


def _may_be_unseen_result(port: Port, node: ast.Attribute, value: kinds.Value) -> bool:
    if not port.uses_torch or node.attr not in settings("receivers")["result_fields"]:
        return False
    if not (value.is_unknown or value.likely(kinds.Tensor)) or value.surely(kinds.Tensor):
        return False
    return not _is_column(node.value) and port.receivers.usage(node.value) is not Receiver.OTHER


def _is_column(node: ast.expr) -> bool:
    """As in `frame[["a", "b"]].values` and `frame.iloc[:, 1].values`: no list or dict is indexed like that."""
    return isinstance(node, ast.Subscript) and isinstance(node.slice, ast.List | ast.Tuple | ast.Slice)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "numel")
def port_size(port: Port, call: ast.Call) -> None:
    if isinstance(call.func, ast.Attribute) and port.uses_torch and port.kinds(call.func.value).likely(kinds.Tuple):
        port.replace(call, f"{marked('math.prod')}({port.text(call.func.value)})")
