"""Files that stay behind although the project imports them."""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from porter.analysis.source.file import Source, SourceError
from porter.analysis.source.notebook import Notebook
from porter.findings import Finding, Reason
from porter.project.result import LeftOut

_REMEDIES = {
    "ignored": "a .gitignore ignores it; pass --also {path}",
    "excluded": "it is excluded; narrow --exclude, or put a port of it in the output",
    "not included": "it is not included; pass --include {path}",
    "link out of the tree": "it is behind a link out of the tree; convert it too, and link to its port",
    "link to something that is left out": "it is behind a link to something that is left out; pass --also for that",
}


def left_out_imports(root: Path, code: Iterable[str], left_out: Iterable[LeftOut]) -> list[Finding]:
    """One finding for each such file, at its own path."""
    reasons = {item.path.rstrip("/"): item.reason for item in left_out if item.reason in _REMEDIES}
    names = {PurePosixPath(path).name.removesuffix(".py") for path in reasons}
    names = {name for name in names if name.isidentifier()}
    if not names:
        return []
    findings: dict[str, Finding] = {}
    for importer in code:
        for file in _imported_files(root, PurePosixPath(importer), names):
            reason = next((reasons[str(place)] for place in (file, *file.parents) if str(place) in reasons), None)
            if reason:
                message = f"left out, but {importer} imports it: {_REMEDIES[reason].format(path=file)}"
                findings.setdefault(str(file), Finding(str(file), 1, 1, Reason.LEFT_OUT_IMPORT.value, message))
    return sorted(findings.values())


def _imported_files(root: Path, importer: PurePosixPath, names: set[str]) -> Iterator[PurePosixPath]:
    for node in _import_statements(root / importer, names):
        for level, parts in _dotted_names(node):
            start = _start_of_import(root, importer, level, parts[0])
            if start is None:
                continue
            for length in range(1, len(parts) + 1):
                if file := _module_file(root, start.joinpath(*parts[:length])):
                    yield file


def _import_statements(file: Path, names: set[str]) -> list[ast.Import | ast.ImportFrom]:
    """None where no import can hold one of the names, which spares most files the parser."""
    try:
        data = file.read_bytes()
        source = Source(Notebook(data).text) if file.suffix == ".ipynb" else Source.decode(data)
        imports = re.findall(r"(?:from [\w. ]+)?import[ \t]*(?:\([^)]*|(?:\\\r?\n|.)*)", source.text)
        if "__init__" not in names and names.isdisjoint(re.findall(r"\w+", " ".join(imports))):
            return []
        return [node for node in ast.walk(source.parse()) if isinstance(node, ast.Import | ast.ImportFrom)]
    except (OSError, SourceError):
        return []  # porting the file reports it


def _dotted_names(node: ast.Import | ast.ImportFrom) -> list[tuple[int, list[str]]]:
    """Each with the number of dots in front."""
    if isinstance(node, ast.Import):
        return [(0, alias.name.split(".")) for alias in node.names]
    package = node.module.split(".") if node.module else []
    return [(node.level, [*package, alias.name]) for alias in node.names]


def _start_of_import(root: Path, importer: PurePosixPath, level: int, first: str) -> PurePosixPath | None:
    """The folder in which Python finds the import's first name."""
    if level:
        return importer.parents[level - 1] if level <= len(importer.parents) else None
    if first in sys.stdlib_module_names:
        return None
    outside_packages = [folder for folder in importer.parents if not os.path.exists(root / folder / "__init__.py")]
    for folder in [*outside_packages, PurePosixPath("src"), PurePosixPath()]:
        if _module_file(root, folder / first) or os.path.isdir(root / folder / first):
            return folder
    return None


def _module_file(root: Path, place: PurePosixPath) -> PurePosixPath | None:
    candidates = (place / "__init__.py", place.with_name(f"{place.name}.py"))
    return next((file for file in candidates if os.path.isfile(root / file)), None)
