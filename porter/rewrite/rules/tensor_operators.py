"""Operators that mean something else on MindSpore's tensors, or raise.

`~` and shifts of integer tensors go through a helper, and so does arithmetic where the code shows a complex tensor.
In a project that makes complex numbers anywhere, so does each `abs(x)` that is not proved to be real, and
`x.abs()` of what an unknown function gave.
"""

import ast
import re

from porter.analysis.names.mentions import USES_COMPLEX
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.mapping.code import TERNARY, literal_code, marked
from porter.mapping.value import Contents, Precision
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_SHIFTS = {ast.LShift: "bitwise_left_shift", ast.RShift: "bitwise_right_shift"}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_BYTE_MASKS = re.compile(r"\.byte\(|ByteTensor|torch\.uint8")  # they travel further than the analysis follows


def _contents(port: Port, node: ast.expr) -> Contents:
    return contents_of(port.inference, port.module, node)


def _operands(port: Port, node: ast.BinOp) -> tuple[str, str]:
    return port.code(node.left).within(TERNARY), port.code(node.right).within(TERNARY)


def _has_tensor_operand(port: Port, node: ast.BinOp) -> bool:
    return port.kinds(node.left).shows(kinds.Tensor) or port.kinds(node.right).shows(kinds.Tensor)


@rule(ast.UnaryOp, stage=Stage.GENERAL)
def port_inversion(port: Port, node: ast.UnaryOp) -> None:
    if not (isinstance(node.op, ast.Invert) and port.uses_torch):
        return
    value, contents = port.kinds(node.operand), _contents(port, node.operand)
    if value.never(kinds.Tensor) or contents.surely(Precision.BOOL):
        return
    is_integer = value.shows(kinds.Tensor) and contents.shows(Precision.INT)
    if is_integer or _BYTE_MASKS.search(port.source.text):
        port.replace(node, port.helper("bitwise_not", port.code(node.operand).within(TERNARY)))


@rule(ast.BinOp, stage=Stage.GENERAL)
def port_operation(port: Port, node: ast.BinOp) -> None:
    operator = type(node.op)
    if operator in _SHIFTS and _has_tensor_operand(port, node):
        port.replace(node, port.helper(_SHIFTS[operator], *_operands(port, node)))
    elif operator in _ARITHMETIC and _has_complex_operand(port, node):
        left, right = _operands(port, node)
        port.replace(node, port.helper("complex_arithmetic", left, literal_code(_ARITHMETIC[operator]).text, right))


def _has_complex_operand(port: Port, node: ast.BinOp) -> bool:
    if not (port.uses_torch and port.inference.neighbourhood.has(port.module, USES_COMPLEX)):
        return False
    is_complex = any(_contents(port, side).shows(Precision.COMPLEX) for side in (node.left, node.right))
    return is_complex and not (port.kinds(node.left) | port.kinds(node.right)).never(kinds.Tensor)


@rule(ast.Call, stage=Stage.GENERAL, when=lambda seen: seen.name == "abs" and not seen.external)
def port_abs(port: Port, call: ast.Call) -> bool:
    if not (port.uses_torch and port.is_builtin(call.func, "abs") and len(call.args) == 1):
        return False
    if not port.names.any_file_mentions(USES_COMPLEX):
        return False
    value = port.kinds(call.args[0])
    if value.never(kinds.Tensor) or not _contents(port, call.args[0]).may_be(Precision.COMPLEX):
        return False
    port.replace(call.func, marked("ms_compat.absolute_value"))
    return True


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "abs")
def port_abs_of_unknown_result(port: Port, call: ast.Call) -> None:
    """`transform(x).abs()`, near code that makes complex numbers."""
    if not isinstance(call.func, ast.Attribute) or not port.uses_torch:
        return
    operands = call.args if port.api(call.func) else [call.func.value, *call.args]
    if len(operands) != 1 or call.keywords or (call.func in port.externals and not port.api(call.func)):
        return
    if not port.inference.neighbourhood.has(port.module, USES_COMPLEX):
        return
    tensor = operands[0]
    calls = [part for part in ast.walk(tensor) if isinstance(part, ast.Call)]
    variables = [one.func for one in calls if isinstance(one.func, ast.Name) and not port.api(one.func)]
    is_unseen = any(not port.kinds(one).surely(kinds.OwnFunction, kinds.Layer, kinds.Foreign) for one in variables)
    if is_unseen and _contents(port, tensor).may_be(Precision.COMPLEX):
        port.count(call, "torch.abs")
        port.replace(call, port.helper("absolute_value", port.code(tensor).within(TERNARY)))
