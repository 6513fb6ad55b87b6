"""`model.parameters()` becomes a stock method where the code cannot tell them apart.

`get_parameters()` adds a BatchNorm's statistics, which do not matter to code that freezes parameters, keeps only the
trainable ones, clips gradients, or asks the first for its device or dtype. `trainable_params()` leaves out the frozen
ones, so an optimizer gets it where the program freezes nothing.
"""

import ast
import re

from porter.analysis.names.mentions import Sign
from porter.analysis.source.syntax import last_name
from porter.analysis.training.knowledge import knowledge
from porter.analysis.training.optimizers import is_optimizer
from porter.analysis.training.process import ProcessFiles
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.mapping.schema import MODULE
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import member_row

_OF_ANY_PARAMETER = ("device", "dtype", "is_cuda")
_COLLECTING = ("list", "tuple", "chain")


def _listing(port: Port, node: ast.AST) -> ast.Attribute | None:
    """The callee, if this is a model's `parameters()`."""
    match node:
        case ast.Call(ast.Attribute(_, "parameters") as callee, [], []):
            row, receiver = member_row(port, callee)
            return callee if row and receiver is Receiver.MODULE else None
    return None


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "parameters", after=["parameter_layout"])
def port_listing(port: Port, call: ast.Call) -> bool:
    callee = _listing(port, call)
    method = _stock_method(port, call) if callee else None
    if callee is None or method is None:
        return False
    port.count(call, f"{MODULE}.parameters")
    port.rename(callee, method)
    return True


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "filter")
def port_filter(port: Port, call: ast.Call) -> None:
    """A filter is lazy, so something must take its items at once."""
    taker = port.module.call_taking(call)
    if not (_filters_trainable(port, call) and taker) or port.is_builtin(taker.func, "next"):
        return
    callee = _listing(port, call.args[1])
    if callee and port.text(call.args[1]).endswith(".get_parameters()"):
        port.replace(call, f"{port.atom(callee.value)}.trainable_params()")


def _stock_method(port: Port, call: ast.Call) -> str | None:
    if _ignores_statistics(port, call):
        return "get_parameters"
    taker = _final_taker(port, call)
    if taker is None:
        return None
    clips = (port.api(taker.func) or "").startswith("torch.nn.utils.clip_grad_")
    if not (clips or _builds_optimizer(port, taker)):
        return None
    if not ProcessFiles(port.names, port.module).shows(Sign.FREEZING):
        return "trainable_params"
    return "get_parameters" if clips else None


def _ignores_statistics(port: Port, call: ast.Call) -> bool:
    match port.parents[call]:
        case ast.comprehension(target, _, tests):
            return any(_is_flag_of(target, test) for test in tests)
        case ast.For(target, _, [ast.If(test, orelse=[])]):
            return _is_flag_of(target, test)
        case ast.For(target, _, [ast.Assign([flag], ast.Constant(False))]):
            return _is_flag_of(target, flag)
        case ast.Call(callee, [_]) as first if port.is_builtin(callee, "next"):
            return last_name(port.parents[first]) in _OF_ANY_PARAMETER
        case ast.Call() as taker:
            return _filters_trainable(port, taker)
    return False


def _is_flag_of(parameter: ast.expr | ast.arg, node: ast.expr) -> bool:
    return ast.unparse(node) == f"{ast.unparse(parameter)}.requires_grad"


def _filters_trainable(port: Port, call: ast.Call) -> bool:
    """`filter(lambda p: p.requires_grad, …)`."""
    match call.args:
        case [ast.Lambda(ast.arguments(args=[parameter]), test), _] if port.is_builtin(call.func, "filter"):
            return _is_flag_of(parameter, test)
    return False


def _final_taker(port: Port, node: ast.AST) -> ast.Call | None:
    """The call that gets the parameters, perhaps joined with others or in groups."""
    outer = port.parents[node]
    if isinstance(outer, ast.Dict | ast.List | ast.Tuple | ast.BinOp | ast.Starred):
        return _final_taker(port, outer)
    taker = port.module.call_taking(node)
    if taker and last_name(taker.func) in _COLLECTING:
        return _final_taker(port, taker)
    return taker


def _builds_optimizer(port: Port, call: ast.Call) -> bool:
    if last_name(call.func) == "add_param_group":
        return True
    known = port.kinds(call).without(kinds.Unknown)
    if known:
        return all(map(is_optimizer, known))
    # One whose class is chosen at run time.
    statement = port.parents[call]
    names = map(last_name, statement.targets) if isinstance(statement, ast.Assign) else ()
    return any(re.search(knowledge().optimizer_names, name) for name in names)
