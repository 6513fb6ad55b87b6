"""Indexing whose gradient MindSpore gets wrong: a step on an inner axis, and negative values in an index tensor."""

import ast

from porter.analysis.names.bindings import Origin, unnarrowed
from porter.mapping import settings
from porter.rewrite.port import Port


def _steps_inner_axis(parts: list[ast.expr]) -> bool:
    after_ellipsis = any(isinstance(part, ast.Constant) and part.value is ... for part in parts[:-1])
    inner = parts[:-1] if after_ellipsis else parts
    return any(isinstance(part, ast.Slice) and part.step is not None for part in inner)


def _never_negative(port: Port, node: ast.AST, depth: int = 0) -> bool:
    match node:
        case ast.Compare() | ast.UnaryOp(ast.Invert()) | ast.BinOp(_, ast.BitAnd() | ast.BitOr() | ast.Mod()):
            return True
        case ast.Subscript(value):
            return _never_negative(port, value, depth)
        case ast.Call(ast.Attribute(value, name)):
            if name in settings("tensor")["never_negative"]:
                return True
            return (
                not port.api(value)
                and name in ("view", "long", "to", "squeeze")
                and _never_negative(port, value, depth)
            )
        case ast.Name(name) if depth < 4:
            bindings = unnarrowed(port.module.scopes.reaching.get(node, ()))
            from_values = all(b.origin is Origin.VALUE and _never_negative(port, b.node, depth + 1) for b in bindings)
            return "mask" in name.lower() or (bool(bindings) and from_values)
    return False


def port_index(port: Port, node: ast.Subscript) -> None:
    if not port.uses_torch or getattr(port.module.function(node), "name", "") == "__init__":  # no gradients there
        return
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if not isinstance(node.ctx, ast.Load):
        is_basic = all(isinstance(part, ast.Slice | ast.Constant) for part in parts)
        risky = (
            is_basic
            and _steps_inner_axis(parts)
            and "tensor" in port.tags(node.value)
            and node.value not in port.settled
        )
    elif _steps_inner_axis(parts):
        found = port.tags(node.value)
        risky = "tensor" in found or ("unknown" in found and len(parts) > 1)
    else:
        by_tensor = not isinstance(parts[0], ast.Slice | ast.Constant) and "tensor" in port.tags(parts[0])
        needs_gradient = by_tensor and any(k.tag == "tensor" and k.ref != "buffer" for k in port.kinds(node.value))
        risky = needs_gradient and len(parts) == 1 and not _never_negative(port, parts[0])
    if risky:
        helper = "indexable" if isinstance(node.ctx, ast.Load) else "writable"
        port.replace(node, f"{port.helper(helper, port.text(node.value))}[{port.text(node.slice)}]")


RULES = {ast.Subscript: port_index}
