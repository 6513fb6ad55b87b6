"""In `forward` and the functions that it names, a few things get the spelling that is also right in a graph.

A total that starts as a number or a constant becomes `total = total + x`: there `+=` would write into `x`, or lose a
gradient. A ModuleDict's child is read by key. A variable that only some branch binds starts as None, since the compiler
refuses it otherwise. `transpose` becomes `swapaxes` also where the receiver is not known.
"""

import ast

from porter.analysis.names.bindings import Binding, Origin
from porter.analysis.source.syntax import descendants
from porter.analysis.storage.variables import bindings_at
from porter.analysis.training.graph_code import may_be_compiled, partly_bound_names
from porter.analysis.values import kinds
from porter.mapping import settings
from porter.mapping.code import TERM, UNARY
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


def is_graph_code(port: Port, node: ast.AST) -> bool:
    return port.uses_torch and may_be_compiled(port.inference, port.module, node)


def _first_values(port: Port, target: ast.Name, seen: set[Binding]) -> list[ast.AST]:
    """What the variable was before any `+=`."""
    values: list[ast.AST] = []
    for binding in set(bindings_at(port.module, target)) - seen:
        seen.add(binding)
        if isinstance(binding.node, ast.AugAssign) and isinstance(binding.node.target, ast.Name):
            values += _first_values(port, binding.node.target, seen)
        elif binding.origin is Origin.VALUE:
            values.append(binding.node)
    return values


def _is_constant(port: Port, value: ast.AST) -> bool:
    """As a graph sees it: a number, or a new tensor that depends on no input's values."""
    if isinstance(value, ast.Tuple):
        return any(_is_constant(port, item) for item in value.elts)
    if not isinstance(value, ast.Call):
        return port.kinds(value).surely(kinds.Number)
    row = port.ownership.sharing.row(port.module, value)
    if row and row.topic in settings("compiled")["constant_topics"]:
        return True
    return isinstance(value.func, ast.Attribute) and row is not None and _is_constant(port, value.func.value)


@rule(ast.AugAssign, stage=Stage.GENERAL)
def port_total(port: Port, node: ast.AugAssign) -> None:
    target, operand = node.target, port.kinds(node.value)
    if not (isinstance(target, ast.Name) and type(node.op) in _SYMBOLS and is_graph_code(port, node)):
        return
    may_be_tensor = operand.shows(kinds.Tensor) or (operand.is_unknown and isinstance(node.value, ast.Call))
    if not (may_be_tensor or port.kinds(target).shows(kinds.Tensor)) or port.kinds(target).shows(kinds.Container):
        return
    if any(_is_constant(port, value) for value in _first_values(port, target, set())):
        right = port.code(node.value).within(TERM if isinstance(node.op, ast.Add | ast.Sub) else UNARY)
        port.replace(node, f"{target.id} = {target.id} {_SYMBOLS[type(node.op)]} {right}")


@rule(ast.Attribute, stage=Stage.WRAP, when=lambda seen: not seen.is_stored and not seen.external)
def port_child(port: Port, node: ast.Attribute) -> None:
    if not port.source.has("ModuleDict") or port.is_rewritten(node) or not is_graph_code(port, node):
        return
    owner = port.kinds(node.value)
    is_dict = owner.surely(kinds.StockLayer) and all(one.api == "torch.nn.ModuleDict" for one in owner.of(kinds.Stock))
    if is_dict and port.kinds(node).likely(kinds.Layer):
        port.replace(node, f'{port.atom(node.value)}["{node.attr}"]')


@rule(ast.FunctionDef, stage=Stage.WRAP)
def port_variables(port: Port, function: ast.FunctionDef) -> None:
    if not is_graph_code(port, function) or not (names := partly_bound_names(function)):
        return
    for statement in function.body:
        stored = {node.id for node in descendants(statement) if isinstance(node, ast.Name)}
        if new := [name for name in names if name in stored]:
            port.insert_above(statement, f"{' = '.join(new)} = None")
        names = [name for name in names if name not in stored]


@rule(ast.Call, stage=Stage.WRAP, when=lambda seen: seen.name == "transpose" and not seen.external)
def port_transpose(port: Port, call: ast.Call) -> None:
    """For a receiver that may be an array, whose `transpose` with two axes is the same swap, or does nothing."""
    callee = call.func
    if not isinstance(callee, ast.Attribute) or port.is_rewritten(call) or port.is_rewritten(callee):
        return
    has_two_axes = len(call.args) == 2 and all(port.kinds(axis).likely(kinds.Int) for axis in call.args)
    receiver = port.kinds(callee.value)
    if has_two_axes and receiver.may_be(kinds.Tensor) and not receiver.shows(kinds.Array, kinds.Own):
        if is_graph_code(port, call):
            port.rename(callee, "swapaxes")
