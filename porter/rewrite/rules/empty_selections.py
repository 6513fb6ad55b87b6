"""`x[mask].sum()`: MindSpore's sum or mean of an empty tensor is garbage."""

import ast

from porter.analysis.names.bindings import Origin, unnarrowed
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port


def _may_be_empty(port: Port, node: ast.AST, depth: int = 0) -> bool:
    match node:
        case ast.Subscript(value, index):
            parts = index.elts if isinstance(index, ast.Tuple) else [index]
            selects = any(isinstance(part, ast.Compare) or "tensor" in port.tags(part) for part in parts)
            return selects or _may_be_empty(port, value, depth)
        case ast.Call(ast.Attribute(_, "masked_select")):
            return True
        case ast.Call(ast.Attribute(value), arguments):
            operand = arguments[0] if port.api(value) and arguments else value
            return _may_be_empty(port, operand, depth)
        case ast.BinOp(left, _, right):
            return _may_be_empty(port, left, depth) or _may_be_empty(port, right, depth)
        case ast.UnaryOp(_, value):
            return _may_be_empty(port, value, depth)
        case ast.Name() if depth < 4:
            bindings = unnarrowed(port.module.scopes.reaching.get(node, ()))
            return any(b.origin is Origin.VALUE and _may_be_empty(port, b.node, depth + 1) for b in bindings)
    return False


@when(lambda seen: seen.name in ("sum", "mean"))
def port_reduction(port: Port, call: ast.Call) -> None:
    if call.keywords or not isinstance(call.func, ast.Attribute):
        return
    operands = call.args if port.api(call.func) in ("torch.sum", "torch.mean") else [call.func.value, *call.args]
    if len(operands) == 1 and "tensor" in port.tags(operands[0]) and _may_be_empty(port, operands[0]):
        port.replace(call, port.helper(f"{call.func.attr}_of_selection", port.text(operands[0])))


RULES = {ast.Call: port_reduction}
