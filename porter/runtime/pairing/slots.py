"""A model's tensors as slots, each with its key and shape in both frameworks."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from porter.mapping import Row, Table, settings
from porter.mapping.schema import ParameterRule
from porter.runtime.adapters import adapter_named
from porter.runtime.layers import layers_by_path
from porter.runtime.pairing.rows import layer_rows
from porter.runtime.paths import ROOT, join, last_name, names_in, parent_of
from porter.runtime.tensors import Framework, Layer, Shape, Tensor, framework_of, to_numpy

RowAt = Callable[[str], Row | None]  # the row of the layer at a path


@dataclass(frozen=True)
class Slot:
    """One tensor. A key is None where that framework's layer has no such tensor."""

    torch_key: str | None
    cell_key: str | None
    shape: Shape | None  # PyTorch's; None while a lazy layer has not run
    insert_axis: int | None = None  # the Cell's tensor has one more axis, of size 1, here
    fill: float | None = None  # its value, if a checkpoint may lack it
    tie: int | None = None  # equal among the slots of one shared tensor
    layer: str = ""
    why: str = ""  # why one of the keys is missing
    ambiguous: str = ""
    other_torch_keys: tuple[str, ...] = ()  # where layers with other names for it become the same Cell

    def key(self, side: Framework) -> str | None:
        return self.torch_key if side == "torch" else self.cell_key

    def shape_in(self, side: Framework) -> Shape | None:
        if side == "torch" or self.shape is None or self.insert_axis is None:
            return self.shape
        return (*self.shape[: self.insert_axis], 1, *self.shape[self.insert_axis :])


def model_slots(model: Layer, table: Table) -> list[Slot]:
    if framework_of(model) == "torch":
        return module_slots(model, table)
    return cell_slots(model, table)


# From PyTorch's keys to the port's


def module_slots(module: Layer, table: Table) -> list[Slot]:
    """The slots of a torch Module, with the keys that its port will have."""
    adapter, rows = adapter_named("torch"), layer_rows(table)
    layers = layers_by_path(module)
    row_at = {path: rows.of_layer(layer) for path, layer in layers.items()}.get

    def is_reserved(path: str, name: str) -> bool:
        return name in table.reserved_names and not _keeps_its_keys(layers.get(path))

    def ported(path: str) -> str:
        return cell_path(path, row_at, is_reserved)

    slots = []
    for key, tensor in adapter.saved_tensors(module).items():
        shape = None if adapter.is_unbuilt(tensor) else tuple(tensor.shape)
        slots.append(replace(slot_of_torch_key(key, shape, row_at, ported), tie=id(tensor)))
    for path, layer in layers.items():
        if row := row_at(path):
            slots += _fillers(row, layer, ported(path))
    return _without_wrappers(slots, layers)


def _keeps_its_keys(layer: Layer) -> bool:
    containers = settings("checkpoints")["keyed_containers"]
    return any(base.__name__ in containers for base in type(layer).__mro__)


def cell_path(path: str, row_at: RowAt, is_reserved: Callable[[str, str], bool] | None = None) -> str:
    """What the port calls the layer or tensor at PyTorch's `path`, before its own row renames a tensor."""
    parent, ported = ROOT, ROOT
    for name in names_in(path):
        row = row_at(parent)
        if row and name in row.children:
            ported = join(ported, row.children[name])
        elif is_reserved and is_reserved(parent, name):
            ported = join(ported, f"{name}_")
        else:
            ported = join(ported, name)
        parent = join(parent, name)
    return ported


def slot_of_torch_key(key: str, shape: Shape | None, row_at: RowAt, ported: Callable[[str], str]) -> Slot:
    row = row_at(parent_of(key))
    if row is None:
        return Slot(key, ported(key), shape)
    rule = row.parameters.get(last_name(key))
    if rule is None:
        return Slot(key, ported(key), shape, layer=row.short_name)
    if rule.to is None:
        return Slot(key, None, shape, layer=row.short_name, why=rule.why)
    return Slot(key, join(ported(parent_of(key)), rule.to), shape, rule.insert_axis, layer=row.short_name)


def filler(row: Row, name: str, ported_path: str, shape: Shape) -> Slot:
    """A tensor that the Cell must own although PyTorch's layer has none, such as gamma with affine=False."""
    rule = row.parameters[name]
    why = f"PyTorch's layer has no {name}"
    return Slot(None, join(ported_path, str(rule.to)), shape, fill=rule.fill, layer=row.short_name, why=why)


def _fillers(row: Row, layer: Layer, ported_path: str) -> Iterator[Slot]:
    for name, rule in row.parameters.items():
        if rule.to and rule.fill is not None and getattr(layer, name, None) is None:
            size = getattr(layer, rule.fill_shape)
            shape = tuple(map(int, np.atleast_1d(size)))  # a size may be a NumPy integer
            yield filler(row, name, ported_path, shape)


def _without_wrappers(slots: list[Slot], layers: Mapping[str, Layer]) -> list[Slot]:
    """DataParallel and torch.compile put a name into PyTorch's keys that the port's do not have."""
    known = settings("checkpoints")
    wrapped = [
        path
        for path in layers
        if last_name(path) in known["wrappers"] and type(layers[parent_of(path)]).__name__ in known["wrapper_classes"]
    ]

    def unwrapped(key: str) -> str:
        depths = {path.count(".") for path in wrapped if key.startswith(f"{path}.")}
        return join(*(name for depth, name in enumerate(names_in(key)) if depth not in depths))

    return [replace(slot, cell_key=slot.cell_key and unwrapped(slot.cell_key)) for slot in slots]


