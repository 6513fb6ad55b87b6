"""A model's tensors as slots, each with its key and shape in both frameworks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from porter.checkpoint.tensors import Shape
from porter.checkpoint.tree import Side
from porter.mapping import Row, load_table, settings
from porter.mapping.schema import ParameterRule
from porter.runtime import framework_of, is_tensor, to_numpy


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
    why: str = ""
    ambiguous: str = ""

    def key(self, side: Side) -> str | None:
        return self.torch_key if side == "torch" else self.cell_key

    def shape_in(self, side: Side) -> Shape | None:
        if side == "torch" or self.shape is None or self.insert_axis is None:
            return self.shape
        return (*self.shape[: self.insert_axis], 1, *self.shape[self.insert_axis :])


RowAt = Callable[[str], Row | None]


def joined(*parts: str) -> str:
    return ".".join(part for part in parts if part)


@cache
def _rows() -> dict[str, Row]:
    """Layer rows by torch's name and by each Cell's. Rows that share a Cell are merged."""
    rows: dict[str, Row] = {}
    for row in load_table().layers:
        rows[row.name] = row
        for name in row.cells:
            first = rows.get(name, row)
            rows[name] = replace(
                first, parameters={**row.parameters, **first.parameters}, children={**row.children, **first.children}
            )
    return rows


def row_named(name: str) -> Row | None:
    return _rows().get(name)


def _row_of(layer: object) -> Row | None:
    for base in type(layer).__mro__:
        parts = base.__module__.split(".")
        if parts[0] == "torch":
            space = "torch.nn"
        elif parts[0] == "mindspore":
            space = "mint.nn" if "mint" in parts else "nn"
        elif "ms_compat" in parts or parts[:2] == ["porter", "compat"]:
            space = "ms_compat"
        else:
            continue
        if row := row_named(f"{space}.{base.__name__}"):
            return row
    return None


def _layers(layer: Any, registry: str, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every path to every layer; the frameworks' own iterators skip the second path to a shared one."""
    yield path, layer
    for name, child in getattr(layer, registry).items():
        if child is not None:
            yield from _layers(child, registry, joined(path, name))


def _escapes_nothing(path: str, name: str) -> bool:
    return False


def cell_path(path: str, row_at: RowAt, is_reserved: Callable[[str, str], bool] = _escapes_nothing) -> str:
    """What the port calls the layer or tensor at PyTorch's `path`, before its own row renames a tensor."""
    parent, names = "", []
    for name in path.split(".") if path else ():
        row = row_at(parent)
        if row and name in row.children:
            names.append(row.children[name])
        else:
            names.append(name + "_" if is_reserved(parent, name) else name)
        parent = joined(parent, name)
    return ".".join(names)


def slot_of_torch_key(key: str, shape: Shape | None, row_at: RowAt, ported: Callable[[str], str]) -> Slot:
    path, _, name = key.rpartition(".")
    row = row_at(path)
    rule = row.parameters.get(name) if row else None
    layer = row.short_name if row else ""
    if rule is None:
        return Slot(key, ported(key), shape, layer=layer)
    if rule.to is None:
        return Slot(key, None, shape, layer=layer, why=rule.why)
    return Slot(key, joined(ported(path), rule.to), shape, rule.insert_axis, layer=layer)


def filler(row: Row, name: str, ported_path: str, shape: Shape) -> Slot:
    rule = row.parameters[name]
    why = f"PyTorch's layer has no {name}"
    return Slot(None, joined(ported_path, str(rule.to)), shape, fill=rule.fill, layer=row.short_name, why=why)


def module_slots(module: Any) -> list[Slot]:
    """The slots of a torch Module, with the keys that its port will have."""
    import torch

    layers = dict(_layers(module, "_modules"))
    containers, reserved = set(settings("checkpoints")["keyed_containers"]), load_table().reserved_names

    def row_at(path: str) -> Row | None:
        return _row_of(layers.get(path))

    def is_reserved(path: str, name: str) -> bool:
        return name in reserved and not containers & {base.__name__ for base in type(layers.get(path)).__mro__}

    def ported(path: str) -> str:
        return cell_path(path, row_at, is_reserved)

    slots = []
    for key, tensor in module.state_dict(keep_vars=True).items():
        if isinstance(tensor, torch.Tensor):
            shape = None if torch.nn.parameter.is_lazy(tensor) else tuple(tensor.shape)
            slots.append(replace(slot_of_torch_key(key, shape, row_at, ported), tie=id(tensor)))
    for path, layer in layers.items():
        row = row_at(path)
        for name, rule in row.parameters.items() if row else ():
            if row and rule.to and rule.fill is not None and getattr(layer, name, None) is None:
                size = getattr(layer, rule.fill_shape)
                slots.append(filler(row, name, ported(path), (size,) if isinstance(size, int) else tuple(size)))
    return _unwrapped(slots, layers)


