"""Filling a model's slots from a state dict, and accounting for every tensor of both."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from porter.checkpoint.account import Entry
from porter.checkpoint.dtypes import BY_NAME, DType
from porter.checkpoint.layout import Slot
from porter.checkpoint.rules import Incoming, without
from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.tree import Side
from porter.errors import PorterError
from porter.mapping import load_table, settings


@dataclass
class Plan:
    tensors: dict[str, StoredTensor] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def other(side: Side) -> Side:
    return "mindspore" if side == "torch" else "torch"


def source_entry(source: str, tensor: StoredTensor, action: str, note: str = "") -> Entry:
    return Entry(source, None, [action], tensor.shape, source_dtype=tensor.dtype.name, note=note)


def make_plan(
    incoming: Mapping[str, Incoming], slots: Sequence[Slot], side: Side, to: Side, dtype: DType | None
) -> Plan:
    """`side` says whose keys `incoming` has, and `to` whose keys the plan's tensors get."""
    plan = Plan()
    found = {index: incoming[key] for index, key in match_keys(list(incoming), slots, side).items()}
    shared = _shared(slots, found, plan)
    floats = [item.tensor.dtype for item in incoming.values() if item.tensor.dtype.is_float]
    usual_float = dtype or max(set(floats), key=floats.count, default=BY_NAME["float32"])
    absent = {str(slot.torch_key) for index, slot in enumerate(slots) if _is_unwanted(slot, found.get(index), to)}
    for index, slot in enumerate(slots):
        item, key = found.get(index), slot.key(to)
        if key is None or slot.torch_key in absent or (to == "torch" and _counts_nothing(slot, absent)):
            if item:
                plan.entries.append(source_entry(item.source, item.tensor, "dropped", slot.why))
                if slot.torch_key is None and not _is_neutral(slot, item.tensor):
                    plan.warnings.append(f"{item.source} has learned values, but {slot.why}.")
            continue
        if key in plan.tensors:
            raise PorterError(f"Two tensors would become {key!r}.", "--rename or --drop one of them.")
        donor = item or (shared.get(slot.tie) if slot.tie is not None else None)
        entry = Entry(None, key, [], shape=slot.shape_in(to), layer=slot.layer)
        tensor = _fitted(donor, slot, to, entry) if donor else _filled(slot, to, usual_float, entry)
        if tensor is not None:
            if donor and slot.tie in shared and shared[slot.tie] is not item:
                entry.actions.append("tied")
                entry.note = f"one tensor with {shared[slot.tie].source}"
            if item and item.source != key:
                entry.actions.append("renamed")
            if dtype and tensor.dtype.is_float and tensor.dtype != dtype:
                tensor = tensor.cast_to(dtype)
                entry.actions.append("cast")
            plan.tensors[key] = replace(tensor, is_numpy=False)
            entry.shape, entry.dtype, entry.actions = tensor.shape, tensor.dtype.name, entry.actions or ["kept"]
        plan.entries.append(entry)
    used = {item.source for item in found.values()}
    for item in incoming.values():
        if item.source not in used:
            plan.entries.append(source_entry(item.source, item.tensor, "unused", "the model has no place for it"))
    return plan


def match_keys(available: Sequence[str], slots: Sequence[Slot], side: Side) -> dict[int, str]:
    """Find each slot's tensor by its key in the source's framework, then in the other, then without wrappers."""
    found: dict[int, str] = {}
    left = {key: key for key in available}
    for wrappers in ((), settings("checkpoints")["wrappers"]):
        by_name: dict[str, list[str]] = defaultdict(list)
        for key in left:
            by_name[_unescaped(without(key, wrappers)) if wrappers else key].append(key)
        for naming in (side, other(side)):
            for index, slot in enumerate(slots):
                if index not in found and (wanted := slot.key(naming)):
                    keys = by_name.get(_unescaped(without(wanted, wrappers)) if wrappers else wanted, [])
                    if len(keys) == 1 and keys[0] in left:
                        found[index] = left.pop(keys[0])
    return found


