"""`tensor * array` and `tensor[array]`: PyTorch takes a NumPy operand, MindSpore raises."""

import ast

from porter.rewrite.port import Port


def port_operation(port: Port, node: ast.BinOp) -> None:
    if not port.uses_torch:
        return
    for operand, other in ((node.right, node.left), (node.left, node.right)):
        if not isinstance(operand, ast.Constant) and "array" in port.tags(operand) and "tensor" in port.tags(other):
            port.replace(operand, port.helper("from_array", port.text(operand)))


def port_index(port: Port, node: ast.Subscript) -> None:
    for part in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
        if port.uses_torch and isinstance(part, ast.Call) and port.is_builtin(part.func, "range"):
            port.replace(part, f"list({port.text(part)})")
        may_be_array = port.uses_torch and not isinstance(part, ast.Constant | ast.Slice) and "array" in port.tags(part)
        if may_be_array and port.tags(node.value) & {"tensor", "module"} and "array" not in port.tags(node.value):
            port.replace(part, port.helper("from_array", port.text(part)))


def port_assignment(port: Port, node: ast.Assign) -> None:
    """`table[:, ::2] = np.sin(table[:, ::2])`: NumPy hands a tensor back to PyTorch, and an array to MindSpore."""
    target = node.targets[0]
    if port.uses_torch and isinstance(target, ast.Subscript) and port.tags(target.value) - {"unknown"} == {"tensor"}:
        if "array" in port.tags(node.value):
            port.replace(node.value, port.helper("from_array", port.text(node.value)))


RULES = {ast.Assign: port_assignment, ast.BinOp: port_operation, ast.Subscript: port_index}