# From the port's keys to PyTorch's


def cell_slots(cell: Layer, table: Table) -> list[Slot]:
    """The slots of a Cell, with the keys that its PyTorch original has."""
    rows, layers = layer_rows(table), layers_by_path(cell)
    row_at = {path: rows.of_layer(layer) for path, layer in layers.items()}.get
    tensors = adapter_named("mindspore").saved_tensors(cell)
    shapes = {key: tuple(tensor.shape) for key, tensor in tensors.items()}
    slots = []
    for slot in slots_of_cell_keys(shapes, row_at, table.reserved_names):
        if slot.cell_key is None or slot.torch_key is None:
            slots.append(slot)
            continue
        tensor, layer = tensors[slot.cell_key], layers.get(parent_of(slot.cell_key))
        names = rows.original_names(layer, last_name(slot.cell_key))
        slot = replace(slot, other_torch_keys=tuple(join(parent_of(slot.torch_key), name) for name in names))
        if _is_placeholder(slot, tensor, layer):
            slots.append(replace(slot, why=f"PyTorch's layer has no {last_name(str(slot.torch_key))}"))
        else:
            slots.append(replace(slot, fill=None, tie=id(tensor)))
    return slots


def _is_placeholder(slot: Slot, tensor: Tensor, layer: Layer) -> bool:
    """Whether the Cell owns this tensor only because it must. Any other tensor that a file lacks is an error."""
    if slot.fill is None:
        return False
    statistics = settings("checkpoints")["statistics"]
    if last_name(str(slot.cell_key)) in statistics["names"]:
        return any(getattr(layer, name, None) is value for name, value in statistics["unused_if"].items())
    is_merely_frozen = getattr(layer, "affine", False) and _is_scale_or_mints(tensor, layer)
    if is_merely_frozen or getattr(tensor, "requires_grad", False):
        return False
    return bool((to_numpy(tensor) == slot.fill).all())


def _is_scale_or_mints(tensor: Tensor, layer: Layer) -> bool:
    """A portable norm's shift may be a constant although it has a scale; mint's has both or neither."""
    return any(tensor is getattr(layer, name, None) for name in ("gamma", "weight", "bias"))


def unescaped(name: str, reserved: Collection[str]) -> str:
    """A port adds an underscore to a name that a Cell reserves, such as `cells`."""
    if name.endswith("_") and name[:-1] in reserved:
        return name[:-1]
    return name


def torch_path(path: str, row_at: RowAt, reserved: Collection[str] = ()) -> str:
    parent, original = ROOT, ROOT
    for name in names_in(path):
        row = row_at(parent)
        renamed = {new: old for old, new in row.children.items()} if row else {}
        original = join(original, renamed.get(name) or unescaped(name, reserved))
        parent = join(parent, name)
    return original


class _RuleInForce(NamedTuple):
    path: str  # of the Cell whose row has the rule
    row: Row
    torch_name: str
    rule: ParameterRule


def _rule_for(key: str, row_at: RowAt) -> _RuleInForce | None:
    """That of the outermost layer with a rule for this key: a BatchNorm3d, not the BatchNorm2d inside it."""
    names = names_in(key)
    for depth in range(len(names)):
        path, rest = join(*names[:depth]), join(*names[depth:])
        row = row_at(path)
        if row is None:
            continue
        for name, rule in row.parameters.items():
            if rule.to == rest:
                return _RuleInForce(path, row, name, rule)
    return None


def slots_of_cell_keys(shapes: Mapping[str, Shape], row_at: RowAt, reserved: Collection[str] = ()) -> list[Slot]:
    slots = []
    for key, shape in shapes.items():
        found = _rule_for(key, row_at)
        if found is None:
            row = row_at(parent_of(key))
            slots.append(Slot(torch_path(key, row_at, reserved), key, shape, layer=row.short_name if row else ""))
            continue
        original = torch_path(found.path, row_at, reserved)
        slots.append(_renamed_slot(found, original, key, shape))
        slots += _dropped_beside(found, original, shapes)
    return slots


def _renamed_slot(found: _RuleInForce, original: str, key: str, shape: Shape) -> Slot:
    slot = Slot(join(original, found.torch_name), key, shape, fill=found.rule.fill, layer=found.row.short_name)
    axis = found.rule.insert_axis
    if axis is not None and len(shape) > axis + 1 and shape[axis] == 1:
        return replace(slot, shape=shape[:axis] + shape[axis + 1 :], insert_axis=axis)
    return slot


def _dropped_beside(found: _RuleInForce, original: str, cell_keys: Collection[str]) -> Iterator[Slot]:
    """The tensors that PyTorch keeps beside this one and the Cell does without, such as `num_batches_tracked`."""
    for name, known in settings("checkpoints")["restored"].items():
        rule = found.row.parameters.get(name)
        if rule and known["beside"] == found.torch_name and join(found.path, name) not in cell_keys:
            yield Slot(join(original, name), None, (), layer=found.row.short_name, why=rule.why)
