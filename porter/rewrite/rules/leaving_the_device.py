"""`x.cpu()` and `x.to("cpu")` move the tensor to the host, so that it frees the device's memory.

Where `.numpy()`, `.tolist()` or `.item()` follows, that read moves it anyway, and the call is dropped.
"""

import ast

from porter.analysis.source.syntax import last_name
from porter.analysis.storage.writes import meets_a_write, returns_an_argument
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.mapping.code import TERNARY
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.graph_spellings import is_graph_code
from porter.rewrite.rules.methods import member_row

HOST_READS = ("numpy", "tolist", "item")
_READING_BUILTINS = ("float", "int", "print")


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name in ("cpu", "to") and not seen.external)
def port_move(port: Port, call: ast.Call) -> None:
    callee = call.func
    if not isinstance(callee, ast.Attribute) or not _goes_to_the_host(port, call, callee):
        return
    if member_row(port, callee)[1] is not Receiver.TENSOR:
        return
    if _is_read_at_once(port, call) or _only_chooses_a_device(port, call):
        return
    port.count(call, f"torch.Tensor.{callee.attr}")
    if _may_stay_plain(port, call, callee.value):
        port.replace(call, f'{port.atom(callee.value)}.to("cpu")')
    else:
        port.replace(call, port.helper("to_cpu", port.code(callee.value).within(TERNARY)))


def _goes_to_the_host(port: Port, call: ast.Call, callee: ast.Attribute) -> bool:
    if callee.attr == "cpu":
        return not (call.args or call.keywords)
    named = [keyword.value for keyword in call.keywords if keyword.arg != "non_blocking"]
    match [*call.args, *named]:
        case [ast.Constant("cpu")]:
            return True
        case [ast.Call(function, [ast.Constant("cpu")], [])]:
            return port.api(function) == "torch.device"
    return False


def _is_read_at_once(port: Port, call: ast.Call) -> bool:
    """Or not kept at all."""
    value: ast.AST = call
    while True:
        match port.parents[value]:
            case ast.Attribute(attr=name) if name in HOST_READS:
                return True
            case ast.Attribute(inner) | ast.Call(inner) | ast.Subscript(inner) if inner is value:
                value = port.parents[value]
            case ast.Call(function):
                is_numpys = port.externals.get(function, "").startswith("numpy.")
                return is_numpys or (isinstance(function, ast.Name) and last_name(function) in _READING_BUILTINS)
            case parent:
                return isinstance(parent, ast.Expr) and value is call


def _only_chooses_a_device(port: Port, call: ast.Call) -> bool:
    """As in `x.cuda() if use_cuda else x.cpu()`, where the port computes on its one device either way."""
    choice = port.parents[call]
    if isinstance(choice, ast.Assign | ast.Return):
        choice = port.parents[choice]
    if not isinstance(choice, ast.If | ast.IfExp) or not isinstance(call.func, ast.Attribute):
        return False
    other_way = f"{ast.unparse(call.func.value)}.cuda"
    calls = (node for node in ast.walk(choice) if isinstance(node, ast.Call))
    return any(ast.unparse(other.func) == other_way for other in calls)


def _may_stay_plain(port: Port, call: ast.Call, tensor: ast.expr) -> bool:
    """On CPU PyTorch gives the tensor itself, and MindSpore another one, which for a view is a copy."""
    value = port.kinds(tensor)
    if not value.likely(kinds.Tensor) or value.shows(kinds.Parameter):
        return False
    if is_graph_code(port, call):  # a graph has no kernel for the move
        return False
    if port.ownership.is_disposable(tensor):
        return True
    return not (meets_a_write(port.ownership, call) or returns_an_argument(port.ownership, call))
