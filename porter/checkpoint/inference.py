"""Slots without a model: what the keys and shapes of a checkpoint tell about its layers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from porter.checkpoint.tensors import Shape
from porter.checkpoint.tree import Side
from porter.mapping import Row, Table, settings
from porter.runtime.pairing.rows import layer_rows
from porter.runtime.pairing.slots import RowAt, Slot, cell_path, filler, slot_of_torch_key, slots_of_cell_keys
from porter.runtime.paths import join, last_name, parent_of

_ANY_RANK = 0


@dataclass(frozen=True)
class _Pattern:
    """One layer as its keys show it. mappings/settings/checkpoints.toml explains the fields."""

    has: Mapping[str, int]
    may_have: Sequence[str] = ()
    child_of: str = ""
    flat_axis: int | None = None
    layer: str = ""
    ambiguous: str = ""
    doubt_if_rank: int | None = None
    assumes: str = ""

    def fits(self, path: str, own_names: set[str], shapes: Mapping[str, Shape]) -> bool:
        for name, rank in self.has.items():
            shape = shapes.get(join(path, name))
            if shape is None or rank not in (_ANY_RANK, len(shape)):
                return False
            if self.flat_axis is not None and shape[self.flat_axis] != 1:
                return False
        if self.child_of and join(parent_of(path), self.child_of) not in shapes:
            return False
        return own_names <= {*self.has, *self.may_have}


_POINTWISE_CONV2D = _Pattern({}, assumes="Beside 2-D convolutions, a 1x1 kernel is taken for a Conv2d.")


@cache
def _patterns(side: Side) -> list[_Pattern]:
    return [_Pattern(**fields) for fields in settings("checkpoints")[f"{side}_patterns"]]


def side_of_keys(keys: Mapping[str, object]) -> Side:
    names = set(settings("checkpoints")["mindspore_names"])
    return "mindspore" if any(last_name(key) in names for key in keys) else "torch"


def inferred_slots(shapes: Mapping[str, Shape], side: Side, table: Table) -> tuple[list[Slot], list[str]]:
    """The slots of a state dict with `side`'s keys, and the assumptions made."""
    layers = _recognise(shapes, side)

    def row_at(path: str) -> Row | None:
        return layer_rows(table).named(layers[path].layer) if path in layers else None

    if side == "torch":
        slots = [slot_of_torch_key(key, shapes[key], row_at, lambda path: cell_path(path, row_at)) for key in shapes]
        slots += _placeholders(layers, shapes, row_at)
    else:  # without the Cell, nothing tells a placeholder from a learned tensor
        slots = [replace(slot, fill=None) if slot.cell_key else slot for slot in slots_of_cell_keys(shapes, row_at)]
    doubts = {join(path, name): pattern.ambiguous for path, pattern in layers.items() for name in pattern.has}
    slots = [replace(slot, ambiguous=doubts.get(slot.key(side) or "", "")) for slot in slots]
    assumptions = dict.fromkeys(pattern.assumes for pattern in layers.values() if pattern.assumes)
    return slots, list(assumptions)


def _placeholders(layers: Mapping[str, _Pattern], shapes: Mapping[str, Shape], row_at: RowAt) -> Iterator[Slot]:
    """What a Cell owns although PyTorch's layer does not, such as gamma with affine=False."""
    for path, pattern in layers.items():
        row = row_at(path)
        if row is None:
            continue
        shape = shapes[join(path, next(iter(pattern.has)))]
        for name, rule in row.parameters.items():
            if rule.to and rule.fill is not None and join(path, name) not in shapes:
                yield filler(row, name, cell_path(path, row_at), shape)


def _recognise(shapes: Mapping[str, Shape], side: Side) -> dict[str, _Pattern]:
    """The first pattern that fits each layer, by the layer's path."""
    weight_ranks = {len(shape) for key, shape in shapes.items() if last_name(key) == "weight"}
    has_only_conv2d = _has_only_conv2d(shapes)
    layers = {}
    for path, own_names in _names_by_layer(shapes).items():
        pattern = next((one for one in _patterns(side) if one.fits(path, own_names, shapes)), None)
        if pattern is None:
            continue
        if pattern.flat_axis is not None and has_only_conv2d:
            pattern = _POINTWISE_CONV2D
        elif pattern.doubt_if_rank is not None and pattern.doubt_if_rank not in weight_ranks:
            pattern = replace(pattern, ambiguous="")
        layers[path] = pattern
    return layers


def _names_by_layer(shapes: Mapping[str, Shape]) -> dict[str, set[str]]:
    """Also for the layers that have only children."""
    names: dict[str, set[str]] = defaultdict(set)
    for key in shapes:
        *parents, name = key.split(".")
        names[".".join(parents)].add(name)
        for depth in range(len(parents)):
            names.setdefault(".".join(parents[:depth]), set())
    return names


def _has_only_conv2d(shapes: Mapping[str, Shape]) -> bool:
    """Some kernel has several rows, and none has the one wide row of a Conv1d."""
    kernels = {shape[2:] for key, shape in shapes.items() if key.endswith("weight") and len(shape) == 4}
    return any(rows > 1 for rows, _ in kernels) and not any(rows == 1 < width for rows, width in kernels)
