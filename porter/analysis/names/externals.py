"""Every expression of a file that names something of another package, found from the imports outwards."""

import ast

from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Local, Names


def external_names(names: Names, module: Module) -> dict[ast.AST, str]:
    """The full dotted name of each; for `nn.init.zeros_`, of all three expressions."""
    scopes = module.scopes
    imports = [scopes.stored[alias] for node in scopes.imports for alias in node.names if alias.name != "*"]
    starts = [use for one in imports if not isinstance(names.of_binding(module, one), Local) for use in one.uses]
    starts += scopes.unbound if module.star_imports else ()
    found: dict[ast.AST, str] = {}
    for start in starts:
        node: ast.AST = start
        while node not in found:
            target, parent = names.target(module, node), module.parents[node]
            if type(target) is External:
                found[node] = target.name
                for alias in _assigned_to(parent):  # F = torch.nn.functional
                    starts += scopes.stored[alias].uses if alias in scopes.stored else ()
            if type(parent) is not ast.Attribute:
                break
            node = parent
    return found


def _assigned_to(node: ast.AST) -> list[ast.expr]:
    return node.targets if type(node) is ast.Assign else [node.target] if type(node) is ast.NamedExpr else []
