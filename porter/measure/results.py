"""What a benchmark found."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Latency:
    min_ms: float
    median_ms: float
    mean_ms: float
    max_ms: float
    loops: int

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Latency":
        return cls(min(samples), statistics.median(samples), statistics.fmean(samples), max(samples), len(samples))


@dataclass(frozen=True)
class StepTimes:
    """Medians of a training step. `first_ms` has the compiling; `why_eager` says why there was none."""

    mode: str
    forward_ms: float
    backward_ms: float
    update_ms: float
    step_ms: float
    first_ms: float
    why_eager: str = ""


@dataclass
class LayerCost:
    """`totals` is summed over all loops, and leaves out the layer's children."""

    name: str
    type: str
    calls: int = 0
    totals: dict[str, float] = field(default_factory=dict)

    def add(self, names: Sequence[str], amounts: Sequence[float], calls: int = 0) -> None:
        self.calls += calls
        for name, amount in zip(names, amounts, strict=True):
            self.totals[name] = self.totals.get(name, 0) + amount


@dataclass
class LayerProfile:
    units: tuple[str, ...]
    loops: int
    layers: list[LayerCost]

    def by_type(self) -> list[LayerCost]:
        types: dict[str, LayerCost] = {}
        for layer in self.layers:
            row = types.setdefault(layer.type, LayerCost(layer.type, layer.type))
            row.add(list(layer.totals), list(layer.totals.values()), layer.calls)
        return sorted(types.values(), key=lambda row: -row.totals[self.units[0]])

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "types": [asdict(row) for row in self.by_type()]}


@dataclass(frozen=True)
class OutputAccuracy:
    """The figures are None if the output holds NaN or Inf."""

    name: str
    mean_bias_percent: float | None
    counted: int
    elements: int
    max_error: float | None
    cosine: float | None


@dataclass(frozen=True)
class Accuracy:
    outputs: list[OutputAccuracy]
    threshold: float
    min_cosine: float | None

    @property
    def mean_bias_percent(self) -> float | None:
        biases = [output.mean_bias_percent for output in self.outputs if output.mean_bias_percent is not None]
        return statistics.fmean(biases) if len(biases) == len(self.outputs) else None

    @property
    def ok(self) -> bool:
        if self.mean_bias_percent is None or self.mean_bias_percent > self.threshold:
            return False
        return self.min_cosine is None or statistics.fmean(o.cosine or 0 for o in self.outputs) >= self.min_cosine


@dataclass
class BenchResult:
    """One model's figures. `other` is the second model's; `skipped` is what was asked for and could not be done."""

    model: str
    format: str
    settings: dict[str, Any] = field(default_factory=dict)
    latency: Latency | None = None
    accuracy: Accuracy | None = None
    profile: LayerProfile | None = None
    counters: LayerProfile | None = None
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    other: "BenchResult | None" = None
    steps: list[StepTimes] = field(default_factory=list)  # eager, then compiled for a Cell
    step_profile: LayerProfile | None = None

    @property
    def mean_bias_percent(self) -> float | None:
        return self.accuracy.mean_bias_percent if self.accuracy else None

    @property
    def ratio(self) -> float | None:
        """The second model's median time over the first's."""
        if self.latency and self.other and self.other.latency:
            return self.other.latency.median_ms / self.latency.median_ms
        return None

    @property
    def ok(self) -> bool:
        return not self.skipped and all(part.ok for part in (self.accuracy, self.other) if part)

    def to_json(self) -> dict[str, Any]:
        return {
            "schema_version": 1,
            "ok": self.ok,
            "model": self.model,
            "format": self.format,
            "settings": self.settings,
            "latency": asdict(self.latency) if self.latency else None,
            "mean_bias_percent": self.mean_bias_percent,
            "accuracy": {**asdict(self.accuracy), "ok": self.accuracy.ok} if self.accuracy else None,
            "profile": self.profile.to_json() if self.profile else None,
            "counters": self.counters.to_json() if self.counters else None,
            "steps": [asdict(step) for step in self.steps],
            "step_profile": self.step_profile.to_json() if self.step_profile else None,
            "files": self.files,
            "notes": self.notes,
            "skipped": self.skipped,
            "other": self.other.to_json() if self.other else None,
            "ratio": self.ratio,
        }
