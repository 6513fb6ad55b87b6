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
        if port.kinds(operand).shows(kinds.Array) and _is_tensor_side(port, other):
            port.replace(operand, port.helper("from_array", port.text(operand)))


def _is_tensor_side(port: Port, node: ast.expr) -> bool:
    """Code that also takes arrays there, as `xywh2xyxy` does, must go on giving arrays for them."""
    value = port.kinds(node)
    return value.shows(kinds.Tensor) and not value.shows(kinds.Array)


@rule(ast.Subscript, stage=Stage.PREPARE)
def port_child_index(port: Port, node: ast.Subscript) -> None:
    """A container of layers takes no NumPy integer either."""
    if isinstance(node.slice, ast.Constant | ast.Slice | ast.Tuple) or not port.uses_torch:
        return
    if not port.names.any_file_mentions(USES_ARRAYS):
        return
    if port.kinds(node.slice).shows(kinds.Array) and port.kinds(node.value).shows(kinds.Layer):
        port.replace(node.slice, port.helper("from_array", port.text(node.slice)))
