"""Imports that the code can do without, as in `try: import apex`, of something that a port does not have.

In the port such an import fails, so its name means nothing of PyTorch's, and needs no todo.
"""

import ast

from porter.analysis.names.bindings import Binding
from porter.analysis.names.modules import Module, Project
from porter.analysis.source.syntax import last_name
from porter.mapping import Table, settings
from porter.mapping.members import members_in

_CATCHING_IMPORTS = frozenset({"ImportError", "ModuleNotFoundError", "Exception", "BaseException"})


def missing_import(project: Project, table: Table, module: Module, binding: Binding) -> str | None:
    """The dotted name that an import asks for, if it is optional and not ported."""
    if not _is_optional(module, binding.node):
        return None
    name = binding.target
    root = name.partition(".")[0]
    if not table.is_library(name) or project.top_level(module.path, root, library=True):
        return None
    is_accelerating = root in settings("reflection")["imports"]["accelerating"]
    return name if is_accelerating or not members_in(table).is_ported(name) else None


def _is_optional(module: Module, alias: ast.AST) -> bool:
    statement = module.parents[alias]
    match module.parents[statement]:
        case ast.Try(body, handlers) if statement in body:
            handler = next((one for one in handlers if one.type is None or _names_import_error(one.type)), None)
            return handler is not None and not _gives_up(handler.body[-1])
        case ast.With([ast.withitem(ast.Call(callee, errors))]) if last_name(callee) == "suppress":
            return any(map(_names_import_error, errors))
    return False


def _names_import_error(caught: ast.expr) -> bool:
    errors = caught.elts if isinstance(caught, ast.Tuple) else [caught]
    return not _CATCHING_IMPORTS.isdisjoint(map(last_name, errors))


def _gives_up(statement: ast.stmt) -> bool:
    match statement:
        case ast.Raise() | ast.Assert():
            return True
        case ast.Expr(ast.Call(callee)):
            return last_name(callee) in ("exit", "quit")
    return False
