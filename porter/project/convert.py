"""Porting a folder or one file. This runs none of the code, and imports neither framework."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from porter.analysis.modules import Project
from porter.analysis.source import Source, SourceError
from porter.errors import PorterError
from porter.files import write_whole
from porter.findings import Finding, Reason
from porter.mapping import load_table
from porter.project.helper_layout import HelperLayout, is_one_package, is_script
from porter.project.result import ConvertResult, FileResult
from porter.rewrite.file import port_file
from porter.rewrite.helper_package import helper_package

PathLike = str | os.PathLike[str]


def convert(
    source: PathLike, output: PathLike, *, mappings: Iterable[PathLike] = (), force: bool = False
) -> ConvertResult:
    """Port the Python files under `source` into `output`."""
    source, output = Path(source), Path(output)
    if not source.exists():
        raise PorterError(f"{source} does not exist.", "Give a folder or a Python file.")
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))
    table = load_table(map(Path, mappings))
    root = source if source.is_dir() else source.parent
    paths = sorted(PurePosixPath(p.relative_to(root)) for p in (source.rglob("*.py") if source.is_dir() else [source]))
    project = Project(paths, lambda path: Source.decode((root / path).read_bytes()), root.resolve().name)
    layout = HelperLayout(is_one_package(project, lambda path: (root / path).read_bytes()))
    files, users, scripts, helpers, adapters = [], [], [], set(), {}
    for path in paths:
        data = (root / path).read_bytes()
        try:
            ported = port_file(project, table, path, layout.import_lines)
        except SourceError as error:
            finding = Finding(str(path), error.line, error.column, Reason.UNREADABLE_FILE.value, str(error))
            files.append(FileResult(str(path), "failed", [finding]))
        else:
            module = project.module(path)
            changed = ported.text != module.source.text
            data = ported.text.encode(module.source.encoding) if changed else data
            files.append(FileResult(str(path), "ported" if changed else "unchanged", ported.findings, ported.uses))
            users += [path] if ported.helpers else []
            scripts += [path] if is_script(module) else []
            helpers |= ported.helpers
            adapters |= ported.adapters
        write_whole(output / path, data)
    if helpers:
        for path, text in layout.files(project, users, scripts, helper_package(table, helpers, adapters)).items():
            write_whole(output / path, text)
    return ConvertResult(source, output, files, sorted(helpers))