def _unescaped(key: str) -> str:
    """A Cell's `cells_` may be the port of `cells`, or the author's own name."""
    reserved = load_table().reserved_names
    return ".".join(name[:-1] if name.endswith("_") and name[:-1] in reserved else name for name in key.split("."))


def _shared(slots: Sequence[Slot], found: Mapping[int, Incoming], plan: Plan) -> dict[int | None, Incoming]:
    """For each of the model's tensors, the first tensor of the source that goes into it."""
    first: dict[int | None, Incoming] = {}
    for index, slot in enumerate(slots):
        if slot.tie is not None and (item := found.get(index)):
            earlier = first.setdefault(slot.tie, item)
            if earlier.tensor.shape == item.tensor.shape and not earlier.tensor.same_values(item.tensor):
                plan.warnings.append(
                    f"The model ties {earlier.source} to {item.source}, but their values differ: loading keeps one."
                )
    return first


def _is_unwanted(slot: Slot, item: Incoming | None, to: Side) -> bool:
    """Whether a placeholder of the Cell, such as gamma with affine=False, must stay out of PyTorch's state dict."""
    if to != "torch" or slot.fill is None or slot.cell_key is None or slot.torch_key is None:
        return False
    if item is None:
        return True
    if item.key != slot.cell_key:
        return False
    return _is_neutral(slot, item.tensor)


def _is_neutral(slot: Slot, tensor: StoredTensor) -> bool:
    """Whether a placeholder has no effect: it still holds its fill, or is a statistic that the Cell never reads."""
    if str(slot.cell_key).rpartition(".")[2] in settings("checkpoints")["statistics"]["names"]:
        return True
    return slot.fill is not None and tensor.same_values(StoredTensor.full(tensor.shape, slot.fill, tensor.dtype))


def _counts_nothing(slot: Slot, absent: set[str]) -> bool:
    path, dot, name = str(slot.torch_key).rpartition(".")
    restored = settings("checkpoints")["restored"].get(name)
    return restored is not None and f"{path}{dot}{restored['beside']}" in absent


def _fitted(item: Incoming, slot: Slot, to: Side, entry: Entry) -> StoredTensor | None:
    tensor, wanted = item.tensor, slot.shape_in(to)
    entry.source, entry.source_dtype = item.source, tensor.dtype.name
    entry.source_shape = tensor.shape[::-1] if item.transposed else tensor.shape
    if item.transposed:
        entry.actions.append("transposed")
    if slot.ambiguous and not item.settled:
        entry.actions.append("ambiguous")
        entry.note = slot.ambiguous
    if tensor.shape == wanted:
        return tensor
    if slot.insert_axis is not None and _has_other_layout(tensor, slot, to):
        entry.actions.append("reshaped")
        return tensor.without_axis(slot.insert_axis) if to == "torch" else tensor.with_axis(slot.insert_axis)
    if wanted is None:
        return tensor
    entry.actions.append("misshapen")
    after = " after --transpose" if item.transposed else ""
    entry.note = f"has shape {tensor.shape}{after}, and the model needs {slot.shape}"
    return None


def _has_other_layout(tensor: StoredTensor, slot: Slot, to: Side) -> bool:
    if slot.shape is None:
        return len(tensor.shape) == (slot.insert_axis or 0) + (2 if to == "torch" else 1)
    return tensor.shape == slot.shape_in(other(to))


def _filled(slot: Slot, to: Side, usual_float: DType, entry: Entry) -> StoredTensor | None:
    known = settings("checkpoints")["restored"].get(str(slot.torch_key).rpartition(".")[2])  # old files lack it too
    value, dtype = (known["value"], BY_NAME[known["dtype"]]) if known else (slot.fill, usual_float)
    shape = slot.shape_in(to)
    if value is None or shape is None:
        entry.actions.append("missing")
        return None
    entry.actions.append("filled")
    entry.note = f"set to {value:g}" + (f": {slot.why}" if slot.why else "")
    return StoredTensor.full(shape, value, dtype)
