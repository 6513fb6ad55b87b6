"""Which of the project's files an import statement runs by itself."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Names
from porter.analysis.source.syntax import last_name
from porter.mapping.import_statements import imports_of

Import = ast.Import | ast.ImportFrom


def files_run_by(names: Names, module: Module, statements: Iterable[Import]) -> Iterator[PurePosixPath]:
    for statement in statements:
        if _is_for_type_checkers(module, statement):
            continue
        dotted = [one.target if one.member else one.module for one in imports_of(statement)]
        for place in dict.fromkeys(_deepest_place(names, module, name) for name in dotted):
            if place:
                yield from names.project.files_down_to(place)


def _is_for_type_checkers(module: Module, statement: ast.stmt) -> bool:
    for inner in (statement, *module.ancestors(statement)):
        outer = module.parents.get(inner)
        if isinstance(outer, ast.If) and last_name(outer.test) == "TYPE_CHECKING" and inner in outer.body:
            return True
    return False


def _deepest_place(names: Names, module: Module, dotted: str) -> PurePosixPath | None:
    """The last part of a dotted name that is a module of the project."""
    rest = dotted.lstrip(".")
    parts, level = rest.split("."), len(dotted) - len(rest)
    if level:
        place = names.project.above(module.path, level)
    else:
        first = parts.pop(0)
        place = names.project.top_level(module.path, first, library=names.is_library(first))
    while place and parts and (inner := names.project.child(place, parts.pop(0))):
        place = inner
    return place
