"""Whether imports make a file start the tape earlier than its own code would. The tape must precede a forward pass."""

import ast

from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Names
from porter.analysis.training.history import Level
from porter.analysis.training.steps import Steps
from porter.analysis.values import kinds
from porter.analysis.values.import_graph import has_global_tensor, import_facts, imported_paths

# A package's root imports hundreds of files, and reading one takes some 20 ms. Starting the tape early costs nothing.
_MAX_FILES_READ = 100


def may_compute_on_import(steps: Steps, statement: ast.Import | ast.ImportFrom) -> bool:
    """May one of the project's files that this imports run a forward pass at once?"""
    names = steps.names
    paths = imported_paths(names, steps.module, [statement])
    if len(paths) > _MAX_FILES_READ:
        return True
    files = (names.load(path) for path in paths if has_global_tensor(names, path))
    return any(_keeps_a_result(steps, file) for file in files if file)


def _keeps_a_result(steps: Steps, file: Module) -> bool:
    for bindings in file.scopes.top.bindings.values():
        for binding in bindings:
            is_tensor = steps.program.inference.binding(file, binding).shows(kinds.Tensor)
            if is_tensor and isinstance(binding.node, ast.expr):
                if steps.history.of(file, binding.node) is Level.HISTORY:
                    return True
    return False


def imports_backward_pass_late(names: Names, module: Module) -> bool:
    """A file that is imported after a forward pass would start the tape too late for it."""
    first_work = next(filter(_does_work, module.tree.body), None)
    late = [
        statement
        for statement in module.scopes.imports
        if module.function(statement) or (first_work and statement.lineno > first_work.lineno)
    ]
    return any(import_facts(names, path).differentiates for path in imported_paths(names, module, late))


def _does_work(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return False
    return any(isinstance(node, ast.Call) for node in ast.walk(statement))
