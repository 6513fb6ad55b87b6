"""Porting one file of a tree, so that whatever goes wrong with it stays its own."""

import ast
import traceback
from pathlib import Path, PurePosixPath

from porter.analysis.source.file import Source, SourceError
from porter.findings import Finding, Reason
from porter.mapping import Table
from porter.project.helper_layout import is_script
from porter.project.notebooks import port_notebook
from porter.project.sources import EVERY_FILE, Sources
from porter.project.state import FilePort
from porter.project.tuning import collect_between_files
from porter.rewrite.file import port_file

_MAX_LISTED = 300  # dependencies of one port; with more, the state would grow with the square of the tree

# The port's bytes are None where they are the source's.
Outcome = tuple[FilePort, bytes | None]


def failure(path: str, reason: Reason, message: str, line: int = 1, column: int = 1) -> Outcome:
    return FilePort("failed", [Finding(path, line, column, reason.value, f"not ported: {message}")]), None


class FilePorter:
    def __init__(self, sources: Sources, table: Table) -> None:
        self.sources = sources
        self.table = table
        self.project = sources.project()
        self._imported: set[PurePosixPath] = set()

    def __call__(self, path: str) -> Outcome:
        self.project.release()
        collect_between_files()
        try:
            return self._port(path)
        except SourceError as error:
            return failure(path, Reason.UNREADABLE_FILE, str(error), error.line, error.column)
        except Exception as error:
            line, cause = _describe(error)
            return failure(path, Reason.INTERNAL_ERROR, f"{cause}; `# porter: skip` gets past one statement", line)

    def close(self) -> None:
        self.project.evict_all()
        self.project.release()

    def _port(self, path: str) -> Outcome:
        if path.endswith(".ipynb"):
            return port_notebook(path, self.sources.checked_data(path), self.sources.scripts, self._port_module)
        source = self.project.module(PurePosixPath(path)).source
        port, text = self._port_module(path)
        return port, _encoded(text, source) if text != source.text else None

    def _port_module(self, path: str) -> tuple[FilePort, str]:
        module = self.project.module(PurePosixPath(path))
        ported = port_file(self.project, self.table, module.path, self.sources.layout.import_lines)
        self._imported.update(ported.parsed)
        if module.path not in self._imported:  # most files serve no other, and a small heap is a fast one
            self.project.evict(module.path)
        changed = ported.text != module.source.text
        port = FilePort(
            "ported" if changed else "unchanged",
            ported.findings,
            ported.uses,
            sorted(ported.helpers),
            dict(sorted(ported.adapters.items())),
            list(map(str, ported.consulted)) if len(ported.consulted) <= _MAX_LISTED else [EVERY_FILE],
            is_script(module),
            ported.kept_libraries,
            ported.loops,
        )
        return port, ported.text


def _encoded(text: str, source: Source) -> bytes:
    """A mark may have a character that the file's encoding lacks."""
    return text.encode(source.encoding, errors="backslashreplace")


def _describe(error: Exception) -> tuple[int, str]:
    """The line of the user's file that a rule was working on, and what went wrong where in porter."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    nodes = [frame.f_locals.get("node") for frame in frames if frame.f_code.co_name == "_walk"]
    line = next((node.lineno for node in nodes if isinstance(node, ast.expr | ast.stmt)), 1)
    if isinstance(error, SyntaxError):
        return line, f"porter wrote code that does not parse ({error.msg}: {(error.text or '').strip()[:120]})"
    place = f"{Path(frames[-1].f_code.co_filename).name}:{frames[-1].f_lineno}"
    return line, f"porter failed with {type(error).__name__} in {place} ({' '.join(str(error).split())[:200]})"
