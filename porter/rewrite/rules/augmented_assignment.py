"""`x += y` changes a tensor in PyTorch and rebinds the name in MindSpore."""

import ast

from porter.analysis.values.contents import changes_dtype
from porter.analysis.values.receivers import Receiver
from porter.mapping.code import TERM, TERNARY
from porter.rewrite.arguments import is_pure
from porter.rewrite.port import Port
from porter.rewrite.rules.in_place import warn_if_view

_SYMBOLS: dict[type, str] = {
    ast.Add: "+=",
    ast.Sub: "-=",
    ast.Mult: "*=",
    ast.Div: "/=",
    ast.FloorDiv: "//=",
    ast.Mod: "%=",
    ast.Pow: "**=",
    ast.BitAnd: "&=",
    ast.BitOr: "|=",
    ast.BitXor: "^=",
}


def _is_tensor(port: Port, node: ast.expr) -> bool:
    found = port.tags(node)
    return "tensor" in found or (
        port.uses_torch and "unknown" in found and port.receivers.usage(node) is Receiver.TENSOR
    )


def _may_have_other_names(port: Port, target: ast.expr) -> bool:
    if isinstance(target, ast.Name):
        return not port.aliasing.is_private(target)
    if isinstance(target, ast.Subscript):
        owns_items = isinstance(target.value, ast.Name) and port.aliasing.owns_its_items(target.value)
        return "tensor" in port.tags(target) and is_pure(port, target) and not owns_items
    kinds = port.kinds(target)
    takes_value = getattr(target, "attr", "") in ("data", "grad") or all(kind.ref == "parameter" for kind in kinds)
    is_running_total = bool(port.tags(target) & {"int", "float"})  # starts as a number, so the tensor is its own
    return any(kind.ref == "buffer" for kind in kinds) or not (
        takes_value or is_running_total or "tensor" not in port.tags(target)
    )


def port_statement(port: Port, node: ast.AugAssign) -> None:
    target, symbol = node.target, _SYMBOLS.get(type(node.op))
    if symbol is None or not _is_tensor(port, target):
        return
    if isinstance(target, ast.Subscript) and not port.tags(target.value) - {"unknown"} <= {"list", "dict"}:
        _keep_old_values(port, node, target)
        return
    if not (
        _may_have_other_names(port, target) or changes_dtype(port.inference, port.module, target, "", [node.value])
    ):
        return
    is_buffer = any(kind.ref == "buffer" for kind in port.kinds(target))
    warn_if_view(port, node, target)
    call = port.helper("update", port.text(target), f'"{symbol}"', port.code(node.value).within(TERNARY))
    port.replace(node, call if is_buffer or port.tags(target) == {"tensor"} else f"{port.text(target)} = {call}")


def _keep_old_values(port: Port, node: ast.AugAssign, target: ast.Subscript) -> None:
    """`x[i] *= w`: the gradient of `w` needs the values that the assignment overwrites."""
    scales = isinstance(node.op, ast.Mult | ast.Div) and port.tags(node.value) & {"tensor", "unknown"}
    if (
        scales
        and not port.aliasing.is_detached(target)
        and port.tags(target.value) - {"unknown"} == {"tensor"}
        and is_pure(port, target)
    ):
        text, symbol = port.text(target), _SYMBOLS[type(node.op)][0]
        port.replace(node, f"{text} = {text}.copy() {symbol} {port.code(node.value).within(TERM + 1)}")


RULES = {ast.AugAssign: port_statement}
