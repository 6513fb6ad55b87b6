"""Calls around an optimizer that the table alone would port worse: its own methods, and new parameters."""

import ast

from porter.analysis.names.classes import ClassInfo
from porter.analysis.source.syntax import last_name
from porter.analysis.training.steps import is_optimizer_row
from porter.mapping.code import marked
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port


def _is_optimizer(port: Port, node: ast.expr) -> bool:
    """A wrong guess raises, since a Cell has no `zero_grad`."""
    known = [kind.ref for kind in port.kinds(node) if kind.tag not in ("unknown", "none")]
    if known:
        rows = [ref.stock_base and ref.stock_base.name if isinstance(ref, ClassInfo) else ref for ref in known]
        return all(map(is_optimizer_row, rows))
    uses = (port.parents[use] for use in port.receivers.same_value(node))
    return "optimizer" in last_name(node).lower() or any(last_name(use) == "param_groups" for use in uses)


def _follows_a_parameter(port: Port, node: ast.AST, seen: set[ast.AST]) -> bool:
    name = last_name(getattr(node, "func", node))
    is_constant = name in ("data", "detach", "shape", "size", "dtype", "device", "numel", "item")
    if is_constant or name.endswith("_like") or name.startswith("new") or node in seen:
        return False
    seen.add(node)
    if isinstance(node, ast.Call) and "module" in port.tags(node.func):
        return True
    if isinstance(node, ast.Name | ast.Attribute) and any(kind.ref == "parameter" for kind in port.kinds(node)):
        return True
    earlier = [b.node for b in port.module.scopes.reaching.get(node, ())] if isinstance(node, ast.Name) else []
    return any(
        _follows_a_parameter(port, inner, seen)
        for inner in [*ast.iter_child_nodes(node), *earlier]
        if isinstance(inner, ast.expr)
    )


@when(lambda seen: seen.is_api or seen.name == "zero_grad")
def port_call(port: Port, call: ast.Call) -> None:
    if isinstance(call.func, ast.Attribute) and call.func.attr == "zero_grad" and _is_optimizer(port, call.func.value):
        port.settled.add(call)
    elif call.args and (row := port.row(call.func)) and row.name == "torch.nn.Parameter":
        # While the tape runs, ms.Parameter(other.weight.t()) would be no leaf, and train `other` instead.
        if not isinstance(call.args[0], ast.Starred) and _follows_a_parameter(port, call.args[0], set()):
            port.replace(call.args[0], f"{marked('ops.')}stop_gradient({port.text(call.args[0])})")


RULES = {ast.Call: port_call}
