"""Places where a stock Cell method gives exactly what PyTorch's does, though in general it does not."""

import ast

from porter.analysis.names.classes import ClassInfo
from porter.analysis.values.receivers import Receiver
from porter.mapping.schema import MODULE
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port
from porter.rewrite.rules.methods import member_row


def _loop_over(port: Port, call: ast.Call) -> ast.For | ast.comprehension | None:
    parent = port.parents[call]
    return parent if isinstance(parent, ast.For | ast.comprehension) and parent.iter is call else None


def _keeps_trainable_only(loop: ast.For | ast.comprehension) -> bool:
    """`… for p in model.parameters() if p.requires_grad` skips BatchNorm's statistics by itself."""
    tests = loop.ifs if isinstance(loop, ast.comprehension) else []
    return any(ast.unparse(test) == f"{ast.unparse(loop.target)}.requires_grad" for test in tests)


def _tests_types(port: Port, loop: ast.For | ast.comprehension) -> bool:
    """A loop that picks layers by type does not miss the empty containers that `cells_and_names` leaves out."""
    body = loop.body if isinstance(loop, ast.For) else []
    return (
        len(body) == 1 and isinstance(body[0], ast.If) and port.source.segment(body[0].test).startswith("isinstance(")
    )


def _is_only_iterated(port: Port, call: ast.Call) -> bool:
    taker = port.module.call_taking(call)
    return bool(_loop_over(port, call) or (taker and port.is_builtin(taker.func, "list", "enumerate", "zip", "dict")))


def _is_own_state(port: Port, call: ast.Call) -> bool:
    """The argument comes straight from a ported model or its file, so it has MindSpore's names."""
    if call.keywords or len(call.args) != 1 or not isinstance(port.parents[call], ast.Expr):
        return False
    source = call.args[0]
    return isinstance(source, ast.Call) and (
        port.api(source.func) == "torch.load" or getattr(source.func, "attr", "") == "state_dict"
    )


def _is_plain_cell(port: Port, node: ast.expr) -> bool:
    owners = [kind.ref for kind in port.kinds(node)]
    return all(isinstance(info, ClassInfo) and info.stock_base and info.stock_base.name == MODULE for info in owners)


def _spare_name(port: Port) -> str:
    is_read = any(binding.uses for scope in port.module.scopes.of.values() for binding in scope.bindings.get("_", ()))
    return "_name" if is_read else "_"


def _native_form(port: Port, call: ast.Call, callee: ast.Attribute) -> bool:
    """Write the stock form if it is right here, and say so."""
    loop, function = _loop_over(port, call), port.module.function(call)
    # BatchNorm3d holds a BatchNorm2d, which the stock methods would show as a layer of its own.
    plain = not (call.args or call.keywords or "BatchNorm3d" in port.source.text)
    match callee.attr:
        case "parameters" if plain and loop and _keeps_trainable_only(loop):
            port.rename(callee, "get_parameters")
        case "modules" | "named_modules" if plain and loop and _tests_types(port, loop):
            port.rename(callee, "cells_and_names")
            if callee.attr == "modules":
                port.replace(loop.target, f"{_spare_name(port)}, {port.text(loop.target)}")
        case "children" if plain and _is_only_iterated(port, call):
            port.rename(callee, "cells")
        case "named_children" if plain and _is_only_iterated(port, call):
            port.rename(callee, "name_cells")
            port.replace(call, f"{port.text(call)}.items()")
        case "named_parameters" if not call.args and function and ".state_dict(" in port.source.segment(function):
            # The names serve as keys of a state dict, which has MindSpore's.
            options = [port.text(keyword) for keyword in call.keywords]
            port.replace(call, port.helper("named_parameters", port.text(callee.value), *options, "torch_names=False"))
        case "load_state_dict" if _is_own_state(port, call):
            port.settled.add(call)
        case "add_module" if len(call.args) == 2 and _is_plain_cell(port, callee.value):
            port.rename(callee, "insert_child_to_cell")
        case _:
            return False
    return True


@when(lambda seen: seen.table.member(MODULE, seen.name))
def port_call(port: Port, call: ast.Call) -> None:
    if isinstance(call.func, ast.Attribute):
        row, receiver = member_row(port, call.func)
        if row and receiver is Receiver.MODULE and _native_form(port, call, call.func):
            port.count(call, row.name)


RULES = {ast.Call: port_call}
