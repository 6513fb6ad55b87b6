"""Converting one state dict: float8 scales, then the user's rules, then the model's slots or inferred ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from porter.checkpoint.account import TensorEntry
from porter.checkpoint.inference import inferred_slots
from porter.checkpoint.mismatch import add_nearest_names
from porter.checkpoint.plan import Planner, TensorPlan, source_entry
from porter.checkpoint.rules import Rules
from porter.checkpoint.scaling import Dequantized, dequantized
from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.tree import Side, Unread, tensors_of
from porter.compat.stored_values import ElementType
from porter.mapping import Table
from porter.runtime.pairing.keys import match_keys
from porter.runtime.pairing.slots import Slot


@dataclass(frozen=True)
class Conversion:
    side: Side  # whose keys the source has
    to: Side
    rules: Rules
    table: Table
    dtype: ElementType | None = None

    def plan(self, state: Mapping[Any, Any], slots: Sequence[Slot] | None) -> TensorPlan:
        stored = tensors_of(dict(state))
        unread = {str(key): value for key, value in state.items() if isinstance(value, Unread)}
        weights = self._dequantized(stored, unread, slots)
        # A model may have a child of its own called `module`; matching then sorts that out.
        unwrap = not any(str(slot.key(self.side)).startswith("module.") for slot in slots or ())
        incoming, dropped = self.rules.apply(weights.tensors, unwrap)
        assumptions: list[str] = []
        if slots is None:
            slots, assumptions = self._slots_without_model({key: item.tensor.shape for key, item in incoming.items()})

        source_keys = match_keys(list(incoming), slots, self.side, self.table.reserved_names)
        plan = Planner(incoming, self.to, self.dtype).fill(slots, source_keys)
        plan.notes += assumptions
        plan.entries += [source_entry(key, stored[key], "dropped", "matches --drop") for key in dropped]
        for key, value in unread.items():
            plan.entries.append(TensorEntry(key, None, ["unused"], note=f"porter cannot read {value.what}"))
        _account_for_scales(plan, weights, stored)
        add_nearest_names(plan.entries, slots, self.side, self.to)
        return plan

    def _slots_without_model(self, shapes: dict[str, tuple[int, ...]]) -> tuple[list[Slot], list[str]]:
        if self.side == self.to:
            return [Slot(key, key, shape) for key, shape in shapes.items()], []
        return inferred_slots(shapes, self.side, self.table)

    def _dequantized(
        self, stored: dict[str, StoredTensor], unread: dict[str, Unread], slots: Sequence[Slot] | None
    ) -> Dequantized:
        is_plain_copy = self.dtype is None and slots is None
        if is_plain_copy:
            return Dequantized(stored)
        model_scales = [key for slot in slots or () if "scale" in (key := str(slot.key(self.side)))]
        scales = [key for key in stored if "scale" in key]
        applied_by_model = {key for key in scales if any(_differ_by_prefix(key, own) for own in model_scales)}
        return dequantized({**stored, **unread}, applied_by_model)


def _differ_by_prefix(first: str, second: str) -> bool:
    """At most by one, which a wrapper or a rule may add or remove."""
    return f".{first}".endswith(f".{second}") or second.endswith(f".{first}")


def _account_for_scales(plan: TensorPlan, weights: Dequantized, stored: Mapping[str, StoredTensor]) -> None:
    for entry in plan.entries:
        if entry.source in weights.scale_of and entry.target:
            entry.source_dtype = stored[entry.source].dtype.name
            entry.actions = [*(action for action in entry.actions if action not in ("kept", "cast")), "cast"]
            entry.note = entry.note or f"multiplied by {weights.scale_of[entry.source]}"
    for key, scale_key in weights.scale_of.items():
        plan.entries.append(source_entry(scale_key, stored[scale_key], "dropped", f"multiplied into {key}"))
