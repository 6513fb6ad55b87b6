"""`x.long()` and other casts to an integer or boolean dtype pass no gradient in PyTorch, and pass it on in MindSpore.

The port stops the gradient first, unless `x` cannot have one or the result only chooses, as an index or a label does.
"""

import ast

from porter.analysis.source.syntax import last_name
from porter.analysis.storage.sharing import operands_of
from porter.analysis.training.history import gradient_block
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.mapping import settings
from porter.mapping.code import TERNARY, marked
from porter.mapping.value import Precision
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule

_FOLLOWED_VARIABLES = 3  # an index is rarely further from its cast


def _may_cast(seen: Seen) -> bool:
    return not seen.external and seen.name in (*settings("storage")["integer_casts"], "to", "type", "type_as")


def _is_integral(port: Port, node: ast.expr) -> bool:
    return contents_of(port.inference, port.module, node).surely(Precision.BOOL, Precision.INT)


def _gives_integers(port: Port, call: ast.Call, method: str) -> bool:
    knowledge = settings("storage")
    if method in knowledge["integer_casts"]:
        return not operands_of(call)
    for operand in operands_of(call):
        if last_name(operand) in knowledge["integer_dtypes"]:
            return True
        model = operand.value if isinstance(operand, ast.Attribute) and operand.attr == "dtype" else operand
        if port.kinds(model).shows(kinds.Tensor) and _is_integral(port, model):
            return True
    return False


def _only_chooses(port: Port, node: ast.expr, depth: int = 0) -> bool:
    """Is the value used only where no gradient comes back to it?"""
    parent = port.parents[node]
    if isinstance(parent, ast.Tuple | ast.UnaryOp):
        return _only_chooses(port, parent, depth)
    if isinstance(parent, ast.Compare):
        return True
    if isinstance(parent, ast.Subscript):
        return parent.slice is node or _only_chooses(port, parent, depth)
    if isinstance(parent, ast.Attribute):
        if parent.attr in (*settings("storage")["shape_attributes"], "item", "tolist", "numpy"):
            return True
        call = port.module.call_of(parent)
        is_view = call is not None and bool(port.ownership.sharing.effect(port.module, call).shares)
        return call is not None and is_view and _only_chooses(port, call, depth)
    if call := port.module.call_taking(node):
        names = [kind.api.rpartition(".")[2] for kind in port.kinds(call.func).of(kinds.StockLayer)]
        return all(name in settings("storage")["choosing_calls"] for name in names or [last_name(call.func)])
    if isinstance(parent, ast.Assign) and depth < _FOLLOWED_VARIABLES and port.module.function(node):
        bindings = [port.module.scopes.stored.get(target) for target in parent.targets]
        return all(one and all(_only_chooses(port, use, depth + 1) for use in one.uses) for one in bindings)
    return False


def _has_no_gradient(port: Port, node: ast.expr) -> bool:
    function = getattr(port.module.function(node), "name", "")
    if function in ("__init__", "__getitem__") or gradient_block(port.names, port.module, node):
        return True
    maker = last_name(node.func) if isinstance(node, ast.Call) else last_name(node)
    return maker in settings("storage")["without_gradient"] or _is_integral(port, node)


@rule(ast.Call, stage=Stage.PREPARE, when=_may_cast)
def stop_gradient(port: Port, call: ast.Call) -> None:
    if not isinstance(call.func, ast.Attribute) or not _gives_integers(port, call, call.func.attr):
        return
    tensor = call.func.value
    value = port.kinds(tensor)
    is_tensor = value.shows(kinds.Tensor) or (port.uses_torch and value.is_unknown)
    if is_tensor and not _has_no_gradient(port, tensor) and not _only_chooses(port, call):
        port.replace(tensor, f"{marked('ops.stop_gradient')}({port.code(tensor).within(TERNARY)})")


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "type_as", after=["written_views"])
def port_cast_by_example(port: Port, call: ast.Call) -> None:
    """`x.type_as(y)`, where `y` is integral on some of its paths."""
    if not isinstance(call.func, ast.Attribute) or len(call.args) != 1 or _is_integral(port, call.args[0]):
        return
    tensor, model = call.func.value, call.args[0]
    may_be_integral = contents_of(port.inference, port.module, model).shows(Precision.BOOL, Precision.INT)
    if may_be_integral and not _has_no_gradient(port, tensor) and not _only_chooses(port, call):
        port.count(call, "torch.Tensor.type_as")
        port.replace(call, port.helper("to", port.code(tensor).within(TERNARY), port.text(model)))
