"""Filling a model's slots from a state dict, and accounting for every tensor of both."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from porter.checkpoint.account import TensorEntry
from porter.checkpoint.rules import Incoming
from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.tree import Side, other_side
from porter.compat.stored_values import TYPE_BY_NAME, ElementType
from porter.errors import PorterError
from porter.mapping import settings
from porter.runtime.pairing.slots import Slot
from porter.runtime.paths import join, last_name, parent_of


@dataclass
class TensorPlan:
    tensors: dict[str, StoredTensor] = field(default_factory=dict)
    entries: list[TensorEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def source_entry(source: str, tensor: StoredTensor, action: str, note: str = "") -> TensorEntry:
    return TensorEntry(source, None, [action], tensor.shape, source_dtype=tensor.dtype.name, note=note)


class Planner:
    def __init__(self, incoming: Mapping[str, Incoming], to: Side, dtype: ElementType | None) -> None:
        """`to` says whose keys the plan's tensors get, and `dtype` what the floats among them are cast to."""
        self._incoming = incoming
        self._to = to
        self._dtype = dtype
        self._filler_dtype = dtype or _most_common_float(incoming)
        self._first_of_tie: dict[int | None, Incoming] = {}  # the first tensor that goes into each of the model's
        self._plan = TensorPlan()

    def fill(self, slots: Sequence[Slot], source_keys: Mapping[int, str]) -> TensorPlan:
        """`source_keys` has the incoming key for each slot that has one, by the slot's position."""
        items = [self._incoming[source_keys[index]] if index in source_keys else None for index in range(len(slots))]
        pairs = list(zip(slots, items, strict=True))
        for slot, item in pairs:
            self._note_tie(slot, item)
        unwanted = {str(slot.torch_key) for slot, item in pairs if self._is_unwanted_placeholder(slot, item)}
        for slot, item in pairs:
            key = slot.key(self._to)
            if key is None or slot.torch_key in unwanted or self._counts_nothing(slot, unwanted):
                self._drop(slot, item)
            else:
                self._place(key, slot, item)
        used = set(source_keys.values())
        for key, item in self._incoming.items():
            if key not in used:
                entry = source_entry(item.source, item.tensor, "unused", "the model has no place for it")
                self._plan.entries.append(entry)
        return self._plan

    def _note_tie(self, slot: Slot, item: Incoming | None) -> None:
        if slot.tie is None or item is None:
            return
        first = self._first_of_tie.setdefault(slot.tie, item)
        if first.tensor.shape == item.tensor.shape and not first.tensor.same_values(item.tensor):
            warning = f"The model ties {first.source} to {item.source}, but their values differ: loading keeps one."
            self._plan.warnings.append(warning)

    def _is_unwanted_placeholder(self, slot: Slot, item: Incoming | None) -> bool:
        """A placeholder of the Cell, such as gamma with affine=False, must stay out of PyTorch's state dict."""
        if self._to != "torch" or None in (slot.fill, slot.cell_key, slot.torch_key):
            return False
        if item is None:
            return True
        return item.key == slot.cell_key and _is_neutral(slot, item.tensor)

    def _counts_nothing(self, slot: Slot, unwanted: set[str]) -> bool:
        """PyTorch has no batch counter where it has no statistics."""
        key = str(slot.torch_key)
        restored = settings("checkpoints")["restored"].get(last_name(key))
        return self._to == "torch" and restored is not None and join(parent_of(key), restored["beside"]) in unwanted

    def _drop(self, slot: Slot, item: Incoming | None) -> None:
        if item is None:
            return
        self._plan.entries.append(source_entry(item.source, item.tensor, "dropped", slot.why))
        if slot.torch_key is None and not _is_neutral(slot, item.tensor):
            self._plan.warnings.append(f"{item.source} has learned values, but {slot.why}.")

    def _place(self, key: str, slot: Slot, item: Incoming | None) -> None:
        if key in self._plan.tensors:
            raise PorterError(f"Two tensors would become {key!r}.", "--rename or --drop one of them.")
        entry = TensorEntry(None, key, [], shape=slot.shape_in(self._to), layer=slot.layer)
        self._plan.entries.append(entry)
        tied = self._first_of_tie.get(slot.tie)
        donor = item or tied
        tensor = self._fitted(donor, slot, entry) if donor else self._filled(slot, entry)
        if tensor is None:
            return
        if tied is not None and tied is not item:
            entry.actions.append("tied")
            entry.note = f"one tensor with {tied.source}"
        if item and item.source != key:
            entry.actions.append("renamed")
        if self._dtype and tensor.dtype.is_float and tensor.dtype != self._dtype:
            tensor = tensor.cast_to(self._dtype)
            entry.actions.append("cast")
        entry.actions = entry.actions or ["kept"]
        entry.shape = tensor.shape
        entry.dtype = tensor.dtype.name
        self._plan.tensors[key] = replace(tensor, is_numpy=False)

    def _fitted(self, item: Incoming, slot: Slot, entry: TensorEntry) -> StoredTensor | None:
        """The item's tensor in the slot's layout, or None if it cannot have that."""
        tensor = item.tensor
        entry.source = item.source
        entry.source_dtype = tensor.dtype.name
        entry.source_shape = tensor.shape[::-1] if item.transposed else tensor.shape
        if item.transposed:
            entry.actions.append("transposed")
        if slot.ambiguous and not item.settled:
            entry.actions.append("ambiguous")
            entry.note = slot.ambiguous
        wanted = slot.shape_in(self._to)
        if tensor.shape == wanted:
            return tensor
        if slot.insert_axis is not None and self._has_other_layout(tensor, slot, slot.insert_axis):
            entry.actions.append("reshaped")
            return tensor.without_axis(slot.insert_axis) if self._to == "torch" else tensor.with_axis(slot.insert_axis)
        if wanted is None:  # a lazy layer takes any shape
            return tensor
        entry.actions.append("misshapen")
        after = " after --transpose" if item.transposed else ""
        entry.note = f"has shape {tensor.shape}{after}, and the model needs {slot.shape}"
        return None

    def _has_other_layout(self, tensor: StoredTensor, slot: Slot, inserted_axis: int) -> bool:
        if slot.shape is not None:
            return tensor.shape == slot.shape_in(other_side(self._to))
        torch_rank = inserted_axis + 1  # the inserted axis stands before the last one
        return len(tensor.shape) == (torch_rank + 1 if self._to == "torch" else torch_rank)

    def _filled(self, slot: Slot, entry: TensorEntry) -> StoredTensor | None:
        """The neutral value for a slot that the source may lack, or None if it may not."""
        value, dtype = slot.fill, self._filler_dtype
        if restored := settings("checkpoints")["restored"].get(last_name(str(slot.torch_key))):  # old files lack it too
            value, dtype = restored["value"], TYPE_BY_NAME[restored["dtype"]]
        shape = slot.shape_in(self._to)
        if value is None or shape is None:
            entry.actions.append("missing")
            return None
        entry.actions.append("filled")
        entry.note = f"set to {value:g}: {slot.why}" if slot.why else f"set to {value:g}"
        return StoredTensor.full(shape, value, dtype)


def _most_common_float(incoming: Mapping[str, Incoming]) -> ElementType:
    counts = Counter(item.tensor.dtype for item in incoming.values() if item.tensor.dtype.is_float)
    return max(counts, key=counts.__getitem__, default=TYPE_BY_NAME["float32"])


def _is_neutral(slot: Slot, tensor: StoredTensor) -> bool:
    """Whether a placeholder has no effect: it still holds its fill, or is a statistic that the Cell never reads."""
    if last_name(str(slot.cell_key)) in settings("checkpoints")["statistics"]["names"]:
        return True
    return slot.fill is not None and tensor.same_values(StoredTensor.full(tensor.shape, slot.fill, tensor.dtype))
