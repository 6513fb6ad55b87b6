"""`tensor * array` and `tensor[array]`: PyTorch takes a NumPy operand, MindSpore raises."""

import ast

from porter.analysis.names.targets import Local, Package
from porter.mapping import settings
from porter.rewrite.port import Port


def _may_meet_arrays(port: Port) -> bool:
    """Spares the analysis of every operand where neither the file nor what it imports names an array library."""
    facts = port.module.facts
    if not port.uses_torch:
        return False
    if "may meet arrays" not in facts:
        libraries = [name for name, gives in settings("receivers")["libraries"].items() if gives == "array"]
        scopes = port.module.scopes
        imported = [
            port.names.of_binding(port.module, scopes.stored[a])
            for s in scopes.imports
            for a in s.names
            if a in scopes.stored
        ]
        files = {port.module, *(target.module for target in imported if isinstance(target, Local))}
        is_open = bool(port.module.star_imports) or any(isinstance(target, Package) for target in imported)
        facts["may meet arrays"] = is_open or any(name in file.source.text for file in files for name in libraries)
    return bool(facts["may meet arrays"])


def port_operation(port: Port, node: ast.BinOp) -> None:
    if not _may_meet_arrays(port) or ast.Constant in (type(node.left), type(node.right)):
        return
    for operand, other in ((node.right, node.left), (node.left, node.right)):
        if "array" in port.tags(operand) and "tensor" in port.tags(other):
            port.replace(operand, port.helper("from_array", port.text(operand)))


def port_index(port: Port, node: ast.Subscript) -> None:
    for part in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
        if port.uses_torch and isinstance(part, ast.Call) and port.is_builtin(part.func, "range"):
            port.replace(part, f"list({port.text(part)})")
        may_be_array = (
            _may_meet_arrays(port) and not isinstance(part, ast.Constant | ast.Slice) and "array" in port.tags(part)
        )
        if may_be_array and port.tags(node.value) & {"tensor", "module"} and "array" not in port.tags(node.value):
            port.replace(part, port.helper("from_array", port.text(part)))


def port_assignment(port: Port, node: ast.Assign) -> None:
    """`table[:, ::2] = np.sin(table[:, ::2])`: NumPy hands a tensor back to PyTorch, and an array to MindSpore."""
    target = node.targets[0]
    if isinstance(target, ast.Subscript) and _may_meet_arrays(port):
        if port.tags(target.value) - {"unknown"} == {"tensor"} and "array" in port.tags(node.value):
            port.replace(node.value, port.helper("from_array", port.text(node.value)))


RULES = {ast.Assign: port_assignment, ast.BinOp: port_operation, ast.Subscript: port_index}
