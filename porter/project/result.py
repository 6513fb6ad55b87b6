"""What a conversion did, file by file."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from porter.findings import Finding, Loop, Use


@dataclass
class FileResult:
    """One Python file or notebook. `status` is "ported", "unchanged" or "failed"; `edited` means by hand, in OUT."""

    path: str
    status: str
    findings: list[Finding] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    edited: bool = False
    loops: list[Loop] = field(default_factory=list)

    @property
    def state(self) -> str:
        """What is left to do: "error", "todo", "check" or "done"."""
        levels = {finding.level for finding in self.findings}
        return next((level for level in ("error", "todo", "check") if level in levels), "done")


@dataclass(frozen=True)
class Change:
    """`action` is "created", "updated", "merged", "conflict" or "removed". Only a dry run fills `diff`."""

    path: str
    action: str
    diff: str = ""


@dataclass(frozen=True, order=True)
class LeftOut:
    """A file, or a folder with a final slash, that does not come along."""

    path: str
    reason: str


@dataclass(frozen=True)
class LaunchLine:
    """A `torchrun` line in a script that is copied unchanged, and the `msrun` line to put there."""

    path: str
    line: int
    original: str
    msrun: str
    notes: tuple[str, ...]


@dataclass
class LibraryResult:
    """A library that is ported along. The project can reach `findings`; `unreached` counts the others."""

    name: str
    version: str
    root: Path  # the folder that holds the user's copy, to which `files` are relative
    files: list[str]
    findings: list[Finding]
    unreached: int

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.version, "files": self.files, "unreached": self.unreached}


@dataclass
class ConvertResult:
    """`source` and `output` are as they were given; paths in the lists are relative to the two roots."""

    source: Path
    output: Path
    source_root: Path
    output_root: Path
    files: list[FileResult]
    helpers: list[str] = field(default_factory=list)
    copied: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    other_findings: list[Finding] = field(default_factory=list)  # on files that are not in `files`
    launches: list[LaunchLine] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reused: int = 0  # files whose port an earlier run had made
    written: bool = True
    libraries: list[LibraryResult] = field(default_factory=list)
    target: str = "portable"

    @property
    def findings(self) -> list[Finding]:
        return self.own_findings + [finding for library in self.libraries for finding in library.findings]

    @property
    def own_findings(self) -> list[Finding]:
        return [finding for file in self.files for finding in file.findings] + self.other_findings

    @property
    def loops(self) -> list[Loop]:
        return [loop for file in self.files for loop in file.loops]

    @property
    def ok(self) -> bool:
        """Nothing needs a person."""
        return not self.findings

    @property
    def counts(self) -> Counter[str]:
        """Files by status, and findings by level."""
        return Counter(file.status for file in self.files) + Counter(finding.level for finding in self.findings)

    def output_path(self, path: str) -> Path:
        """Where the port of a source file is."""
        return self.output if self.output != self.output_root else self.output_root / path

    def to_json(self) -> dict[str, Any]:
        return {
            "schema_version": 1,
            "ok": self.ok,
            "source": str(self.source),
            "output": str(self.output),
            "target": self.target,
            "written": self.written,
            "files": [{"path": file.path, "status": file.status, "edited": file.edited} for file in self.files],
            "findings": [finding.to_json() for finding in self.findings],
            "loops": [asdict(loop) for loop in self.loops],
            "helpers": self.helpers,
            "libraries": [library.to_json() for library in self.libraries],
            "copied": self.copied,
            "left_out": [asdict(item) for item in self.left_out],
            "changes": [{key: value for key, value in asdict(item).items() if value} for item in self.changes],
            "launches": [asdict(launch) for launch in self.launches],
            "notes": self.notes,
        }
