"""A Python number beside a float64 tensor keeps all its digits.

MindSpore rounds such a number to float32 first, so that `x == 0.1` is false for every float64 `x`. The number becomes
`ms.tensor(0.1, ms.float64)`, or `ms_compat.number_for(x, 0.1)` where `x` may have another dtype.
"""

import ast
import struct

from porter.analysis.numbers.flow import operation_of
from porter.analysis.numbers.proofs import may_be_double
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.mapping import settings
from porter.mapping.binding import literal_of
from porter.mapping.code import TERNARY, marked
from porter.mapping.value import Precision
from porter.rewrite.arguments import is_simple
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule

_LARGEST_FLOAT32 = 3.4028234663852886e38


@rule(ast.BinOp, stage=Stage.PREPARE)
def port_arithmetic(port: Port, node: ast.BinOp) -> None:
    _keep_digits(port, node.right, beside=node.left)
    _keep_digits(port, node.left, beside=node.right)


@rule(ast.Compare, stage=Stage.PREPARE)
def port_comparison(port: Port, node: ast.Compare) -> None:
    if len(node.ops) == 1 and not isinstance(node.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn):
        _keep_digits(port, node.comparators[0], beside=node.left)
        _keep_digits(port, node.left, beside=node.comparators[0])


@rule(ast.AugAssign, stage=Stage.PREPARE)
def port_update(port: Port, node: ast.AugAssign) -> None:
    _keep_digits(port, node.value, beside=node.target)


@rule(ast.Assign, stage=Stage.PREPARE)
def port_item(port: Port, node: ast.Assign) -> None:
    match node.targets:
        case [ast.Subscript(tensor)]:
            _keep_digits(port, node.value, beside=tensor)


def _takes_numbers(seen: Seen) -> bool:
    return seen.name.removesuffix("_") in settings("numbers")["float64_numbers"]["taken_by"]


@rule(ast.Call, stage=Stage.PREPARE, when=_takes_numbers)
def port_arguments(port: Port, call: ast.Call) -> None:
    operation = operation_of(port.inference, port.module, call)
    if operation is None:
        return
    for tensor in operation.operands:
        for number in operation.operands:
            if not port.is_rewritten(number):
                _keep_digits(port, number, beside=tensor)


def _keep_digits(port: Port, number: ast.expr, *, beside: ast.expr) -> None:
    if not port.uses_torch or not _mentions_doubles(port) or not _loses_digits(port, number):
        return
    if not port.kinds(beside).shows(kinds.Tensor) or not may_be_double(port.inference, port.module, beside):
        return
    text = port.code(number).within(TERNARY)
    contents = contents_of(port.inference, port.module, beside)
    is_double = contents.surely(Precision.DOUBLE) and port.kinds(number).surely(kinds.Float)
    if not is_double and is_simple(beside):
        port.replace(number, port.helper("number_for", port.text(beside), text))
    elif contents.dtypes == {Precision.DOUBLE}:
        port.replace(number, f"{marked('ms.tensor')}({text}, {marked('ms.float64')})")


def _mentions_doubles(port: Port) -> bool:
    """Spares the search in nearly every file."""
    facts = port.module.facts
    if "mentions doubles" not in facts:
        words = settings("numbers")["float64"]["hinted_at_by"]
        facts["mentions doubles"] = any(port.source.has(word) for word in words)
    return bool(facts["mentions doubles"])


def _loses_digits(port: Port, number: ast.expr) -> bool:
    value = literal_of(number)
    if not isinstance(value, float):
        return port.kinds(number).likely(kinds.Float) or port.externals.get(number, "") in ("math.pi", "math.e")
    return abs(value) > _LARGEST_FLOAT32 or struct.unpack("f", struct.pack("f", value))[0] != value
