"""The slots of `porter.runtime.pairing`, with the built-in table."""

from typing import Any

from porter.mapping import Row, load_table
from porter.runtime.pairing import slots
from porter.runtime.pairing.rows import layer_rows
from porter.runtime.pairing.slots import (
    RowAt,
    Slot,
    cell_path,
    filler,
    slot_of_torch_key,
    slots_of_cell_keys,
    torch_path,
)
from porter.runtime.paths import join as joined

__all__ = ["RowAt", "Slot", "cell_path", "filler", "joined", "slot_of_torch_key", "slots_of_cell_keys", "torch_path"]


def row_named(name: str) -> Row | None:
    return layer_rows(load_table()).named(name)


def module_slots(module: Any) -> list[Slot]:
    return slots.module_slots(module, load_table())


def cell_slots(cell: Any) -> list[Slot]:
    return slots.cell_slots(cell, load_table())


def model_slots(model: Any) -> list[Slot]:
    return slots.model_slots(model, load_table())
