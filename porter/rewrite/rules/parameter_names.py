"""A layer that fills several empty containers ends its `__init__` with `self.update_parameters_name()`.

MindSpore would name the parameters of each `0.weight` and so on, and a graph refuses two parameters of one name.
"""

import ast

from porter.analysis.source.syntax import descendants
from porter.mapping import settings
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def _is_empty_container(port: Port, node: ast.AST) -> bool:
    match node:
        case ast.Assign([ast.Attribute(ast.Name("self"))], ast.Call(callee, [] | [ast.List([])], [])):
            return port.api(callee) in settings("receivers")["containers"]
    return False


@rule(ast.FunctionDef, stage=Stage.WRAP)
def port_constructor(port: Port, function: ast.FunctionDef) -> None:
    if function.name != "__init__" or not port.uses_torch or port.module.scopes.of[function].returns:
        return
    owner = port.inference.classes.around(port.module, function)
    if not (owner and owner.is_module and port.starts_line(function.body[-1])):
        return
    if sum(_is_empty_container(port, node) for node in descendants(function)) > 1:
        port.insert_below(function.body[-1], "self.update_parameters_name()")
