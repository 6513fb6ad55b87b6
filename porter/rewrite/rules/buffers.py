"""`self.steps = nn.Buffer(steps)` becomes `self.register_buffer("steps", steps)`, and so does a `setattr`."""

import ast

from porter.mapping.code import TERNARY, literal_code
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_BUFFER = "torch.nn.Buffer"


def _target(port: Port, call: ast.AST) -> ast.Attribute | None:
    """The attribute that the new buffer is assigned to, if `register_buffer` can do the same."""
    if not isinstance(call, ast.Call) or not call.args or isinstance(call.args[0], ast.Starred):
        return None
    row = port.row(call.func)
    match port.parents[call]:
        case ast.Assign([ast.Attribute(ast.Name()) as target]) | ast.AnnAssign(ast.Attribute(ast.Name()) as target):
            return target if row and row.name == _BUFFER else None
    return None


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.is_api and seen.name == "Buffer")
def leave_to_assignment(port: Port, call: ast.Call) -> bool:
    return _target(port, call) is not None or _buffer_set_by(port, port.parents[call]) is call


def _buffer_set_by(port: Port, node: ast.AST) -> ast.Call | None:
    match node:
        case ast.Call(callee, [ast.Name(), _, ast.Call(maker, [data]) as call]) if port.is_builtin(callee, "setattr"):
            row = port.row(maker)
            return call if row and row.name == _BUFFER and not isinstance(data, ast.Starred) else None
    return None


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "setattr", before=["members_by_name"])
def register_buffer_by_name(port: Port, node: ast.Call) -> bool:
    call = _buffer_set_by(port, node)
    if call is None:
        return False
    owner, name, _ = node.args
    arguments = [port.text(name), port.code(call.args[0]).within(TERNARY), *map(port.text, call.keywords)]
    port.replace(node, f"{port.source.segment(owner)}.register_buffer({', '.join(arguments)})")
    return True


@rule(ast.Assign, ast.AnnAssign, stage=Stage.SPECIAL, before=["tensor_assignment", "containers"])
def register_buffer(port: Port, node: ast.Assign | ast.AnnAssign) -> None:
    call = node.value
    if not isinstance(call, ast.Call) or (target := _target(port, call)) is None:
        return
    name = target.attr + "_" * (target.attr in port.table.reserved_names)
    arguments = [literal_code(name).text, port.code(call.args[0]).within(TERNARY), *map(port.text, call.keywords)]
    port.replace(node, f"{port.source.segment(target.value)}.register_buffer({', '.join(arguments)})")
