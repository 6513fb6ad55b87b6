"""What the runs of a script and its port have shown."""

from dataclasses import asdict, dataclass, field
from typing import Any

from porter.checkpoint import CheckpointResult
from porter.findings import Finding
from porter.proving.checking import ModelProof
from porter.proving.reach import RunReach
from porter.replay import ReplayResult


@dataclass(frozen=True)
class DifferingLine:
    """`path`, `line` and `code` are the port's."""

    path: str
    line: int
    code: str
    message: str
    step: int
    original: str = ""  # as `file:line: code`

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass
class RunResult:
    command: str
    trains: bool  # otherwise the replay is one step, with no loss
    replay: ReplayResult
    models: list[ModelProof]
    checkpoints: list[CheckpointResult]
    reach: RunReach
    first_line: DifferingLine | None = None
    stray_value: DifferingLine | None = None  # one that differs although the training agrees
    problems: list[str] = field(default_factory=list)

    @property
    def errors(self) -> list[Finding]:
        """Of the files that ran."""
        return [finding for finding in self.reach.reached if finding.level == "error"]

    @property
    def ok(self) -> bool:
        """The port did all that this run did, and did it alike."""
        if self.first_line or self.errors or self.problems or not self.replay.ok:
            return False
        return all(model.ok for model in self.models) and all(account.ok for account in self.checkpoints)

    def to_json(self) -> dict[str, Any]:
        return {
            "command": self.command,
            "ok": self.ok,
            "trains": self.trains,
            "first_line": self.first_line and asdict(self.first_line),
            "stray_value": self.stray_value and asdict(self.stray_value),
            "problems": self.problems,
            "models": list(map(_model_json, self.models)),
            "checkpoints": [account.to_json() for account in self.checkpoints],
            "replay": self.replay.to_json(),
            "reached_findings": [finding.to_json() for finding in self.reach.reached],
            "unreached_findings": [finding.to_json() for finding in self.reach.unreached],
            "ported_lines": self.reach.ported,
            "unreached_lines": {file.path: list(file.unreached) for file in self.reach.files if file.unreached},
        }


def _model_json(model: ModelProof) -> dict[str, Any]:
    verification = model.verification and model.verification.to_json()
    return {"name": model.title, "ok": model.ok, "problem": model.problem or None, "verification": verification}
