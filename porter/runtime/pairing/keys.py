"""Pairing a model's slots with the keys of a file, or of the original."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from porter.mapping import Table, settings
from porter.runtime.pairing.slots import Slot, cell_slots, module_slots, unescaped
from porter.runtime.paths import join, last_name, names_in, parent_of
from porter.runtime.tensors import Framework, Layer, Shape


def match_keys(
    available: Sequence[str], slots: Sequence[Slot], side: Framework, reserved: Collection[str]
) -> dict[int, str]:
    """The key for each slot that has one, by the slot's position. `side` says whose keys are available."""
    wrappers = settings("checkpoints")["wrappers"]

    def loosely(key: str) -> str:
        parents = [name for name in names_in(parent_of(key)) if name not in wrappers]
        return join(*(unescaped(name, reserved) for name in (*parents, last_name(key))))

    found: dict[int, str] = {}
    for spell in (str, loosely):
        by_spelling = _grouped(set(available) - set(found.values()), spell)
        for index, wanted in _wanted_keys(slots, side):
            if index not in found and len(by_spelling.get(spell(wanted), ())) == 1:
                found[index] = by_spelling.pop(spell(wanted))[0]
    return found


def _wanted_keys(slots: Sequence[Slot], side: Framework) -> Iterator[tuple[int, str]]:
    """Best first: a file may also have the other framework's names."""
    other_side: Framework = "mindspore" if side == "torch" else "torch"
    for naming in (side, other_side):
        for index, slot in enumerate(slots):
            if key := slot.key(naming):
                yield index, key
    for index, slot in enumerate(slots):
        for key in slot.other_torch_keys:
            yield index, key


def _grouped(keys: Iterable[str], trait: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = defaultdict(list)
    for key in keys:
        groups[trait(key)].append(key)
    return groups


def alike_groups(
    original: Mapping[str, Hashable], ported: Mapping[str, Hashable]
) -> Iterator[tuple[list[str], list[str]]]:
    """For what names do not pair: the keys with one trait, where both sides have equally many of them."""
    ported_groups = _grouped(ported, ported.__getitem__)
    for trait, keys in _grouped(original, original.__getitem__).items():
        if len(keys) == len(ported_groups.get(trait, ())):
            yield keys, ported_groups[trait]


def squeezed(shape: Sequence[int] | None) -> Shape:
    """Axes of size 1 do not count: a Conv1d's weight has one more in MindSpore."""
    return tuple(size for size in shape or () if size != 1)


def pair_tensors(module: Layer, cell: Layer, table: Table) -> list[Slot]:
    """One slot for each key of either state dict, paired by name alone, as a converted checkpoint would be.

    `shape` is what the Cell needs, in PyTorch's layout. Where `torch_key` is None, the Cell's tensor is a placeholder
    holding `fill`, or has no partner if `fill` is None. Where `cell_key` is None, `why` says why the Cell needs no such
    tensor, and is empty if it should have had one.
    """
    originals = {slot.torch_key: slot for slot in module_slots(module, table) if slot.torch_key}
    slots = [slot for slot in cell_slots(cell, table) if slot.cell_key]
    found = match_keys(list(originals), slots, "torch", table.reserved_names)
    paired = [replace(slot, torch_key=found.get(index)) for index, slot in enumerate(slots)]
    taken = set(found.values())
    return paired + [replace(slot, cell_key=None) for key, slot in originals.items() if key not in taken]


@dataclass
class PairedKeys:
    keys: dict[str, str]  # from the original's to the port's
    missing: list[str]  # the original's that should have had a partner


def pair_with_cell(shapes: Mapping[str, Shape], cell: Layer, table: Table) -> PairedKeys:
    """The original's tensors by name, and what is left by shape and order, since a hand port may rename things."""
    slots = cell_slots(cell, table)
    found = match_keys(list(shapes), slots, "torch", table.reserved_names)
    settled = set(found.values())
    settled.update(key for key in shapes if last_name(key) in settings("checkpoints")["restored"])
    spare = _grouped([key for key in shapes if key not in settled], lambda key: squeezed(shapes[key]))
    keys = {}
    for index, slot in enumerate(slots):
        if slot.cell_key is None:
            continue
        fitting = spare.get(squeezed(slot.shape))
        if index not in found and slot.fill is None and fitting:
            found[index] = fitting.pop(0)
            settled.add(found[index])
        if index not in found:
            continue
        if squeezed(shapes[found[index]]) == squeezed(slot.shape):
            keys[found[index]] = slot.cell_key
        else:
            settled.remove(found[index])
    return PairedKeys(keys, missing=[key for key in shapes if key not in settled])
