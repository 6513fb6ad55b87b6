"""What a conversion did, file by file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from porter.findings import Finding, Use


@dataclass
class FileResult:
    """`status` is "ported", "unchanged" or "failed"; a file that failed is copied as it is."""

    path: str
    status: str
    findings: list[Finding] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)


@dataclass
class ConvertResult:
    source: Path
    output: Path
    files: list[FileResult]
    helpers: list[str]

    @property
    def findings(self) -> list[Finding]:
        return [finding for file in self.files for finding in file.findings]

    @property
    def ok(self) -> bool:
        """Nothing needs a person."""
        return not self.findings

    def to_json(self) -> dict[str, Any]:
        return {
            "schema_version": 1,
            "ok": self.ok,
            "source": str(self.source),
            "output": str(self.output),
            "files": [{"path": file.path, "status": file.status} for file in self.files],
            "findings": [finding.to_json() for finding in self.findings],
            "helpers": self.helpers,
        }
