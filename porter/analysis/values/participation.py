"""Whether tensors and layers can reach a file that does not import torch itself."""

import ast

from porter.analysis.names.mentions import MAX_FILES, USES_TORCH
from porter.analysis.names.modules import Module
from porter.analysis.names.neighbourhood import import_key
from porter.analysis.names.targets import Names
from porter.analysis.values.import_graph import imported_paths
from porter.analysis.values.solver import Solver


def meets_torch(solver: Solver, module: Module) -> bool:
    names = solver.names
    if not (module.scopes.calls or module.scopes.attributes or _defines_functions(module)):
        return False  # such as most `__init__` files
    if not names.any_file_mentions(USES_TORCH):
        return False
    if _defines_functions(module) and _may_be_called_with_torch(names, module):
        return True
    imported = imported_paths(names, module, module.scopes.imports)
    return any(names.project.mentions.has(path, USES_TORCH) for path in imported)


def _defines_functions(module: Module) -> bool:
    return any(isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) for node in module.scopes.of)


def _may_be_called_with_torch(names: Names, module: Module) -> bool:
    """Does a file with torch import it, directly or not? A library that nothing imports may be loaded by name."""
    reached = [module.path]
    for path in reached:
        key = import_key(names, path)
        if names.any_file_mentions(key, USES_TORCH):
            return True
        importers = names.files_that_mention(key)
        if len(importers) > MAX_FILES:
            return True
        reached += [importer for importer in importers if importer not in reached]
    return len(reached) == 1 and not _is_script(module)


def _is_script(module: Module) -> bool:
    for statement in module.tree.body:
        match statement:
            case ast.For() | ast.While() | ast.With() | ast.Expr(ast.Call()):
                return True
            case ast.If(ast.Compare(ast.Name("__name__"))):
                return True
    return False
