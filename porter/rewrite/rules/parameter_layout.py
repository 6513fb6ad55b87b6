"""Shows a Conv1d's weight with rank 3 to code that goes through `parameters()` and looks at axes, or names one.

MindSpore keeps it with rank 4. Tests that cannot tell the two apart, such as `p.dim() > 1`, stay as they are.
In a loop over `named_parameters()`, `state[name]` gets the axes of its parameter.
"""

import ast
from collections.abc import Iterator

from porter.analysis.names.bindings import Binding, unnarrowed
from porter.analysis.names.mentions import Mention
from porter.analysis.source.syntax import last_name
from porter.analysis.training.process import ProcessFiles
from porter.analysis.values import kinds
from porter.mapping.binding import literal_of
from porter.mapping.code import marked
from porter.mapping.schema import TENSOR
from porter.rewrite.arguments import describe
from porter.rewrite.calls import passed_on
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule
from porter.rewrite.rules.layer_attributes import has_1d_convolutions

_RANKS = ("dim", "ndim", "ndimension")
_SHAPES = ("shape", "size")
_AXIS_KEYWORDS = ("dim", "axis", "dims")
_WITH_AXES = ("sum", "mean", "std", "var", "amax", "amin", "max", "min", "norm", "permute", "transpose", "flip")
_EXTRA_AXIS = 2
_SHOWING = ("print", "str", "list", "tuple", "format")


def _result(port: Port, attribute: ast.Attribute) -> ast.expr:
    return port.module.call_of(attribute) or attribute


def _tells_ranks_apart(port: Port, rank: ast.expr) -> bool:
    """Is it compared with 3 or 4, or shown? In arithmetic it fits the tensor as it is."""
    parent = port.parents[rank]
    if not isinstance(parent, ast.Compare):
        return _is_shown(port, rank)
    others = [side for side in (parent.left, *parent.comparators) if side is not rank]
    numbers = [literal_of(item) for other in others for item in getattr(other, "elts", [other])]
    return any(number in (3, 4) for number in numbers)


def _is_shown(port: Port, node: ast.expr) -> bool:
    taker = port.module.call_taking(node)
    if taker and last_name(taker.func) in _SHOWING:
        user = port.module.call_taking(taker)
        return not (user and (port.api(user.func) or last_name(user.func) in ("view", "reshape")))
    return isinstance(port.parents[node], ast.FormattedValue)


def _depends_on_extra_axis(port: Port, shape: ast.expr) -> bool:
    if isinstance(shape, ast.Call) and shape.args:
        return literal_of(shape.args[0]) in (_EXTRA_AXIS, -_EXTRA_AXIS)
    match port.parents[shape]:
        case ast.Subscript(_, index):
            return literal_of(index) in (_EXTRA_AXIS, -_EXTRA_AXIS)
        case ast.Assign([ast.Tuple(names)]):
            return len(names) == 3
        case ast.Call(ast.Name("len")) as rank:
            return _tells_ranks_apart(port, rank)
    return _is_shown(port, shape)


def _attribute_of(port: Port, use: ast.expr) -> ast.Attribute | None:
    parent = port.parents[use]
    if not isinstance(parent, ast.Attribute):
        return None
    return _attribute_of(port, parent) if parent.attr == "data" else parent


def _observes_layout(port: Port, use: ast.expr) -> bool:
    attribute = _attribute_of(port, use)
    if attribute is None:
        return False
    if attribute.attr in _RANKS:
        return _tells_ranks_apart(port, _result(port, attribute))
    return attribute.attr in _SHAPES and _depends_on_extra_axis(port, _result(port, attribute))


def _names_axes(port: Port, use: ast.expr) -> bool:
    """`p.abs().sum((1, 2))` and `p[:, :, 0]` do."""
    parent = port.parents[use]
    if isinstance(parent, ast.Subscript):
        return parent.value is use and isinstance(parent.slice, ast.Tuple) and isinstance(parent.ctx, ast.Load)
    if not isinstance(parent, ast.Attribute) or parent.attr == "grad":
        return False
    call = port.module.call_of(parent)
    if call and (call.args or any(keyword.arg in _AXIS_KEYWORDS for keyword in call.keywords)):
        return parent.attr in _WITH_AXES or _names_axes(port, call)
    return _names_axes(port, call or parent)


def _sensitive_uses(port: Port, binding: Binding) -> Iterator[ast.Name]:
    """None, unless the code looks at the layout: then also those that go on to name axes."""
    if any(_observes_layout(port, use) for use in binding.uses):
        yield from (use for use in binding.uses if _observes_layout(port, use) or _names_axes(port, use))


def _names_late_axis(port: Port, use: ast.expr) -> bool:
    """`p.abs().sum((1, 2))` and `p[:, :, 0]` mean another axis at rank 4."""
    parent = port.parents[use]
    if isinstance(parent, ast.Subscript):
        parts = [part for part in getattr(parent.slice, "elts", ()) if getattr(part, "value", None) is not ...]
        return _names_axes(port, use) and len(parts) == _EXTRA_AXIS + 1
    if not isinstance(parent, ast.Attribute) or parent.attr == "grad":
        return False
    call = port.module.call_of(parent)
    if call is None or parent.attr not in _WITH_AXES:
        return not parent.attr.endswith("_") and _names_late_axis(port, call or parent)
    given = call.args[1:] if parent.attr == "norm" else call.args  # which takes its order first
    given = [*given, *(keyword.value for keyword in call.keywords if keyword.arg in _AXIS_KEYWORDS)]
    axes = [literal_of(axis) for one in given for axis in getattr(one, "elts", [one])]
    return (_EXTRA_AXIS in axes or -_EXTRA_AXIS in axes) and _EXTRA_AXIS + 1 not in axes


