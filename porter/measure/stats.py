"""Operations and size of a model, and two such counts side by side."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher

from porter.mapping import Table, table_for
from porter.measure.counting import KINDS
from porter.measure.sources import open_source
from porter.measure.tally import LayerStats, ModelStats, summed
from porter.runtime.inputs import GivenInputs, make_inputs
from porter.runtime.loading import source_files
from porter.runtime.onnx_scopes import module_path
from porter.runtime.paths import ancestors, is_inside
from porter.runtime.tensors import Layer

PathLike = str | os.PathLike[str]


def count_operations(
    model: PathLike | Layer, inputs: GivenInputs = (), *, mappings: Iterable[PathLike] = ()
) -> ModelStats:
    """Count a Module, a Cell, a MODEL string, an ONNX file or an MXNet symbol file, on these inputs.

    `mappings` are files or packs of your own rows; they tell which of a Cell's tensors are only placeholders.
    """
    return _count(model, inputs, table_for(mappings, near=source_files(model)))


def _count(model: PathLike | Layer, inputs: GivenInputs, table: Table) -> ModelStats:
    source = open_source(model, ("onnx", "mxnet"), "stats")
    if source.format == "onnx":
        from porter.measure.count_onnx import count_onnx

        return count_onnx(source.model, inputs)
    if source.format == "mxnet":
        from porter.measure.count_mxnet import count_symbol

        return count_symbol(source.model, make_inputs(inputs))
    from porter.measure.count_live import count_model

    return count_model(source, make_inputs(inputs), table)


def _figures(layer: LayerStats | None) -> tuple[int, ...]:
    layer = layer or LayerStats("", "")
    return (*(layer.operations[kind] for kind in KINDS), layer.parameters, layer.parameter_bytes)


@dataclass
class LayerPair:
    name: str
    first: LayerStats | None = None
    second: LayerStats | None = None

    @property
    def differs(self) -> bool:
        return _figures(self.first) != _figures(self.second)

    @property
    def is_lone(self) -> bool:
        return self.first is None or self.second is None

    def add(self, first: LayerStats | None = None, second: LayerStats | None = None) -> None:
        self.first, self.second = _sum(self.first, first), _sum(self.second, second)


@dataclass
class StatsComparison:
    first: ModelStats
    second: ModelStats
    layers: list[LayerPair]

    @property
    def ok(self) -> bool:
        return not any(pair.differs for pair in self.layers)

    def to_json(self) -> dict[str, object]:
        """The first model's document, with the second's under `other`."""
        differences = [
            {
                "name": pair.name,
                "first": pair.first.to_json() if pair.first else None,
                "second": pair.second.to_json() if pair.second else None,
            }
            for pair in self.layers
            if pair.differs
        ]
        return {**self.first.to_json(), "other": self.second.to_json(), "ok": self.ok, "differences": differences}


def compare_operations(
    first: PathLike | Layer, second: PathLike | Layer, inputs: GivenInputs = (), *, mappings: Iterable[PathLike] = ()
) -> StatsComparison:
    """Count two models on the same inputs, and pair their layers."""
    table = table_for(mappings, near=[*source_files(first), *source_files(second)])
    counts = _count(first, inputs, table), _count(second, inputs, table)
    paths = {_name(layer) for stats in counts if stats.format != "onnx" for layer in stats.layers}
    pairs: dict[str, LayerPair] = {}

    def pair_of(stats: ModelStats, layer: LayerStats) -> LayerPair:
        name = module_path(layer.name, paths) if stats.format == "onnx" else _name(layer)
        return pairs.setdefault(name, LayerPair(name))

    for layer in counts[0].layers:
        pair_of(counts[0], layer).add(first=layer)
    for layer in counts[1].layers:
        pair_of(counts[1], layer).add(second=layer)
    _pair_renamed(pairs)
    _fold_moved(pairs)
    return StatsComparison(*counts, list(pairs.values()))


def _name(layer: LayerStats) -> str:
    return layer.name if layer.original_name is None else layer.original_name


def _sum(known: LayerStats | None, more: LayerStats | None) -> LayerStats | None:
    if known and more:
        return summed(known.name, known.type, (known, more))
    return known or more


def _pair_renamed(pairs: dict[str, LayerPair]) -> None:
    """Layers without a namesake are the same if they have the same figures in the same order."""
    left = [pair for pair in pairs.values() if pair.second is None]
    right = [pair for pair in pairs.values() if pair.first is None]
    figures = [_figures(pair.first) for pair in left], [_figures(pair.second) for pair in right]
    for start, other, length in SequenceMatcher(None, *figures, autojunk=False).get_matching_blocks():
        for offset in range(length):
            left[start + offset].second = pairs.pop(right[other + offset].name).second


def _fold_moved(pairs: dict[str, LayerPair]) -> None:
    """Work may be a child layer on one side and its parent's own code on the other: join them if they then agree."""
    parents = {parent for pair in pairs.values() if pair.is_lone for parent in ancestors(pair.name)}
    for parent in sorted(parents, key=lambda name: (-len(name), name)):
        group = [pair for name, pair in pairs.items() if name == parent or (pair.is_lone and is_inside(name, parent))]
        joined = LayerPair(parent)
        for pair in group:
            joined.add(pair.first, pair.second)
        if len(group) > 1 and not joined.differs:
            for pair in group:
                del pairs[pair.name]
            pairs[parent] = joined
