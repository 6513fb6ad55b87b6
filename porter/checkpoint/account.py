"""What became of every tensor."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from porter.errors import PorterError

# An entry's status is the first of its actions in this order.
ACTIONS = (
    *("missing", "misshapen", "unused", "ambiguous", "overflowed"),
    *("dropped", "filled", "tied", "transposed", "reshaped", "renamed", "cast", "kept"),
)
ERRORS = frozenset(ACTIONS[:2])
_NEXT_STEPS = {
    "missing": "The model's missing tensors keep their initial values if you load with strict=False.",
    "unused": "If the model should have the unused tensors, --rename them; otherwise --drop them.",
    "ambiguous": "Pass --model, so that each layer's type is known; or name an ambiguous key with --rename.",
    "overflowed": "Choose a --dtype with a wider range, such as bfloat16.",
}


def _change(before: str | None, after: str | None) -> str:
    return f"{before} -> {after}" if before and after and before != after else before or after or ""


@dataclass
class TensorEntry:
    source: str | None
    target: str | None
    actions: list[str]
    source_shape: tuple[int, ...] | None = None
    shape: tuple[int, ...] | None = None
    source_dtype: str | None = None
    dtype: str | None = None
    layer: str = ""
    note: str = ""

    @property
    def status(self) -> str:
        return min(self.actions, key=ACTIONS.index, default="kept")

    @property
    def is_problem(self) -> bool:
        return self.is_error or self.status in _NEXT_STEPS

    @property
    def is_error(self) -> bool:
        return self.status in ERRORS

    @property
    def ordered_actions(self) -> list[str]:
        return sorted(self.actions, key=ACTIONS.index)

    @property
    def shape_text(self) -> str:
        shapes = (self.source_shape, self.shape)
        return _change(*(None if shape is None else "x".join(map(str, shape)) or "scalar" for shape in shapes))

    @property
    def dtype_text(self) -> str:
        return _change(self.source_dtype, self.dtype)


@dataclass
class CheckpointResult:
    """The account of a conversion. `warnings` need a person; `notes` do not."""

    source: str
    target: str
    source_format: str
    target_format: str
    to: str
    key: str | None = None
    tensors: list[TensorEntry] = field(default_factory=list)
    carried: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    tensor_bytes: int = 0

    @property
    def problems(self) -> list[TensorEntry]:
        return [entry for entry in self.tensors if entry.is_problem]

    @property
    def ok(self) -> bool:
        return not self.problems and not self.warnings

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(entry.status for entry in self.tensors)
        return {action: counted[action] for action in reversed(ACTIONS) if counted[action]}

    @property
    def next_steps(self) -> list[str]:
        skipped = () if self.written else ERRORS  # the error that stopped the conversion has its own remedy
        return [step for status, step in _NEXT_STEPS.items() if status in self.counts and status not in skipped]

    def to_json(self) -> dict[str, Any]:
        document = {"schema_version": 1, "ok": self.ok, "counts": self.counts, **asdict(self)}
        for entry, fields in zip(self.tensors, document["tensors"], strict=True):
            fields["status"] = entry.status
            for name in ("source_shape", "shape"):
                fields[name] = None if fields[name] is None else list(fields[name])
        return document


class CheckpointMismatch(PorterError):
    """The weights do not fit the model. `result` has the whole account."""

    result: CheckpointResult
