"""`tensor * array`: PyTorch takes a NumPy operand, MindSpore raises."""

import ast

from porter.rewrite.port import Port


def port_operation(port: Port, node: ast.BinOp) -> None:
    if not port.uses_torch:
        return
    for operand, other in ((node.right, node.left), (node.left, node.right)):
        if not isinstance(operand, ast.Constant) and "array" in port.tags(operand) and "tensor" in port.tags(other):
            port.replace(operand, port.helper("from_array", port.text(operand)))


RULES = {ast.BinOp: port_operation}
