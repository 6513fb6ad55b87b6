"""Where the stock containers are narrower than PyTorch's: what they hold, and children added later."""

import ast

from porter.analysis.names.classes import ClassInfo
from porter.analysis.source.syntax import descendants
from porter.analysis.values import kinds
from porter.mapping.code import marked
from porter.rewrite.arguments import describe
from porter.rewrite.calls import passed_on
from porter.rewrite.dispatch import when
from porter.rewrite.layout import argument_text
from porter.rewrite.port import Port

_CONTAINERS = ("torch.nn.Sequential", "torch.nn.ModuleList", "torch.nn.ModuleDict")


def _holders(port: Port, call: ast.Call) -> list[ast.expr]:
    """The uses of the variable or attribute that the new container is assigned to."""
    parent = port.parents[call]
    target = parent.targets[0] if isinstance(parent, ast.Assign) else None
    if isinstance(target, ast.Name):
        return list(port.module.scopes.stored[target].uses)
    return port.receivers.same_value(target) if target else []


def _contents(port: Port, call: ast.Call) -> kinds.Value:
    values = [port.kinds(call), *(port.kinds(use) for use in _holders(port, call)[:8])]
    return kinds.union(kind.items[0] for value in values for kind in value if kind.items and kind.tag == "module")


def _is_container(kind: kinds.Kind) -> bool:
    base = kind.ref.stock_base.name if isinstance(kind.ref, ClassInfo) and kind.ref.stock_base else kind.ref
    return base in _CONTAINERS or kind.ref is None


def _outgrows_stock(port: Port, call: ast.Call, name: str) -> bool:
    labels = [getattr(node, "arg", None) or getattr(node, "value", None) for node in descendants(call)]
    if any(isinstance(label, str) and label in port.table.reserved_names for label in labels):
        return True
    if name == "torch.nn.ModuleDict":
        return any(kind.tag != "module" or _is_container(kind) for kind in _contents(port, call))
    for use in _holders(port, call):
        parent = port.parents[use]
        if isinstance(parent, ast.Attribute) and isinstance(parent.ctx, ast.Store):
            return True
        if isinstance(parent, ast.Attribute) and parent.attr in ("insert", "extend", "pop"):
            if name == "torch.nn.Sequential" or parent.attr == "pop":
                return True
        taker = port.module.call_taking(use)
        if isinstance(parent, ast.BinOp) or (taker and port.is_builtin(taker.func, "setattr")):
            return True
    return any(kind.tag == "none" or kind.ref == "torch.nn.ModuleDict" for kind in _contents(port, call))


def port_construction(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    if row is None:
        _port_chained_append(port, call)
    elif row.name in _CONTAINERS and _outgrows_stock(port, call, row.name):
        port.replace(call, passed_on(port, call, marked(f"ms_compat.{row.helper}"), None))
    elif row.name == "torch.nn.ModuleList" and call.args and isinstance(call.args[0], ast.GeneratorExp):
        port.replace(call, f"{marked('nn.CellList')}([{port.text(call.args[0])[1:-1]}])")


def _port_chained_append(port: Port, call: ast.Call) -> None:
    """PyTorch's `append` returns the container, and its `extend` takes any iterable."""
    if not (isinstance(call.func, ast.Attribute) and call.func.attr in ("append", "extend") and len(call.args) == 1):
        return
    if not any(kind.ref in _CONTAINERS for kind in port.kinds(call.func.value) if kind.tag == "module"):
        return
    if call.func.attr == "append" and not isinstance(port.parents[call], ast.Expr):
        port.replace(call, passed_on(port, call, marked("ms_compat.append"), describe(port, call.func.value)))
    elif call.func.attr == "extend" and port.tags(call.args[0]) != {"list"}:
        port.replace(call, f"{port.text(call.func)}(list{argument_text(port, call)})")


def _may_be_stock_sequential(port: Port, node: ast.expr) -> bool:
    found = port.kinds(node)
    return any(kind.tag == "unknown" or (kind.tag == "module" and kind.ref in (None, _CONTAINERS[0])) for kind in found)


def port_new_child(port: Port, node: ast.Assign) -> None:
    """A SequentialCell goes on running its old children after an assignment."""
    target = node.targets[0]
    if not port.uses_torch or len(node.targets) > 1 or target in port.settled:
        return
    match target:
        case ast.Subscript(ast.Attribute(owner, "_modules"), key) if _may_be_stock_sequential(port, owner):
            port.replace(node, port.helper("add_module", port.text(owner), port.text(key), port.text(node.value)))
        case ast.Attribute(owner, name) if _may_be_stock_sequential(port, owner) and "module" in port.tags(node.value):
            port.replace(target, f"{port.helper('torch_names', port.text(owner))}.{name}")


@when(lambda seen: seen.is_api or seen.name in ("append", "extend", "setattr"))
def port_call(port: Port, call: ast.Call) -> None:
    if port.uses_torch and len(call.args) == 3 and port.is_builtin(call.func, "setattr"):
        owner, _, value = call.args
        is_child = "module" in port.tags(owner) | port.tags(value) and port.tags(value) & {"module", "unknown"}
        if is_child and owner not in port.settled and _may_be_stock_sequential(port, owner):
            port.replace(owner, port.helper("torch_names", port.text(owner)))
    else:
        port_construction(port, call)


RULES = {ast.Call: port_call, ast.Assign: port_new_child}
