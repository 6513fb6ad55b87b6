"""Which marks a run came to, and which ported lines it never did."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

from porter.findings import Finding
from porter.project.diffs import readable_lines
from porter.project.result import ConvertResult
from porter.proving.statements import Statement, read_statements
from porter.proving.tracing import Reached


@dataclass(frozen=True)
class FileReach:
    """The statements that differ from the original's, by their first lines in the port."""

    path: str
    is_imported: bool
    ported: int
    unreached: dict[int, str]  # with their text


@dataclass
class RunReach:
    reached: list[Finding] = field(default_factory=list)
    unreached: list[Finding] = field(default_factory=list)
    files: list[FileReach] = field(default_factory=list)  # those that the port imported come first

    @property
    def ported(self) -> int:
        return sum(file.ported for file in self.files)

    @property
    def proved(self) -> int:
        return self.ported - sum(len(file.unreached) for file in self.files)


def measure_reach(code: ConvertResult, ported_paths: Mapping[str, str], original: Reached, port: Reached) -> RunReach:
    """A mark counts by the original's run, since the port ends at its first todo."""
    reach = RunReach()
    for finding in code.own_findings:
        is_reached = _is_reached(finding, code.source_root, original.get(finding.path, set()))
        (reach.reached if is_reached else reach.unreached).append(finding)
    for library in code.libraries:
        for finding in library.findings:
            # The original's own copy is not traced.
            is_reached = _is_marked_line_reached(finding, code.output_root, port.get(finding.path, set()))
            (reach.reached if is_reached else reach.unreached).append(finding)
    for file in code.files:
        if (file.status == "ported" or file.edited) and not file.path.endswith((".ipynb", ".pyi")):
            path = ported_paths[file.path]
            reach.files.append(_file_reach(code.source_root / file.path, code.output_root, path, port.get(path, set())))
    reach.files.sort(key=lambda file: (not file.is_imported, file.path))
    return reach


def _has_run(statement: Statement, lines: set[int]) -> bool:
    return not lines.isdisjoint(statement.lines)


def _is_reached(finding: Finding, source: Path, lines: set[int]) -> bool:
    if not lines or finding.level == "error":  # which is about a whole file
        return bool(lines)
    statement = read_statements(source / finding.path).get(finding.line)
    return statement is None or _has_run(statement, lines)


def _is_marked_line_reached(finding: Finding, port: Path, lines: set[int]) -> bool:
    if not lines or finding.level == "error":
        return bool(lines)
    file, mark = port / finding.path, f"# porter: {finding.level} {finding.code} {finding.message}"
    statements = read_statements(file)
    for number, text in enumerate(_lines_of(file), 1):
        following = (statement for line, statement in statements.items() if statement.line > number)
        if mark in text and (statement := next(following, None)) and _has_run(statement, lines):
            return True
    return False


def _lines_of(file: Path) -> list[str]:
    return readable_lines(file.name, file.read_bytes()) if file.is_file() else []


def _file_reach(original: Path, port: Path, path: str, lines: set[int]) -> FileReach:
    texts = _lines_of(port / path)
    statements = read_statements(port / path)
    ported = {statements[line] for line in _changed_lines(_lines_of(original), texts) if line in statements}
    idle = sorted(statement.line for statement in ported if not _has_run(statement, lines))
    return FileReach(path, bool(lines), len(ported), {line: texts[line - 1].strip() for line in idle})


def _changed_lines(before: list[str], after: list[str]) -> Iterator[int]:
    for action, _, _, start, end in SequenceMatcher(None, before, after).get_opcodes():
        if action != "equal":
            yield from (index + 1 for index in range(start, end) if not after[index].lstrip().startswith("#"))
