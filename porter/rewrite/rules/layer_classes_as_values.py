"""`norm_layer = nn.BatchNorm2d` names the stock class if it is only ever called with a width.

Porter follows the value through the variables, attributes and parameters of its file. If it goes anywhere else, it is
the helper class, which takes all of PyTorch's arguments.
"""

import ast

from porter.analysis.names.classes import Definition
from porter.analysis.names.mentions import Sign
from porter.analysis.numbers.emptiness import Emptiness
from porter.analysis.storage.destinations import parameters_of, passed_operands
from porter.analysis.values import kinds
from porter.analysis.values.sizes import NumberTracer
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule
from porter.rewrite.targets import is_for_ascend

_SAME_WITH_A_WIDTH = ("torch.nn.BatchNorm1d", "torch.nn.BatchNorm2d")


def _is_batch_norm(seen: Seen) -> bool:
    return seen.external in _SAME_WITH_A_WIDTH


@rule(ast.Name, ast.Attribute, stage=Stage.SPECIAL, when=_is_batch_norm, before=["api_names"])
def port_class(port: Port, node: ast.Name | ast.Attribute) -> None:
    row = port.row(node)
    if row is None or not isinstance(port.parents[node], ast.Assign | ast.arguments | ast.BoolOp):
        return
    if port.source.has("num_batches_tracked") or not _only_gets_widths(port, node):
        return
    if is_for_ascend(port) or _suits_portable_class(port):
        port.count(node, row.name)
        port.replace(node, marked(row.cells[0]))


def _suits_portable_class(port: Port) -> bool:
    """Unlike mint's, it has another `momentum`, and goes wrong on an empty batch."""
    if port.names.any_file_mentions(Sign.NORMS_WITH_OPTIONS.key):
        return False
    return not port.inference.shared(Emptiness).occurs_in(port.module)


def _only_gets_widths(port: Port, value: ast.expr) -> bool:
    places = [value]
    for place in places:  # which grows on the way
        following = _next_places(port, place)
        if following is None:
            return False
        places += [one for one in following if one not in places]
    return True


def _next_places(port: Port, place: ast.expr) -> list[ast.expr] | None:
    """Where the value is read next. None if it may be used in another way than with a width."""
    stored = port.module.scopes.stored
    match port.parents[place]:
        case ast.Call(callee, [width], []) if callee is place:
            return [] if _is_plain_width(port, width) else None
        case ast.Compare(_, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return []
        case ast.Compare(_, [ast.Eq() | ast.NotEq()], [other]) if _is_another_class(port, other):
            return []
        case ast.Call(ast.Name("type"), [_]) | ast.Attribute(_, "func"):  # the test for a `functools.partial`
            return []
        case ast.BoolOp() | ast.IfExp() as choice:
            return [choice]
        case ast.Assign([ast.Name() as name]) if port.module.function(name):
            return list(stored[name].uses)
        case ast.Assign([ast.Attribute(ast.Name("self"), name)]) if name.startswith("_"):
            return [use for use in port.module.attributes_by_name[name] if isinstance(use.ctx, ast.Load)]
        case ast.arguments() as signature:
            return list(stored[_parameter_with_default(signature, place)].uses)
    return _inside_callees(port, place)


def _is_another_class(port: Port, node: ast.expr) -> bool:
    row = port.row(node)
    return row is not None and row.name not in _SAME_WITH_A_WIDTH


def _parameter_with_default(signature: ast.arguments, default: ast.expr) -> ast.arg:
    if default in signature.kw_defaults:
        return signature.kwonlyargs[signature.kw_defaults.index(default)]
    return [*signature.posonlyargs, *signature.args][signature.defaults.index(default) - len(signature.defaults)]


def _is_plain_width(port: Port, width: ast.expr) -> bool:
    numbers = port.inference.shared(NumberTracer).of(port.module, width)
    is_odd = isinstance(width, ast.Starred) or port.kinds(width).shows(kinds.Array, kinds.Tensor)
    return not (is_odd or numbers.may_be_numpy or 0 in numbers.shown)


def _inside_callees(port: Port, argument: ast.expr) -> list[ast.expr] | None:
    """For a callee such as `block`, the classes that the project passes for it count."""
    call = port.module.call_taking(argument)
    callees = port.kinds(call.func).without(kinds.Unknown) if call else kinds.NOTHING
    if call is None or not callees.surely(kinds.OwnClass, kinds.OwnFunction):
        return None
    functions: list[Definition | None] = [one.definition for one in callees.of(kinds.OwnFunction)]
    functions += [one.cls.method("__init__") for one in callees.of(kinds.OwnClass)]
    reads: list[ast.expr] = []
    for function in functions:
        if function is None or function.module is not port.module:
            return None
        takers = [one for one in parameters_of(function) if argument in passed_operands(function, call, one)]
        if any(taker in (function.node.args.vararg, function.node.args.kwarg) for taker in takers):
            return None
        reads += [use for taker in takers for use in port.module.scopes.stored[taker].uses]
    return reads
