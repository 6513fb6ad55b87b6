"""`x.unfold(…)`, and `contiguous()` or an idle cast of a slice, give a view in PyTorch and a copy in MindSpore.

So does `nn.Parameter(x)`. Where a write may show the difference, the port calls a helper that gives a view.
`x[0].numpy()` is a copy too, and a write to it is marked.
"""

import ast

from porter.analysis.names.bindings import Origin
from porter.analysis.storage.destinations import READ
from porter.analysis.storage.lineage import lineage
from porter.analysis.storage.variables import bindings_at
from porter.analysis.storage.writes import is_written_array, meets_a_write, returns_an_argument
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.findings import Reason
from porter.mapping import settings
from porter.mapping.code import TERNARY, marked
from porter.rewrite.arguments import describe, is_pure
from porter.rewrite.calls import passed_on
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import member_row


def _live_receiver(port: Port, call: ast.Call) -> ast.expr | None:
    """The tensor whose method is called, if something else may see it."""
    if not isinstance(call.func, ast.Attribute) or member_row(port, call.func)[1] is not Receiver.TENSOR:
        return None
    return None if port.ownership.is_disposable(call.func.value) else call.func.value


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "unfold" and not seen.external)
def port_windows(port: Port, call: ast.Call) -> None:
    tensor = _live_receiver(port, call)
    if tensor is None:
        return
    if port.ownership.destinations.of(port.module, call) != READ or meets_a_write(port.ownership, call):
        port.count(call, "torch.Tensor.unfold")
        port.replace(call, passed_on(port, call, marked("ms_compat.window_view"), describe(port, tensor)))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name in settings("storage")["casts"] and not seen.external)
def port_cast(port: Port, call: ast.Call) -> None:
    if not isinstance(call.func, ast.Attribute):
        return
    dtype = settings("storage")["casts"][call.func.attr]
    if bool(dtype) == bool(call.args) or call.keywords:
        return
    if any(port.kinds(argument).shows(kinds.DeviceObject, kinds.Str) for argument in call.args):
        return
    may_show = meets_a_write(port.ownership, call) or (dtype and returns_an_argument(port.ownership, call))
    if not may_show or (tensor := _live_receiver(port, call)) is None:
        return
    port.count(call, f"torch.Tensor.{call.func.attr}")
    if dtype:
        port.replace(call, port.helper("to", port.code(tensor).within(TERNARY), marked(dtype)))
    else:
        port.replace(call, passed_on(port, call, marked("ms_compat.to"), describe(port, tensor)))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "contiguous" and not seen.external)
def port_contiguous(port: Port, call: ast.Call) -> None:
    if call.args or call.keywords:
        return
    hands_back = _hands_back_a_parameter(port, call)
    if not (hands_back or meets_a_write(port.ownership, call)):
        return
    tensor = _live_receiver(port, call)
    if tensor and (hands_back or any(_may_start_further_in(port, step) for step in lineage(port.ownership, tensor))):
        port.count(call, "torch.Tensor.contiguous")
        port.replace(call, port.helper("contiguous", port.code(tensor).within(TERNARY)))


def _hands_back_a_parameter(port: Port, call: ast.Call) -> bool:
    """`return x.contiguous()`, where the caller may have passed a view and may write to it."""
    match port.parents[call], call.func:
        case ast.Return(), ast.Attribute(ast.Name() as tensor):
            return any(binding.origin is Origin.PARAMETER for binding in bindings_at(port.module, tensor))
    return False


def _may_start_further_in(port: Port, node: ast.expr) -> bool:
    row = port.ownership.sharing.row(port.module, node) if isinstance(node, ast.Call) else None
    is_part = row is not None and (row.returns == "views" or row.short_name in ("narrow", "select"))
    is_own_result = isinstance(node, ast.Call) and bool(port.ownership.handed_back(node))
    return is_part or is_own_result or isinstance(node, ast.Subscript | ast.Attribute)  # an attribute may hold any view


@rule(ast.Call, stage=Stage.WRAP, when=lambda seen: seen.is_api and seen.name == "Parameter")
def port_parameter(port: Port, call: ast.Call) -> None:
    if not call.args or not isinstance(tensor := call.args[0], ast.Name | ast.Attribute) or not is_pure(port, tensor):
        return
    if not port.ownership.is_disposable(tensor) and meets_a_write(port.ownership, call):
        port.replace(call, port.helper("in_memory_of", port.text(call), port.text(tensor)))


def _is_part_or_rearranged(port: Port, node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript):
        return port.kinds(node.value).likely(kinds.Tensor)
    row = port.ownership.sharing.row(port.module, node) if isinstance(node, ast.Call) else None
    return getattr(node, "attr", "") in ("T", "mT") or (row is not None and row.returns in ("view", "views"))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.name == "numpy" and not seen.external)
def mark_array_of_view(port: Port, call: ast.Call) -> None:
    if not isinstance(call.func, ast.Attribute) or not is_written_array(port.ownership, call):
        return
    tensor = _live_receiver(port, call)
    if tensor and any(_is_part_or_rearranged(port, step) for step in lineage(port.ownership, tensor)):
        message = "`numpy` of a view gives a copy in MindSpore, so the later write misses the tensor; assign to that"
        port.mark(call, Reason.WRITE_THROUGH_VIEW, message)
