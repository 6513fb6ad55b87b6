"""One file of helpers, cut into its imports and definitions."""

import ast
from importlib.util import decode_source
from pathlib import Path
from symtable import Function, SymbolTable, symtable
from typing import NamedTuple

from porter.errors import PorterError
from porter.mapping.import_statements import Import, imports_of
from porter.mapping.parsed_files import Document

_NEVER_IN_A_PORT = ("torch", "porter")
_ALLOWED = "A file of helpers holds only imports, functions, classes and `NAME = value`; see docs/packs.md."


class HelperDefinition(NamedTuple):
    text: str  # with the comments above it
    mentions: list[str]
    is_constant: bool


class HelperImportLine(NamedTuple):
    origin: str | None  # the module that it comes from; None for a plain `import`
    name: str
    written: str  # with its `as`


def outline(path: Path) -> Document:
    """Plain JSON values, so that it can be cached."""
    source, tree = _parse(path)
    lines = source.split("\n")
    summary = ast.get_docstring(tree)
    imports: dict[str, HelperImportLine] = {}
    definitions: dict[str, HelperDefinition] = {}
    previous_end = 0
    for node in tree.body:
        is_summary = summary is not None and node is tree.body[0]
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports |= _imports(path, node)
        elif not is_summary:
            name = _defined_name(path, node)
            if name in definitions:
                raise PorterError(f"{path}:{node.lineno}: {name} is defined twice.", "Keep one definition.")
            text = "\n".join(lines[previous_end : node.end_lineno]).strip("\n")
            mentions = _outer_names(symtable(ast.unparse(node), path.name, "exec"))
            is_constant = isinstance(node, ast.Assign | ast.AnnAssign)
            definitions[name] = HelperDefinition(text, sorted(mentions), is_constant)
        previous_end = node.end_lineno or 0
    return {"summary": summary, "imports": imports, "definitions": definitions}


def _outer_names(scope: SymbolTable) -> set[str]:
    """A local variable that is named like a helper does not bring that helper into a port."""
    symbols = [symbol for symbol in scope.get_symbols() if symbol.is_global() or not isinstance(scope, Function)]
    names = {symbol.get_name() for symbol in symbols if symbol.is_referenced() or symbol.is_declared_global()}
    return names.union(*map(_outer_names, scope.get_children()))


def _parse(path: Path) -> tuple[str, ast.Module]:
    try:
        source = decode_source(path.read_bytes())
        return source, ast.parse(source, path.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise PorterError(f"Cannot read the helpers in {path}: {error}.", "Correct the file.") from error


def _imports(path: Path, node: ast.Import | ast.ImportFrom) -> dict[str, HelperImportLine]:
    found = {}
    for alias, imported in zip(node.names, imports_of(node), strict=True):
        _check_import(f"{path}:{node.lineno}", imported)
        origin = imported.module if imported.member else None
        found[imported.bound] = HelperImportLine(origin, alias.name, ast.unparse(alias))
    return found


def _check_import(place: str, imported: Import) -> None:
    package = imported.module.partition(".")[0]
    if package in _NEVER_IN_A_PORT:
        raise PorterError(f"{place}: a helper imports {package}.", "Write helpers in MindSpore.")
    is_whole_helper_file = imported.module == "." or (package == "ms_compat" and not imported.member)
    if imported.bound == "*" or is_whole_helper_file:
        cause = f"{place}: this import does not say which helpers it needs."
        raise PorterError(cause, "Write `from .file import name` or `from ms_compat import name`.")


def _defined_name(path: Path, node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    raise PorterError(f"{path}:{node.lineno}: this statement would not reach a port.", _ALLOWED)