def _given_late_axes(port: Port) -> Iterator[ast.expr]:
    """The parameters, other than `layer.weight`, of which the code names the axis that MindSpore adds."""
    if not has_1d_convolutions(port):
        return
    for node in port.parents:
        if isinstance(node, ast.Name | ast.Subscript | ast.Call) and _names_late_axis(port, node):
            if port.kinds(node).shows(kinds.Parameter):
                yield node


def _uses_to_port(port: Port) -> set[ast.expr]:
    facts = port.module.facts
    if _uses_to_port not in facts:
        facts[_uses_to_port] = _find_uses_to_port(port)
    uses: set[ast.expr] = facts[_uses_to_port]
    return uses


def _find_uses_to_port(port: Port) -> set[ast.expr]:
    if _meets_no_1d_convolution(port):
        return set()
    measured = (use for binding in _measured(port) for use in _sensitive_uses(port, binding))
    return {*measured, *_given_late_axes(port)}


def _meets_no_1d_convolution(port: Port) -> bool:
    """Only a script can be sure, since any other file may be handed a model from outside."""
    return not has_1d_convolutions(port) and ProcessFiles(port.names, port.module).files is not None


def _measured(port: Port) -> set[Binding]:
    """The variables that hold parameters, and whose rank or shape is read."""
    found = set()
    for name in (*_RANKS, *_SHAPES):
        for attribute in port.module.attributes_by_name.get(name, ()):
            owner = attribute.value
            if isinstance(owner, ast.Attribute) and owner.attr == "data":
                owner = owner.value
            if not isinstance(owner, ast.Name) or not _observes_layout(port, owner):
                continue
            if port.kinds(owner).shows(kinds.Parameter):
                found.update(unnarrowed(port.module.scopes.reaching.get(owner, ())))
    return found


def _may_read_layout(seen: Seen) -> bool:
    return not seen.external and seen.table.member(TENSOR, seen.name) is not None


def _show_torch_layout(port: Port, owner: ast.expr) -> None:
    attributes = port.module.attributes_by_name
    lists_parameters = "parameters" in attributes or "named_parameters" in attributes
    if lists_parameters and owner in _uses_to_port(port):
        port.replace(owner, port.helper("torch_layout", port.text(owner)))


@rule(ast.Attribute, stage=Stage.PREPARE, when=_may_read_layout)
def port_attribute_owner(port: Port, node: ast.Attribute) -> None:
    _show_torch_layout(port, node.value)


@rule(ast.Subscript, stage=Stage.PREPARE)
def port_indexed_value(port: Port, node: ast.Subscript) -> None:
    _show_torch_layout(port, node.value)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "parameters", before=["cell_methods"])
def list_with_helper(port: Port, call: ast.Call) -> None:
    """Only the helper tells `torch_layout` which parameters are a Conv1d's."""
    if not isinstance(call.func, ast.Attribute) or not _uses_to_port(port) or _is_only_counted(port, call):
        return
    if port.kinds(call.func.value).likely(kinds.Layer):
        port.count(call, "torch.nn.Module.parameters")
        port.replace(call, passed_on(port, call, marked("ms_compat.parameters"), describe(port, call.func.value)))


def _is_only_counted(port: Port, listing: ast.Call) -> bool:
    """As in `sum(p.numel() for p in model.parameters())`, which hands no parameter on."""
    match port.parents[port.parents[listing]]:
        case ast.GeneratorExp(ast.Call(ast.Attribute(_, "numel"))) as counts:
            return _uses_to_port(port).isdisjoint(ast.walk(counts))
    return False


def _parameter_named_by(port: Port, key: ast.Name) -> ast.Name | None:
    """The `p` of `for key, p in model.named_parameters()`."""
    for outer in port.module.ancestors(key):
        for loop in getattr(outer, "generators", [outer]):
            match getattr(loop, "target", None), getattr(loop, "iter", None):
                case ast.Tuple([ast.Name(name), ast.Name() as parameter]), ast.Call(callee) if name == key.id:
                    return parameter if last_name(callee) == "named_parameters" else None
    return None


@rule(ast.Subscript, stage=Stage.WRAP)
def port_state_of_parameter(port: Port, node: ast.Subscript) -> None:
    """`p - state[name]` would broadcast rank 4 against rank 3."""
    attributes = port.module.attributes_by_name
    if "named_parameters" not in attributes or not isinstance(node.slice, ast.Name):
        return
    parameter = _parameter_named_by(port, node.slice) if isinstance(node.ctx, ast.Load) else None
    if parameter is None or not has_1d_convolutions(port):
        return
    if not any(port.names.any_file_mentions(Mention.ATTRIBUTE.of(name)) for name in ("state_dict", "load")):
        return
    uses = [one for one in ast.walk(port.module.statement(node)) if getattr(one, "id", "") == parameter.id]
    if any(use is not parameter for use in uses) and not set(uses) & _uses_to_port(port):
        port.replace(node, port.helper("in_layout_of", parameter.id, port.text(node)))
