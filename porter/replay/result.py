"""What a replay found."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

# In the order in which a step produces them, so that a cause is named before its effects.
StepCheck = Literal[
    "model", "first weights", "batch", "compiled", "dropout", "loss", "gradient", "setting", "weight", "stopped"
]


@dataclass(frozen=True)
class StepDifference:
    step: int
    kind: StepCheck
    tensor: str | None
    message: str
    error: float | None = None
    tolerance: float | None = None

    @property
    def subject(self) -> str:
        if self.kind in ("stopped", "batch"):
            return self.tensor or "it stops"
        if self.kind == "compiled":
            return "it is not compiled"
        return f"{self.kind} of {self.tensor}" if self.tensor else self.kind


@dataclass(frozen=True)
class Closeness:
    """The tensor of one kind that came nearest to its tolerance in a step, or went furthest beyond it."""

    tensor: str | None
    error: float
    tolerance: float


@dataclass(frozen=True)
class StepResult:
    step: int
    ok: bool
    optimizer: str  # the original's class, or "" for an update by hand
    original_loss: float | None
    ported_loss: float | None
    original_lr: float | None
    ported_lr: float | None
    loss: Closeness | None
    gradient: Closeness | None
    weight: Closeness | None


@dataclass
class ReplayResult:
    original: str
    ported: str
    arguments: list[str]
    steps: list[StepResult] = field(default_factory=list)
    differences: list[StepDifference] = field(default_factory=list)  # the first of each kind, earliest first
    # Errors that only PyTorch's own noise excuses: the largest for each tensor, largest first.
    excused: list[StepDifference] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)  # what the port was given, and what became of dropout
    notes: list[str] = field(default_factory=list)
    noise_runs: int = 0
    lockstep: bool = False  # the port took over the original's weights after each step
    ported_output: str = ""  # its last lines, if the port failed
    compiled: bool = False  # the port's graphs ran

    @property
    def ok(self) -> bool:
        return not self.differences

    @property
    def first_divergence(self) -> StepDifference | None:
        return self.differences[0] if self.differences else None

    @property
    def max_loss_error(self) -> float | None:
        return max((step.loss.error for step in self.steps if step.loss), default=None)

    def to_json(self) -> dict[str, Any]:
        first = self.first_divergence and asdict(self.first_divergence)
        summary = {"schema_version": 1, "ok": self.ok, "first_divergence": first, "max_loss_error": self.max_loss_error}
        return dict(_finite(summary | asdict(self)))


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
