"""What a tree uses of PyTorch, and what becomes of each API."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from porter.explanation.rows import STATUSES, Description
from porter.findings import Finding
from porter.project.result import LeftOut


@dataclass(frozen=True, order=True)
class UsePlace:
    path: str
    cell: int
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.path}:cell {self.cell}:{self.line}" if self.cell else f"{self.path}:{self.line}"


@dataclass
class ApiUse:
    """`findings` are the marks that a port of this tree gets for the API: even a mapped one may have some."""

    description: Description
    places: list[UsePlace]
    findings: list[Finding] = field(default_factory=list)

    @property
    def blocks(self) -> bool:
        return any(finding.level == "todo" for finding in self.findings)

    @property
    def caveats(self) -> list[str]:
        """What the marks say beyond the description."""
        known = [text.rstrip(".") for text in (self.description.advice, self.description.check) if text]
        messages = dict.fromkeys(finding.message for finding in self.findings)
        return [message for message in messages if not any(text in message for text in known)]

    def to_json(self) -> dict[str, Any]:
        return self.description.to_json() | {
            "blocks": self.blocks,
            "count": len(self.places),
            "places": [asdict(place) for place in self.places],
            "findings": [finding.to_json() for finding in self.findings],
        }


@dataclass(frozen=True)
class LibraryUse:
    """A package that needs torch, or the tree's own native kernels."""

    name: str
    advice: str
    files: list[str]
    blocks: bool


@dataclass
class ScanResult:
    """`apis` has the blockers first. `findings` are those that belong to no API, such as an unreadable file."""

    source: Path
    root: Path  # what the paths are relative to
    files: int
    files_with_torch: int
    apis: list[ApiUse]
    libraries: list[LibraryUse]
    findings: list[Finding]
    left_out: list[LeftOut]

    @property
    def blockers(self) -> list[ApiUse]:
        return [api for api in self.apis if api.blocks]

    @property
    def ok(self) -> bool:
        """Porter can port all of it."""
        is_stuck = any(finding.level != "check" for finding in self.findings)
        return not (is_stuck or self.blockers or any(library.blocks for library in self.libraries))

    @property
    def uses(self) -> int:
        return sum(len(api.places) for api in self.apis)

    @property
    def todos(self) -> int:
        findings = (*self.findings, *(finding for api in self.apis for finding in api.findings))
        return sum(finding.level == "todo" for finding in findings)

    @property
    def counts(self) -> dict[str, int]:
        """APIs by status."""
        counts = Counter(api.description.status for api in self.apis)
        return {status: counts[status] for status in STATUSES}

    def to_json(self) -> dict[str, Any]:
        return {
            "schema_version": 1,
            "ok": self.ok,
            "source": str(self.source),
            "files": self.files,
            "counts": self.counts,
            "apis": [api.to_json() for api in self.apis],
            "libraries": [asdict(library) for library in self.libraries],
            "findings": [finding.to_json() for finding in self.findings],
            "left_out": [asdict(item) for item in self.left_out],
        }
