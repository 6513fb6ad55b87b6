"""The result of counting a model."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from porter.mapping import settings
from porter.measure.counting import KINDS


@dataclass
class LayerStats:
    """What a layer does and owns itself, without its children. The model's own path is the empty string."""

    name: str
    type: str
    operations: Counter[str] = field(default_factory=Counter)
    parameters: int = 0
    parameter_bytes: int = 0
    output_shape: tuple[int, ...] | None = None
    original_name: str | None = None  # of a Cell's layer that PyTorch calls something else

    @property
    def flops(self) -> int:
        return sum(self.operations.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.type,
            "flops": self.flops,
            "operations": {kind: self.operations[kind] for kind in KINDS},
            "parameters": self.parameters,
            "parameter_bytes": self.parameter_bytes,
            "output_shape": self.output_shape,
        }


def summed(name: str, type_name: str, layers: Iterable[LayerStats]) -> LayerStats:
    total = LayerStats(name, type_name)
    for layer in layers:
        total.operations.update(layer.operations)
        total.parameters += layer.parameters
        total.parameter_bytes += layer.parameter_bytes
    return total


@dataclass
class ModelStats:
    """`buffer_bytes` is stored state that is no parameter; `not_counted` has the calls of each op that counts 0."""

    model: str
    format: str
    layers: list[LayerStats] = field(default_factory=list)
    buffer_bytes: int = 0
    not_counted: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def rule(self) -> str:
        return str(settings("operations")["rule"])

    @property
    def total(self) -> LayerStats:
        return summed("total", "", self.layers)

    @property
    def flops(self) -> int:
        return self.total.flops

    @property
    def parameters(self) -> int:
        return self.total.parameters

    @property
    def parameter_bytes(self) -> int:
        return self.total.parameter_bytes

    @property
    def operations(self) -> Mapping[str, int]:
        total = self.total
        return {kind: total.operations[kind] for kind in KINDS}

    def by_type(self) -> list[LayerStats]:
        types = dict.fromkeys(layer.type for layer in self.layers)
        rows = [summed(name, name, (layer for layer in self.layers if layer.type == name)) for name in types]
        return sorted(rows, key=lambda row: (-row.flops, -row.parameters))

    def to_json(self) -> dict[str, Any]:
        type_keys = ("type", "flops", "operations", "parameters", "parameter_bytes")
        return {
            "schema_version": 1,
            "model": self.model,
            "format": self.format,
            "flops": self.flops,
            "operations": self.operations,
            "parameters": self.parameters,
            "parameter_bytes": self.parameter_bytes,
            "buffer_bytes": self.buffer_bytes,
            "layers": [layer.to_json() for layer in self.layers],
            "types": [{key: row.to_json()[key] for key in type_keys} for row in self.by_type()],
            "not_counted": dict(self.not_counted.most_common()),
            "rule": self.rule,
            "notes": self.notes,
        }
