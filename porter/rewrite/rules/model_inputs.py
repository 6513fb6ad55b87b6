"""On the tape, a model's input that no recorded operation made passes through `ms_compat.as_inputs`.

MindSpore would take it for a constant, which makes the backward pass of a convolution or a norm many times slower, and
keeps memory for each batch. That goes for a tensor from NumPy, for `.data`, and for what was computed under `no_grad`.
The loader in `ms_compat` does the same for its batches.
"""

import ast

from porter.analysis.names.bindings import Origin
from porter.analysis.source.syntax import last_name
from porter.analysis.storage.variables import bindings_at
from porter.analysis.training.history import gradient_block
from porter.analysis.values import kinds
from porter.mapping import settings
from porter.mapping.code import TERNARY
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.training_steps import local_steps
from porter.rewrite.targets import is_for_ascend, project_names_any

_FOLLOWED_STEPS = 8  # variables and casts between a batch's origin and the model


def _is_constant(port: Port, node: ast.AST, steps: int = 0) -> bool:
    names = settings("layers")["constant_inputs"]
    if steps > _FOLLOWED_STEPS:
        return False
    match node:
        case ast.Name():
            values = [one.node for one in bindings_at(port.module, node) if one.origin is Origin.VALUE]
            return any(_is_unrecorded(port, value) or _is_constant(port, value, steps + 1) for value in values)
        case ast.Attribute(tensor, "data"):
            return port.kinds(tensor).shows(kinds.Tensor)
        case ast.Call(callee, [value, *_]) if port.api(callee):
            is_wrapper = last_name(callee) == "Variable"
            return _is_constant(port, value, steps + 1) if is_wrapper else last_name(callee) in names["made_by"]
        case ast.Call(ast.Attribute(tensor, name)) if name in names["kept_by"]:
            return _is_constant(port, tensor, steps + 1)
    return False


def _is_unrecorded(port: Port, value: ast.AST) -> bool:
    return gradient_block(port.names, port.module, value) is not None


def _may_hold_slow_layer(port: Port, callee: ast.expr) -> bool:
    value = port.kinds(callee)
    slow = tuple(settings("layers")["constant_inputs"]["slow_in"])
    names = [layer.api.rpartition(".")[2] for layer in value.of(kinds.StockLayer)]
    if any(name in slow for name in names):
        return True
    is_model = "Sequential" in names or value.without(kinds.StockLayer).shows(kinds.Layer)
    return is_model and project_names_any(port, slow)


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: not seen.external)
def mark_inputs(port: Port, call: ast.Call) -> None:
    if "backward" not in port.module.attributes_by_name or is_for_ascend(port) or _is_unrecorded(port, call):
        return
    constants = [argument for argument in call.args if _is_constant(port, argument)]
    if constants and port.steps.plans and not local_steps(port) and _may_hold_slow_layer(port, call.func):
        for argument in constants:
            port.replace(argument, port.helper("as_inputs", port.code(argument).within(TERNARY)))
