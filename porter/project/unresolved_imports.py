"""Relative imports that lead nowhere in the output, so that their file cannot be imported."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from porter.analysis.source.file import Source, SourceError
from porter.findings import Finding, Reason
from porter.mapping.import_statements import imported_module

# A glance at the text, which spares nearly every file the parser. An indented import may be optional, or never reached.
_RELATIVE_IMPORT = re.compile(rb"(?m)^from *(\.[\w. ]*?) *\bimport\b")


def unresolved_imports(root: Path, code: Iterable[str], *, is_one_file: bool) -> list[Finding]:
    """One finding a file. A file that is there but left out has a finding of its own."""
    findings = []
    for path in code:
        for node in _unresolved_in(root, PurePosixPath(path), is_one_file):
            name = imported_module(node)
            message = f"`from {name} import` leads to no file of the port; convert the folder that holds the package"
            findings.append(Finding(path, node.lineno, 1, Reason.UNRESOLVED_IMPORT.value, message))
            break
    return findings


def _unresolved_in(root: Path, importer: PurePosixPath, is_one_file: bool) -> Iterator[ast.ImportFrom]:
    def is_missing(level: int, module: str) -> bool:
        return is_one_file or not _resolves(root, importer, level, module)

    if importer.suffix != ".py":
        return
    try:
        data = (root / importer).read_bytes()
        spellings = [found.decode().replace(" ", "") for found in _RELATIVE_IMPORT.findall(data)]
        if not any(is_missing(len(text) - len(text.lstrip(".")), text.lstrip(".")) for text in spellings):
            return
        tree = Source.decode(data).parse()
    except (OSError, SourceError):
        return  # porting the file reports it
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.level and is_missing(node.level, node.module or ""):
            yield node


def _resolves(root: Path, importer: PurePosixPath, level: int, module: str) -> bool:
    if level > len(importer.parents):
        return False
    place = root.joinpath(importer.parents[level - 1], *module.split("."))
    if place.is_dir() or place.with_name(f"{place.name}.py").is_file():
        return True
    return any(place.parent.glob(f"{place.name}.*"))  # a compiled module, or the source of one
