"""`tensor * array`: PyTorch takes a NumPy operand. MindSpore raises, or lets NumPy compute a result without a gradient.

The operand goes through `ms_compat.from_array` wherever it can be traced to NumPy, through any file of the project.
"""

import ast

from porter.analysis.names.mentions import USES_ARRAYS
from porter.analysis.values import kinds
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(ast.BinOp, stage=Stage.PREPARE)
def port_operation(port: Port, node: ast.BinOp) -> None:
    if ast.Constant in (type(node.left), type(node.right)) or not port.uses_torch:
        return
    if not port.names.any_file_mentions(USES_ARRAYS):
        return
    for operand, other in ((node.right, node.left), (node.left, node.right)):
        if port.kinds(operand).shows(kinds.Array) and port.kinds(other).shows(kinds.Tensor):
            _convert(port, operand, other)


def _convert(port: Port, operand: ast.expr, other: ast.expr) -> None:
    """Where the other side may be an array too, the two may be meant to stay arrays."""
    if port.kinds(other).shows(kinds.Array) and port.kinds(operand).shows(kinds.Tensor):
        return
    port.replace(operand, port.helper("from_array", port.text(operand)))