def _unwrapped(slots: list[Slot], layers: Mapping[str, Any]) -> list[Slot]:
    """DataParallel and torch.compile put a name into PyTorch's keys that the port's do not have."""
    wrappers = settings("checkpoints")["wrappers"]

    def is_wrapped(path: str) -> bool:
        parent, _, name = path.rpartition(".")
        return name in wrappers and type(layers[parent]).__name__ in settings("checkpoints")["wrapper_classes"]

    depths = {path: path.count(".") for path in layers if path and is_wrapped(path)}

    def unwrapped(key: str) -> str:
        removed = {depth for path, depth in depths.items() if key.startswith(path + ".")}
        return ".".join(name for depth, name in enumerate(key.split(".")) if depth not in removed)

    return [replace(slot, cell_key=slot.cell_key and unwrapped(slot.cell_key)) for slot in slots]


def torch_path(path: str, row_at: RowAt, reserved: frozenset[str] = frozenset()) -> str:
    parent, names = "", []
    for name in path.split(".") if path else ():
        row = row_at(parent)
        renamed = {new: old for old, new in row.children.items()} if row else {}
        names.append(renamed.get(name, name[:-1] if name.endswith("_") and name[:-1] in reserved else name))
        parent = joined(parent, name)
    return ".".join(names)


def _owning_rule(key: str, row_at: RowAt) -> tuple[str, Row, str, ParameterRule] | None:
    """The outermost layer with a rule for this key: a BatchNorm3d, not the BatchNorm2d inside it."""
    names = key.split(".")
    for depth in range(len(names)):
        path, rest = ".".join(names[:depth]), ".".join(names[depth:])
        if row := row_at(path):
            for name, rule in row.parameters.items():
                if rule.to == rest:
                    return path, row, name, rule
    return None


def slots_of_cell_keys(
    shapes: Mapping[str, Shape], row_at: RowAt, reserved: frozenset[str] = frozenset()
) -> list[Slot]:
    slots = []
    for key, shape in shapes.items():
        owner = _owning_rule(key, row_at)
        if owner is None:
            row = row_at(key.rpartition(".")[0])
            slots.append(Slot(torch_path(key, row_at, reserved), key, shape, layer=row.short_name if row else ""))
            continue
        path, row, name, rule = owner
        original, axis = torch_path(path, row_at, reserved), rule.insert_axis
        if axis is not None and len(shape) > axis + 1 and shape[axis] == 1:
            shape = shape[:axis] + shape[axis + 1 :]
        else:
            axis = None
        slots.append(Slot(joined(original, name), key, shape, axis, fill=rule.fill, layer=row.short_name))
        for dropped, known in settings("checkpoints")["restored"].items():
            if known["beside"] == name and dropped in row.parameters and joined(path, dropped) not in shapes:
                why = row.parameters[dropped].why
                slots.append(Slot(joined(original, dropped), None, (), layer=row.short_name, why=why))
    return slots


def cell_slots(cell: Any) -> list[Slot]:
    """The slots of a Cell, with the keys that its PyTorch original has."""
    layers = dict(_layers(cell, "_cells"))
    tensors = {key: tensor for key, tensor in cell.state_dict().items() if is_tensor(tensor)}
    slots = slots_of_cell_keys(
        {key: tuple(tensor.shape) for key, tensor in tensors.items()},
        lambda path: _row_of(layers.get(path)),
        frozenset(load_table().reserved_names),
    )
    for index, slot in enumerate(slots):
        if slot.cell_key is not None:
            tensor, layer = tensors[slot.cell_key], layers.get(slot.cell_key.rpartition(".")[0])
            if slot.fill is not None and _is_placeholder(slot, tensor, layer):
                slots[index] = replace(slot, why=f"PyTorch's layer has no {str(slot.torch_key).rpartition('.')[2]}")
            else:
                slots[index] = replace(slot, fill=None, tie=id(tensor))
    return slots


def _is_placeholder(slot: Slot, tensor: Any, layer: Any) -> bool:
    """Whether the Cell owns this tensor only because it must. Any other tensor that a file lacks is an error."""
    statistics = settings("checkpoints")["statistics"]
    if str(slot.cell_key).rpartition(".")[2] in statistics["names"]:
        return any(getattr(layer, name, None) is value for name, value in statistics["unused_if"].items())
    if getattr(layer, "affine", False) and tensor is getattr(layer, "gamma", None):  # merely frozen
        return False
    return not getattr(tensor, "requires_grad", False) and bool((to_numpy(tensor) == slot.fill).all())


def model_slots(model: Any) -> list[Slot]:
    return module_slots(model) if framework_of(model) == "torch" else cell_slots(model)
