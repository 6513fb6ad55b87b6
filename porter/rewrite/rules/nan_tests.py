"""A test for NaN is marked (C004) where a NaN may have been lost before it.

On CPU, MindSpore's `relu`, `clamp`, `max`, max pooling and `sort` turn a NaN into a number. A guard such as
`if not torch.isfinite(loss)` may then let a run go on that PyTorch would have stopped.
"""

import ast

from porter.analysis.numbers.hazards import DroppedNan, Risk
from porter.analysis.values import kinds
from porter.findings import Reason
from porter.mapping import settings
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.targets import is_for_ascend

_ADVICE = (
    "on CPU, relu, clamp and max turn NaN into a number, so this test may miss one; "
    "test the inputs and the gradients too"
)


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.name in settings("numbers")["dropped_nan"]["tests"])
def mark_call(port: Port, call: ast.Call) -> None:
    if call.args:
        _mark(port, call, call.args[0], is_tensor=port.api(call.func) is not None)
    elif isinstance(call.func, ast.Attribute) and not call.keywords:
        _mark(port, call, call.func.value, is_tensor=port.kinds(call.func.value).shows(kinds.Tensor))


@rule(ast.Compare, stage=Stage.PREPARE)
def mark_self_comparison(port: Port, node: ast.Compare) -> None:
    match node:
        case ast.Compare(ast.Name(left), [ast.NotEq()], [ast.Name(right)]) if left == right:
            _mark(port, node, node.left, is_tensor=port.kinds(node.left).shows(kinds.Tensor))


def _mark(port: Port, test: ast.expr, value: ast.expr, *, is_tensor: bool) -> None:
    if is_for_ascend(port) or not (port.uses_torch or is_tensor):
        return
    risk = port.inference.shared(DroppedNan).risk(port.module, value)
    if risk is Risk.SHOWN or (risk is not Risk.NONE and (is_tensor or _is_a_loss(value))):
        port.mark(test, Reason.NAN_TEST, _ADVICE)


def _is_a_loss(value: ast.expr) -> bool:
    """`math.isnan` and `np.isnan` mostly test other things."""
    text = ast.unparse(value).lower()
    return "loss" in text or text.endswith(".item()")
