"""What a verification found."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

SCHEMA_VERSION = 1
Check = Literal[
    "output", "shape", "dtype", "nonfinite", "structure", "gradient", "buffer", "random", "dropout",
    "weights", "trainable", "crash", "hang", "mode", "initialization", "pairing", "compiled",
]  # fmt: skip
# inherits: right in itself, but off in the whole model. merged: checked as part of its parent's code.
Status = Literal["ok", "guilty", "inherits", "merged", "unmatched", "not called", "not reached"]
# Forward under ms.jit, backward under ms.jit, and each kind of file.
GraphForm = Literal["jit", "gradients", "mindir", "onnx"]


@dataclass
class GraphOutcome:
    """One compiled form of a port, against the eager port."""

    form: GraphForm
    status: Literal["matches", "differs", "fails", "random"]
    layer: str | None = None  # the port's first layer that does so on its own
    message: str = ""
    source: str | None = None  # the line that the compiler stopped at
    max_error: float | None = None

    @property
    def ok(self) -> bool:
        return self.status in ("matches", "random")


@dataclass(frozen=True)
class LayerFinding:
    layer: str
    check: Check
    message: str
    mode: str | None = None  # eval or train
    error: float | None = None
    tolerance: float | None = None


@dataclass
class Culprit:
    """A guilty layer. Source lines read `file:line: code`."""

    layer: str
    ported_layer: str | None
    type: str
    findings: list[LayerFinding]
    original_source: list[str] = field(default_factory=list)
    ported_source: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


@dataclass
class LayerResult:
    """The figures are those of the layer's own code, on equal inputs."""

    path: str
    type: str
    depth: int
    ported_path: str | None
    ported_type: str | None
    status: Status
    calls: int = 0
    order: int | None = None  # its place among the layers as they return
    max_error: float | None = None  # these three: absolute, on its real input
    mean_error: float | None = None
    cosine: float | None = None
    error: float | None = None  # these four: scaled, from the probe that came closest to its tolerance
    tolerance: float | None = None
    gradient_error: float | None = None
    gradient_tolerance: float | None = None
    accumulated_error: float | None = None  # scaled, in the whole model


@dataclass
class VerifyResult:
    original: str
    ported: str
    inputs: list[str] = field(default_factory=list)
    weights: str = ""
    guilty: list[Culprit] = field(default_factory=list)  # in the order of execution
    warnings: list[LayerFinding] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    unmatched_original: list[str] = field(default_factory=list)
    unmatched_ported: list[str] = field(default_factory=list)
    layers: list[LayerResult] = field(default_factory=list)
    max_error: float | None = None  # of the model's outputs in eval mode
    cosine: float | None = None
    reproducer: str | None = None
    compiled: list[GraphOutcome] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.guilty

    @property
    def first_divergence(self) -> str | None:
        """The path of the first guilty layer in the original; "(model)" for the model's own code."""
        return self.guilty[0].layer if self.guilty else None

    def to_json(self) -> dict[str, Any]:
        head = {"schema_version": SCHEMA_VERSION, "ok": self.ok, "first_divergence": self.first_divergence}
        return head | asdict(self, dict_factory=_finite)

    def __repr__(self) -> str:
        return f"VerifyResult(ok={self.ok}, guilty={[culprit.layer for culprit in self.guilty]})"


def _finite(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in items}


def explain(culprit: Culprit) -> list[str]:
    """A guilty layer as lines of plain text."""
    renamed = f", ported as {culprit.ported_layer}" if culprit.ported_layer not in (None, culprit.layer) else ""
    return [
        f"{culprit.layer} ({culprit.type}{renamed})",
        *(f"  {finding.message}" for finding in culprit.findings),
        *(f"  original  {line}" for line in culprit.original_source),
        *(f"  port      {line}" for line in culprit.ported_source),
        *(f"  advice    {line}" for line in culprit.advice),
    ]
