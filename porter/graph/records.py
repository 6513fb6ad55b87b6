"""What the graph functions return, and the edits that they hand to each format."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

Dimensions = tuple[int | str | None, ...]


@dataclass(frozen=True)
class TensorView:
    """`dtype` and `shape` are None where unknown; so is a dimension that has neither a size nor a name."""

    name: str
    dtype: str | None = None
    shape: Dimensions | None = None


@dataclass(frozen=True)
class NodeView:
    name: str
    op: str
    inputs: list[TensorView]
    outputs: list[TensorView]
    attributes: dict[str, Any]
    subgraph: str = ""


@dataclass(frozen=True)
class GraphView:
    format: str
    inputs: list[TensorView]
    outputs: list[TensorView]
    nodes: list[NodeView]
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {"schema_version": 1, **asdict(self)}


@dataclass
class GraphEdit:
    """What an edit did: the files written, the outputs of the new graph, and what was pruned or left unchecked."""

    files: list[str] = field(default_factory=list)
    outputs: list[TensorView] = field(default_factory=list)
    pruned: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {"schema_version": 1, **asdict(self)}


@dataclass(frozen=True)
class Replacement:
    node: str
    op: str | None
    name: str | None
    attributes: Mapping[str, Any]
    unset: Sequence[str]
    inputs: Sequence[str]


@dataclass(frozen=True)
class Insertion:
    op: str | None
    name: str | None
    attributes: Mapping[str, Any]
    inputs: Sequence[str]
    after: str | None
    constant: Any
    dtype: str | None


@dataclass(frozen=True)
class Removal:
    nodes: Sequence[str]
    keep: str | None
