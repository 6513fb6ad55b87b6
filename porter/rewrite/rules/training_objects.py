"""An optimizer's `zero_grad()` stays as it is written.

`nn.Parameter(value)` gets `ops.stop_gradient` around a value that may be computed from a trained tensor. While the
tape runs, the new parameter would otherwise be no leaf, and its gradient would train the other one.
"""

import ast
import re

from porter.analysis.source.syntax import last_name
from porter.analysis.training.knowledge import knowledge
from porter.analysis.training.optimizers import is_optimizer
from porter.analysis.values import kinds
from porter.mapping.binding import literal_of
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "zero_grad", after=["training_steps"])
def keep_zero_grad(port: Port, call: ast.Call) -> bool:
    return isinstance(call.func, ast.Attribute) and _is_optimizer(port, call.func.value)


def _is_optimizer(port: Port, node: ast.expr) -> bool:
    """A wrong guess raises, since a Cell has no `zero_grad`."""
    name = last_name(node)
    is_named_so = "optimizer" in name.lower() or re.search(knowledge().optimizer_names, name) is not None
    if is_named_so and not port.kinds(node).likely(kinds.Layer):
        return True
    if known := port.kinds(node).without(kinds.Unknown, kinds.Null):
        return all(map(is_optimizer, known))
    return any(last_name(port.parents[use]) == "param_groups" for use in port.receivers.same_value(node))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.is_api)
def make_parameter_a_leaf(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    if row is None or row.name != "torch.nn.Parameter" or not call.args:
        return
    value = call.args[0]
    if isinstance(value, ast.Starred):
        return
    if _follows_a_parameter(port, value, set()) or _is_callers_tensor(port, value):
        port.replace(value, f"{marked('ops.')}stop_gradient({port.text(value)})")


def _is_callers_tensor(port: Port, node: ast.expr) -> bool:
    """As in `nn.Parameter(weight)` or `nn.Parameter(weight.t() * 2)`, for an argument `weight`."""
    if _has_no_gradient(node) or port.api(node):
        return False
    match node:
        case ast.Call(ast.Attribute(tensor)) | ast.Subscript(tensor) | ast.Attribute(tensor, "T"):
            return _is_callers_tensor(port, tensor)
        case ast.BinOp(left, _, right):
            tensors = [side for side in (left, right) if port.kinds(side).shows(kinds.Tensor)]
            return any(_is_callers_tensor(port, side) for side in tensors)
        case ast.Name(name) if name != "self":
            return any(isinstance(binding.node, ast.arg) for binding in port.module.scopes.reaching.get(node, ()))
    return False


def _asks_for_gradient(port: Port, node: ast.expr) -> bool:
    """`torch.randn(3, requires_grad=True)`, `x.requires_grad_()`, or the weight of a layer of unknown class."""
    if isinstance(node, ast.Attribute):
        is_weight = node.attr == "weight" and port.kinds(node).may_be(kinds.Tensor)
        return is_weight or node.attr == "requires_grad_"
    taker = port.module.call_taking(node)
    if taker and last_name(taker.func) == "Parameter":  # there the port leaves the flag out
        return False
    flags = [word.value for word in getattr(node, "keywords", ()) if word.arg == "requires_grad"]
    return any(literal_of(flag) is not False for flag in flags)


def _follows_a_parameter(port: Port, node: ast.AST, seen: set[ast.AST]) -> bool:
    if node in seen or not isinstance(node, ast.expr) or _has_no_gradient(node):
        return False
    seen.add(node)
    if _asks_for_gradient(port, node):
        return True
    if isinstance(node, ast.Call) and port.kinds(node.func).shows(kinds.Layer):
        return True
    if isinstance(node, ast.Call) and _runs_own_code_with_layers(port, node):
        return True
    if isinstance(node, ast.Name | ast.Attribute) and port.kinds(node).shows(kinds.Parameter):
        return True
    sources = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name):
        sources += [binding.node for binding in port.module.scopes.reaching.get(node, ())]
    return any(_follows_a_parameter(port, source, seen) for source in sources)


def _runs_own_code_with_layers(port: Port, call: ast.Call) -> bool:
    """A method of a model, which may use its parameters."""
    return isinstance(call.func, ast.Attribute) and port.kinds(call.func.value).shows(kinds.OwnLayer)


def _has_no_gradient(node: ast.expr) -> bool:
    member = node.func if isinstance(node, ast.Call) else node
    if not isinstance(member, ast.Attribute):
        return False
    return member.attr in knowledge().detaching or member.attr.endswith("_like") or member.attr in ("new", "new_tensor")
