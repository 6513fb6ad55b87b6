"""Porting one file of a tree, so that whatever goes wrong with it stays its own."""

import traceback
from pathlib import Path, PurePosixPath

from porter.analysis.source.file import SourceError
from porter.findings import Finding, Reason
from porter.mapping import Table
from porter.project.helper_layout import is_script
from porter.project.notebooks import port_notebook
from porter.project.sources import EVERY_FILE, Sources, answers_digest
from porter.project.state import FilePort
from porter.project.tuning import collect_between_files
from porter.rewrite.file import RuleError, port_file

_MAX_LISTED = 300  # dependencies of one port; with more, the state would grow with the square of the tree
_MAX_QUOTED = 160  # characters of an error or of a line, so that a finding stays one readable line

# The port's bytes are None where they are the source's.
Outcome = tuple[FilePort, bytes | None]


def failure(path: str, reason: Reason, message: str, line: int = 1, column: int = 1) -> Outcome:
    return FilePort("failed", [Finding(path, line, column, reason.value, f"not ported: {message}")]), None


class FilePorter:
    def __init__(self, sources: Sources, table: Table) -> None:
        self.sources = sources
        self.table = table
        self.project = sources.project()
        self._needed_by_others: set[PurePosixPath] = set()

    def __call__(self, path: str) -> Outcome:
        self.project.trees.release()
        collect_between_files()
        try:
            port, data = self._port(path)
        except SourceError as error:
            return failure(path, Reason.UNREADABLE_FILE, str(error), error.line, error.column)
        except RuleError as error:
            return _internal_error(path, error.__cause__ or error, error.line)
        except Exception as error:
            return _internal_error(path, error, line=1)
        port.answers = answers_digest(self.project.mentions, port.searched)
        return port, data

    def parsed_paths(self) -> list[str]:
        """The files whose trees are at hand."""
        return [str(path) for path in self.project.trees.paths()]

    def close(self) -> None:
        self.project.trees.evict_all()
        self.project.trees.release()

    def _port(self, path: str) -> Outcome:
        if path.endswith(".ipynb"):
            return port_notebook(path, self.sources.checked_data(path), self.sources.scripts, self._port_module)
        source = self.project.module(PurePosixPath(path)).source
        port, text = self._port_module(path)
        if text == source.text:
            return port, None
        # A mark may have a character that the file's encoding lacks.
        return port, text.encode(source.encoding, errors="backslashreplace")

    def _port_module(self, path: str) -> tuple[FilePort, str]:
        module = self.project.module(PurePosixPath(path))
        ported = port_file(self.project, self.table, module.path, self.sources.layout.import_lines)
        self._needed_by_others.update(ported.parsed)
        if module.path not in self._needed_by_others:  # most files serve no other, and a small heap is a fast one
            self.project.trees.evict(module.path)
        consulted = [str(other) for other in ported.consulted]
        port = FilePort(
            status="unchanged" if ported.text == module.source.text else "ported",
            findings=ported.findings,
            uses=ported.uses,
            helpers=sorted(ported.helpers),
            adapters=dict(sorted(ported.adapters.items())),
            consulted=consulted if len(consulted) <= _MAX_LISTED else [EVERY_FILE],
            is_script=is_script(module),
            kept_libraries=ported.kept_libraries,
            loops=ported.loops,
            searched=ported.searched,
        )
        return port, ported.text


def _internal_error(path: str, error: BaseException, line: int) -> Outcome:
    message = f"{_describe(error)}; `# porter: skip` gets past one statement"
    return failure(path, Reason.INTERNAL_ERROR, message, line)


def _describe(error: BaseException) -> str:
    """What went wrong, and where in porter, for a bug report."""
    if isinstance(error, SyntaxError):
        code = (error.text or "").strip()[:_MAX_QUOTED]
        return f"porter wrote code that does not parse ({error.msg}: {code})"
    raised_at = traceback.extract_tb(error.__traceback__, limit=-1)[0]
    detail = " ".join(str(error).split())[:_MAX_QUOTED]
    return f"porter failed with {type(error).__name__} in {Path(raised_at.filename).name}:{raised_at.lineno} ({detail})"
