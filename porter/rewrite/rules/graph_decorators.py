"""Decorators that MindSpore's compiler would leave out, or does not take.

It compiles the function inside a `functools.wraps` in place of the wrapper, so a wrapper that changes the arguments or
the result gets `ms_compat.wraps`. A layer's static `forward` becomes a plain method, whose first parameter is `self`.
"""

import ast

from porter.analysis.source.syntax import descendants
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def _is_passed_on(value: ast.expr | None, wrapped: ast.expr, stored: list[str]) -> bool:
    """`wrapped(*args, **kwargs)`, or the like, with arguments that the wrapper has not assigned."""
    if not (isinstance(value, ast.Call) and ast.dump(value.func) == ast.dump(wrapped)):
        return False
    arguments = [*value.args, *(keyword.value for keyword in value.keywords)]
    plain = [argument.value if isinstance(argument, ast.Starred) else argument for argument in arguments]
    return all(isinstance(argument, ast.Name) and argument.id not in stored for argument in plain)


def _only_watches(wrapper: ast.FunctionDef, wrapped: ast.expr) -> bool:
    """As one that logs or takes the time does. A graph is right without it."""
    nodes = list(descendants(wrapper))
    targets = [node for node in nodes if isinstance(node, ast.Name | ast.Subscript) and isinstance(node.ctx, ast.Store)]
    stored = [ast.unparse(node.value if isinstance(node, ast.Subscript) else node) for node in targets]
    values = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        if isinstance(node, ast.Return):
            is_kept = isinstance(node.value, ast.Name) and stored.count(node.value.id) == 1
            result = values.get(ast.unparse(node.value)) if node.value and is_kept else node.value
            if not _is_passed_on(result, wrapped, stored):
                return False
    return True


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == "functools.wraps")
def port_wraps(port: Port, call: ast.Call) -> None:
    wrapper = port.parents[call]
    if not (port.uses_torch and isinstance(wrapper, ast.FunctionDef) and call.args):
        return
    if not port.source.has("__wrapped__") and not _only_watches(wrapper, call.args[0]):
        port.replace(call.func, marked("ms_compat.wraps"))


@rule(ast.FunctionDef, stage=Stage.WRAP)
def port_static_forward(port: Port, function: ast.FunctionDef) -> None:
    if function.name != "forward" or [ast.unparse(one) for one in function.decorator_list] != ["staticmethod"]:
        return
    owner, parameters = port.parents[function], [*function.args.posonlyargs, *function.args.args]
    if not (isinstance(owner, ast.ClassDef) and port.inference.classes.info(port.module, owner).is_module):
        return
    is_called_on_class = port.source.has(f"{owner.name}.forward")
    if is_called_on_class or not parameters or "self" in port.source.segment(function):
        return
    line, starts = function.decorator_list[0].lineno, port.source.line_starts
    if port.source.text[starts[line - 1] : starts[line]].strip() == "@staticmethod":
        port.edits.replace(starts[line - 1], starts[line], "")
        port.edits.insert(port.source.span(parameters[0])[0], "self, ")


@rule(ast.FunctionDef, stage=Stage.WRAP)
def port_receiver(port: Port, function: ast.FunctionDef) -> None:
    """The compiler knows a method by the name `self`."""
    parameters = function.args.args
    if function.name != "forward" or function.decorator_list or not parameters or parameters[0].arg == "self":
        return
    owner = port.parents[function]
    if not (isinstance(owner, ast.ClassDef) and port.inference.classes.info(port.module, owner).is_module):
        return
    names = {node.id for node in descendants(function) if isinstance(node, ast.Name)}
    if names.isdisjoint(("self", parameters[0].arg)) and not parameters[0].annotation:
        port.replace(parameters[0], "self")
