"""A new Module is in training mode and a new Cell is not, so a model gets `.set_train()` where it is built.

If its own file does not show that place, it gets it at the end of its `__init__`. An `__init__` that already runs a
layer gets it before that. Parts that the code put in eval mode stay there.
"""

import ast

from porter.analysis.names.bindings import Origin
from porter.analysis.names.classes import ClassInfo, receiver_of
from porter.analysis.source.syntax import descendants
from porter.analysis.training.early_runs import has_built_base
from porter.analysis.values import kinds
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def _gets_model_in_eval(port: Port, call: ast.Call) -> bool:
    """`Wrapper(backbone)` must leave a backbone in the mode that it has."""
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    if "eval" in port.module.attributes_by_name:
        existing = [node for node in given if not isinstance(node, ast.Call) or ".eval(" in port.source.segment(node)]
    else:
        existing = [node for node in given if _is_parameter(port, node)]  # another file may have set its mode
    return any(port.kinds(node).shows(kinds.Layer) or _is_declared_module(port, node) for node in existing)


def _is_declared_module(port: Port, node: ast.expr) -> bool:
    """The kinds lose an annotation where a parameter's callers lead round in a circle."""
    bindings = port.module.scopes.reaching.get(node, ()) if isinstance(node, ast.Name) else ()
    annotations = (binding.node.annotation for binding in bindings if isinstance(binding.node, ast.arg))
    return any(annotation and port.api(annotation) == "torch.nn.Module" for annotation in annotations)


def _is_parameter(port: Port, node: ast.expr) -> bool:
    bindings = port.module.scopes.reaching.get(node, ()) if isinstance(node, ast.Name) else ()
    return any(binding.origin is Origin.PARAMETER for binding in bindings)


def _may_name_class(port: Port, callee: ast.expr) -> bool:
    """Of attributes, only those of a package, of `self` and of `cls` are worth the question."""
    if not isinstance(callee, ast.Attribute) or port.names.target(port.module, callee) is not None:
        return True
    return isinstance(callee.value, ast.Name) and callee.value.id in ("self", "cls")


def _has_own_modes(port: Port, call: ast.Call) -> bool:
    parts = [node for node in descendants(call) if isinstance(node, ast.Call | ast.Name)]
    return any(port.modes.has_own_modes(layer.cls) for part in parts for layer in port.kinds(part).of(kinds.OwnLayer))


@rule(ast.Call, stage=Stage.WRAP, when=lambda seen: seen.is_api or not seen.external, after=["in_place_layers"])
def start_where_built(port: Port, call: ast.Call) -> None:
    if not (_may_name_class(port, call.func) and port.modes.needs_start(port.module, call)):
        return
    if _has_own_modes(port, call) or _gets_model_in_eval(port, call):
        port.replace(call, port.helper("start_training", port.text(call)))
    else:
        port.replace(call, f"{port.atom(call)}.set_train()")


def _takes_model(port: Port, init: ast.FunctionDef) -> bool:
    parameters = [port.module.scopes.stored[parameter] for parameter in init.args.args[1:]]
    return any(port.inference.binding(port.module, parameter).shows(kinds.Layer) for parameter in parameters)


def _start_statement(port: Port, info: ClassInfo) -> str:
    init = info.own_methods.get("__init__")
    receiver = receiver_of(port.module, init) if init else None
    name = receiver.arg if receiver else "self"
    if port.modes.has_own_modes(info) or (init and _takes_model(port, init)):
        return port.helper("start_training", name)
    return f"{name}.set_train()"


def _start_at_exits(port: Port, init: ast.FunctionDef, start: str) -> None:
    for exit_point in port.module.scopes.of[init].returns:
        port.replace(exit_point, f"{start}; {port.text(exit_point)}")
    last = init.body[-1]
    if isinstance(last, ast.Return | ast.Raise):
        return
    if port.first_line(last) > init.lineno:
        port.insert_below(last, start)
    else:
        port.replace(last, f"{port.text(last)}; {start}")


def _depends_on_mode(port: Port, info: ClassInfo) -> bool:
    """For a class with no `__init__` of its own: is there anything for the mode to act on?"""
    ancestors = [known for known in info.lineage[1:] if "__init__" in known.own_methods]
    if ancestors:
        return not port.modes.starts_itself(ancestors[0])
    if info.stock_base and info.stock_base.modal:
        return True
    return any("training" in known.self_attributes for known in info.lineage)


def _add_init(port: Port, node: ast.ClassDef, start: str) -> None:
    body_indent = port.source.indent(port.first_line(node.body[0]))
    step = body_indent.removeprefix(port.source.indent(node.lineno))
    lines = ["def __init__(self, *args, **kwargs):", f"{step}super().__init__(*args, **kwargs)", step + start]
    port.insert_below(node.body[-1], "", *lines)


def _start_before_early_runs(port: Port, info: ClassInfo, init: ast.FunctionDef) -> None:
    runs = [
        run for run in port.modes.early_runs.in_function(port.module, init) if has_built_base(port.module, init, run)
    ]
    by_line = {port.first_line(run): run for run in runs if not _is_loose_layer_call(port, run)}
    for line, run in sorted(by_line.items()):
        if line > init.lineno and "super(" not in port.source.line(line):  # it cannot go above the base's `__init__`
            port.insert_above(_outside_elif(port, run), _start_statement(port, info))


def _outside_elif(port: Port, node: ast.AST) -> ast.stmt:
    """No statement can stand just above an `elif`."""
    statement = port.module.statement(node)
    is_elif = port.source.line(statement.lineno).lstrip().startswith("elif")
    return _outside_elif(port, port.parents[statement]) if is_elif else statement


@rule(ast.ClassDef, stage=Stage.WRAP)
def start_in_init(port: Port, node: ast.ClassDef) -> None:
    info = port.inference.classes.info(port.module, node)
    if not info.is_module:
        return
    init = info.own_methods.get("__init__")
    if init:
        _start_before_early_runs(port, info, init)
    if not port.modes.starts_itself(info):
        return
    if init:
        _start_at_exits(port, init, _start_statement(port, info))
    elif _depends_on_mode(port, info) and node.body[0].lineno > node.lineno:
        _add_init(port, node, _start_statement(port, info))


def _is_loose_layer_call(port: Port, node: ast.expr) -> bool:
    """A call of a layer in a variable, which may not be a part of the model yet."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)) or node.func.id == "self":
        return False
    return port.modes.early_runs.is_layer_call(port.module, node)


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: not seen.external)
def start_loose_layer(port: Port, call: ast.Call) -> None:
    if not isinstance(call.func, ast.Name) or (function := port.module.function(call)) is None:
        return
    bindings = port.module.scopes.reaching.get(call.func, ())
    if getattr(function, "name", "") == "forward" or not any(binding.origin is Origin.VALUE for binding in bindings):
        return
    is_built_here = _is_loose_layer_call(port, call) and port.kinds(call.func).surely(kinds.Layer, kinds.Null)
    if is_built_here and port.modes.builds_parts(port.module, function):
        port.replace(call.func, port.helper("start_training", port.text(call.func)))
