"""`a @ b` becomes `ms_compat.matmul(a, b)` where both may be empty.

On CPU, MindSpore's product over an axis of length 0 is whatever was in memory.
"""

import ast

from porter.analysis.numbers.proofs import seems_empty
from porter.analysis.values import kinds
from porter.mapping.code import TERNARY
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.targets import is_for_ascend


@rule(ast.BinOp, stage=Stage.SPECIAL)
def port_product(port: Port, node: ast.BinOp) -> None:
    if not isinstance(node.op, ast.MatMult) or is_for_ascend(port):
        return
    sides = (node.left, node.right)
    if not any(port.kinds(side).shows(kinds.Tensor) for side in sides):
        return
    if all(seems_empty(port.inference, port.module, side) for side in sides):
        port.replace(node, port.helper("matmul", *[port.code(side).within(TERNARY) for side in sides]))
