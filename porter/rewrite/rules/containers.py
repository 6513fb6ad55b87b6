"""Where the stock containers are narrower than PyTorch's: what they hold, and children added later."""

import ast

from porter.analysis import kinds
from porter.analysis.classes import ClassInfo
from porter.mapping.code import marked
from porter.rewrite.arguments import describe
from porter.rewrite.calls import passed_on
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


RULES = {ast.Call: port_construction}
