"""A star import from a ported file leaves alone a name such as `ops`, where this file has its own.

The other file may have gained `from mindspore import ops`, which the star would bring along.
"""

import ast

from porter.analysis.names.targets import External, Package
from porter.rewrite.namespaces import FULL_NAMES
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(ast.ImportFrom, stage=Stage.PREPARE)
def keep_own_names(port: Port, statement: ast.ImportFrom) -> None:
    if statement.names[0].name != "*" or port.parents[statement] is not port.module.tree:
        return
    names = [name for name in FULL_NAMES if _is_bound_above(port, name, statement)]
    if not names or not isinstance(port.names.star_origin(port.module, statement), Package):
        return
    for name in names:
        if port.names.from_stars(port.module, name) is None:
            port.insert_above(statement, f"_own_{name} = {name}")
            port.insert_below(statement, f"{name} = _own_{name}  # the star import may bring {FULL_NAMES[name]}")


def _is_bound_above(port: Port, name: str, statement: ast.stmt) -> bool:
    """To something that stays in the port, and is not what generated code means by that name."""
    module = port.module
    for binding in module.scopes.of[module.tree].bindings.get(name, ()):
        binder = module.statement(binding.node)
        if module.parents[binder] is not module.tree or binder.lineno >= statement.lineno:
            continue
        target = port.names.of_binding(module, binding)
        if not isinstance(target, External):
            return True
        if target.name != FULL_NAMES[name] and not port.names.is_library(target.name):
            return True
    return False
