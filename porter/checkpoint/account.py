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
PROBLEMS = frozenset(ACTIONS[:5])


@dataclass
class Entry:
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
        return self.status in PROBLEMS


@dataclass
class CheckpointResult:
    """The account of a conversion. `warnings` need a person; `notes` do not."""

    source: str
    target: str
    source_format: str
    target_format: str
    to: str
    key: str | None = None
    tensors: list[Entry] = field(default_factory=list)
    carried: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    tensor_bytes: int = 0

    @property
    def problems(self) -> list[Entry]:
        return [entry for entry in self.tensors if entry.is_problem]

    @property
    def ok(self) -> bool:
        return not self.problems and not self.warnings

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(entry.status for entry in self.tensors)
        return {action: counted[action] for action in reversed(ACTIONS) if counted[action]}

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
