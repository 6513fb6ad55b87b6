"""Converting one state dict: the user's rules, then the model's slots or inferred ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from porter.checkpoint.account import Entry
from porter.checkpoint.dtypes import DType
from porter.checkpoint.inference import inferred_slots
from porter.checkpoint.layout import Slot
from porter.checkpoint.mismatch import add_nearest_names
from porter.checkpoint.plan import Plan, make_plan, source_entry
from porter.checkpoint.rules import Rules
from porter.checkpoint.tree import Side, Unread, tensors_of


@dataclass(frozen=True)
class Conversion:
    side: Side
    to: Side
    rules: Rules
    dtype: DType | None = None

    def plan(self, state: Mapping[Any, Any], slots: Sequence[Slot] | None) -> Plan:
        tensors = tensors_of(dict(state))
        # A model may have a child of its own called `module`; matching then sorts that out.
        unwrap = slots is None or not any(str(slot.key(self.side)).startswith("module.") for slot in slots)
        incoming, dropped = self.rules.apply(tensors, unwrap)
        shapes = {key: item.tensor.shape for key, item in incoming.items()}
        assumptions: list[str] = []
        if slots is None and self.side == self.to:
            slots = [Slot(key, key, shape) for key, shape in shapes.items()]
        elif slots is None:
            slots, assumptions = inferred_slots(shapes, self.side)
        plan = make_plan(incoming, slots, self.side, self.to, self.dtype)
        plan.notes += assumptions
        plan.entries += [source_entry(key, tensors[key], "dropped", "matches --drop") for key in dropped]
        for key, value in state.items():
            if isinstance(value, Unread):
                plan.entries.append(Entry(str(key), None, ["unused"], note=f"porter cannot read {value.what}"))
        add_nearest_names(plan.entries, slots, self.side, self.to)
        return plan
