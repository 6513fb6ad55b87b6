"""An `einsum` that is a matrix product or a permutation is written as one, since MindSpore's has no CPU kernel.

`einsum("bid,bjd->bij", q, k)` becomes `ops.matmul(q, k.swapaxes(-1, -2))`. Any other equation goes to the helper.
"""

import ast
import re

from porter.analysis.numbers.proofs import seems_empty
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.mapping.code import TERM, TERNARY, UNARY, marked
from porter.mapping.value import Precision
from porter.rewrite.arguments import is_pure
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_EQUATION = re.compile(r"([A-Za-z]+(?:,[A-Za-z]+)?)->([A-Za-z]+)")


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == "torch.einsum")
def port_einsum(port: Port, call: ast.Call) -> None:
    match call:
        case ast.Call(_, [equation, ast.List(operands) | ast.Tuple(operands)] | [equation, *operands], []):
            found = _EQUATION.fullmatch(_literal_text(equation).replace(" ", ""))
        case _:
            return
    if not found or not all(_is_ordinary(port, operand) for operand in operands):
        return
    inputs, output = found[1].split(","), found[2]
    if len(inputs) != len(operands) or any(len(set(axes)) < len(axes) for axes in (*inputs, output)):
        return
    if len(operands) == 1:
        text = _permutation(port, operands[0], inputs[0], output)
    else:
        text = _row_products(port, operands, inputs, output) or _matrix_product(port, operands, inputs, output)
    if text:
        port.replace(call, text)


def _literal_text(node: ast.expr) -> str:
    match node:
        case ast.Constant(str(text)) | ast.JoinedStr([ast.Constant(str(text))]):
            return text
    return ""


def _is_ordinary(port: Port, operand: ast.expr) -> bool:
    """One tensor, with no sign of anything that MindSpore's product refuses."""
    if isinstance(operand, ast.Starred) or port.kinds(operand).shows(kinds.Container):
        return False
    contents = contents_of(port.inference, port.module, operand)
    has_other_dtype = contents.shows(Precision.BOOL, Precision.INT, Precision.COMPLEX)
    return not has_other_dtype and not seems_empty(port.inference, port.module, operand)


def _permutation(port: Port, operand: ast.expr, axes: str, output: str) -> str | None:
    if sorted(axes) != sorted(output):
        return None
    return f"{port.atom(operand)}.permute({', '.join(str(axes.index(axis)) for axis in output)})"


def _row_products(port: Port, operands: list[ast.expr], inputs: list[str], output: str) -> str | None:
    """`nc,nc->n`."""
    if inputs[0] != inputs[1] or inputs[0][:-1] != output:
        return None
    left, right = port.code(operands[0]).within(TERM), port.code(operands[1]).within(UNARY)
    return f"({left} * {right}).sum(-1)"


def _matrix_product(port: Port, operands: list[ast.expr], inputs: list[str], output: str) -> str | None:
    summed = set(inputs[0]) & set(inputs[1]) - set(output)
    if len(output) < 2 or len(summed) != 1:
        return None
    batch, row, column, inner = output[:-2], output[-2], output[-1], summed.pop()
    factors = list(zip(operands, inputs, strict=True))
    if row not in inputs[0] and all(is_pure(port, operand) for operand in operands):
        factors.reverse()
    left = _as_matrices(port, *factors[0], batch, row + inner)
    right = _as_matrices(port, *factors[1], batch, inner + column)
    return f"{marked('ops.')}matmul({left}, {right})" if left and right else None


def _as_matrices(port: Port, operand: ast.expr, axes: str, batch: str, matrix: str) -> str | None:
    """The operand with `matrix` as its last two axes. Its other axes must be the last of `batch`, to broadcast."""
    if not batch.endswith(axes[:-2]):
        return None
    if axes[-2:] == matrix:
        return port.code(operand).within(TERNARY)
    return f"{port.atom(operand)}.swapaxes(-1, -2)" if axes[-2:] == matrix[::-1] else None
