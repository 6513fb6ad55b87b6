"""Slots without a model: what the keys and shapes of a checkpoint tell about its layers."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from porter.checkpoint.layout import (
    Slot,
    cell_path,
    filler,
    joined,
    row_named,
    slot_of_torch_key,
    slots_of_cell_keys,
)
from porter.checkpoint.tensors import Shape
from porter.checkpoint.tree import Side
from porter.mapping import Row, settings

Pattern = Mapping[str, Any]


def side_of_keys(keys: Mapping[str, object]) -> Side:
    names = set(settings("checkpoints")["mindspore_names"])
    return "mindspore" if any(key.rpartition(".")[2] in names for key in keys) else "torch"


def inferred_slots(shapes: Mapping[str, Shape], side: Side) -> tuple[list[Slot], list[str]]:
    """The slots of a state dict with `side`'s keys, and the assumptions made."""
    patterns = _recognise(shapes, side)

    def row_at(path: str) -> Row | None:
        return row_named(patterns[path].get("layer", "")) if path in patterns else None

    if side == "torch":
        slots = [slot_of_torch_key(key, shapes[key], row_at, lambda path: cell_path(path, row_at)) for key in shapes]
        for path, pattern in patterns.items():
            row = row_at(path)
            for name, rule in row.parameters.items() if row else ():
                if row and rule.to and rule.fill is not None and joined(path, name) not in shapes:
                    shape = shapes[joined(path, next(iter(pattern["has"])))]
                    slots.append(filler(row, name, cell_path(path, row_at), shape))
    else:
        slots = [replace(slot, fill=None) if slot.cell_key else slot for slot in slots_of_cell_keys(shapes, row_at)]
    doubts = {
        joined(path, name): p["ambiguous"] for path, p in patterns.items() if "ambiguous" in p for name in p["has"]
    }
    slots = [replace(slot, ambiguous=doubts.get(slot.key(side) or "", "")) for slot in slots]
    return slots, list(dict.fromkeys(pattern["assumes"] for pattern in patterns.values() if "assumes" in pattern))


def _recognise(shapes: Mapping[str, Shape], side: Side) -> dict[str, Pattern]:
    own_names: dict[str, set[str]] = defaultdict(set)
    for key in shapes:
        *parents, name = key.split(".")
        own_names[".".join(parents)].add(name)
        for depth in range(len(parents)):
            own_names.setdefault(".".join(parents[:depth]), set())
    ranks = {len(shape) for key, shape in shapes.items() if key.rpartition(".")[2] == "weight"}
    kernels = {shape[2:] for key, shape in shapes.items() if key.endswith("weight") and len(shape) == 4}
    # Beside kernels with several rows, and no sign of a Conv1d, a 1x1 kernel is a Conv2d.
    only_images = any(rows > 1 for rows, _ in kernels) and not any(rows == 1 < width for rows, width in kernels)
    found: dict[str, Pattern] = {}
    for path, names in own_names.items():
        for pattern in settings("checkpoints")[f"{side}_patterns"]:
            if _fits(pattern, path, names, shapes):
                if "flat_axis" in pattern and only_images:
                    pattern = {"has": {}, "assumes": "Beside 2-D convolutions, a 1x1 kernel is taken for a Conv2d."}
                elif "doubt_if_rank" in pattern and pattern["doubt_if_rank"] not in ranks:
                    pattern = {field: value for field, value in pattern.items() if field != "ambiguous"}
                found[path] = pattern
                break
    return found


def _fits(pattern: Pattern, path: str, names: set[str], shapes: Mapping[str, Shape]) -> bool:
    for name, rank in pattern["has"].items():
        shape = shapes.get(joined(path, name))
        if shape is None or rank not in (0, len(shape)):
            return False
        if "flat_axis" in pattern and shape[pattern["flat_axis"]] != 1:
            return False
    if "child_of" in pattern and joined(path.rpartition(".")[0], pattern["child_of"]) not in shapes:
        return False
    return names <= {*pattern["has"], *pattern.get("may_have", ())}
