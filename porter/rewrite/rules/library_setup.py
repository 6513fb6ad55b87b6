"""A library that stays the stock package, such as einops, gets its MindSpore back end right after it is imported."""

import ast

from porter.analysis.names.targets import External
from porter.mapping import settings
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(ast.Import, ast.ImportFrom, stage=Stage.PREPARE)
def set_up_library(port: Port, statement: ast.Import | ast.ImportFrom) -> None:
    for package in _stock_packages(port, statement):
        helper = settings("libraries")["setup"][package]
        if port.parents[statement] is port.module.tree:
            _set_up_after_imports(port, statement, package, helper)
        else:
            port.replace(statement, f"{port.text(statement)}; {port.helper(helper)}")


def _stock_packages(port: Port, statement: ast.stmt) -> set[str]:
    modules = []
    if isinstance(statement, ast.Import):
        modules = [alias.name for alias in statement.names]
    elif isinstance(statement, ast.ImportFrom) and not statement.level:
        modules = [statement.module or ""]
    packages = {name.partition(".")[0] for name in modules if not port.names.is_library(name)}
    packages &= settings("libraries")["setup"].keys()
    return {name for name in packages if isinstance(port.names.imported(port.module, name), External)}


def _set_up_after_imports(port: Port, statement: ast.stmt, package: str, helper: str) -> None:
    """Once, below the run of imports that holds the first of the package."""
    body = port.module.tree.body
    place = body.index(statement)
    if any(package in _stock_packages(port, earlier) for earlier in body[:place]):
        return
    while place + 1 < len(body) and isinstance(body[place + 1], ast.Import | ast.ImportFrom):
        place += 1
    port.insert_below(body[place], "", port.helper(helper))
