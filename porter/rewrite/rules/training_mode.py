"""A new Module is in training mode and a new Cell is not, so a model gets `.set_train()` where it is built."""

import ast

from porter.analysis.names.classes import ClassInfo, receiver_of
from porter.analysis.source.syntax import descendants
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port


def _gets_model_in_eval(port: Port, call: ast.Call) -> bool:
    """`Wrapper(backbone)` must leave a backbone in the mode that it has."""
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    existing = [node for node in given if not isinstance(node, ast.Call) or ".eval(" in port.source.segment(node)]
    return "eval" in port.module.attributes_by_name and any("module" in port.tags(node) for node in existing)


@when(lambda seen: seen.is_api or not seen.external)
def start_where_built(port: Port, call: ast.Call) -> None:
    if isinstance(call.func, ast.Attribute) and port.names.target(port.module, call.func) is None:
        if not (isinstance(call.func.value, ast.Name) and call.func.value.id in ("self", "cls")):
            return
    if not port.modes.needs_start(port.module, call):
        return
    parts = [node for node in descendants(call) if isinstance(node, ast.Call | ast.Name)]
    classes = [k.ref for part in parts for k in port.kinds(part) if k.tag == "module" and isinstance(k.ref, ClassInfo)]
    if any(map(port.modes.has_own_modes, classes)) or _gets_model_in_eval(port, call):
        port.replace(call, port.helper("start_training", port.text(call)))
    else:
        port.replace(call, f"{port.atom(call)}.set_train()")


def start_in_init(port: Port, node: ast.ClassDef) -> None:
    info = port.inference.classes.info(port.module, node)
    if not (info.is_module and port.modes.starts_itself(info)):
        return
    init = info.own_methods.get("__init__")
    receiver = receiver_of(port.module, init) if init else None
    name = receiver.arg if receiver else "self"
    careful = port.modes.has_own_modes(info) or bool(init and _takes_model(port, init))
    start = port.helper("start_training", name) if careful else f"{name}.set_train()"
    if init:
        for exit_point in port.module.scopes.of[init].returns:
            port.replace(exit_point, f"{start}; {port.text(exit_point)}")
        if not isinstance(init.body[-1], ast.Return | ast.Raise):
            _append(port, init, start)
    elif _depends_on_mode(port, info) and node.body[0].lineno > node.lineno:
        step = port.source.indent(port.first_line(node.body[0])).removeprefix(port.source.indent(node.lineno))
        lines = ["def __init__(self, *args, **kwargs):", f"{step}super().__init__(*args, **kwargs)", step + start]
        port.insert_below(node.body[-1], "", *lines)


def _takes_model(port: Port, init: ast.FunctionDef) -> bool:
    parameters = [port.module.scopes.stored[parameter] for parameter in init.args.args[1:]]
    return any(kind.tag == "module" for one in parameters for kind in port.inference.binding(port.module, one))


def _append(port: Port, function: ast.FunctionDef, statement: str) -> None:
    last = function.body[-1]
    if port.first_line(last) > function.lineno:
        port.insert_below(last, statement)
    else:
        port.replace(last, f"{port.text(last)}; {statement}")


def _depends_on_mode(port: Port, info: ClassInfo) -> bool:
    """For a class with no `__init__` of its own: is there anything for the mode to act on?"""
    ancestors = [known for known in info.lineage[1:] if "__init__" in known.own_methods]
    if ancestors:
        return not port.modes.starts_itself(ancestors[0])
    return bool(info.stock_base and info.stock_base.modal) or any("training" in k.self_attributes for k in info.lineage)


RULES = {ast.Call: start_where_built, ast.ClassDef: start_in_init}
