"""What verification needs: any weights file as a PyTorch state dict, and a Module's tensors paired with its Cell's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from porter.checkpoint.account import ERRORS, CheckpointResult
from porter.checkpoint.inference import side_of_keys
from porter.checkpoint.layout import Slot, cell_slots, module_slots
from porter.checkpoint.mismatch import mismatch_error
from porter.checkpoint.plan import match_keys
from porter.checkpoint.reading import open_checkpoint
from porter.checkpoint.rules import Rules
from porter.checkpoint.tree import choose_weights, node_at, tensors_of
from porter.checkpoint.weights import Conversion


def read_state_dict(
    source: Path,
    module: Any,
    *,
    key: str | None = None,
    rename: Mapping[str, str] | Sequence[str] = (),
    transpose: Sequence[str] = (),
    drop: Sequence[str] = (),
    trust_pickle: bool = False,
) -> dict[str, Any]:
    """Torch tensors that `module.load_state_dict` takes strictly, from a file of either framework.

    Raises PorterError if one is missing or misshapen. Tensors for which the module has no place are left out.
    """
    checkpoint = open_checkpoint(Path(source), trust_pickle)
    state = node_at(checkpoint.tree, choose_weights(checkpoint.tree, key, str(source)))
    side, slots = checkpoint.side or side_of_keys(tensors_of(state)), module_slots(module)
    plan = Conversion(side, "torch", Rules(rename, transpose, drop)).plan(state, slots)
    if any(entry.status in ERRORS for entry in plan.entries):
        result = CheckpointResult(str(source), "", checkpoint.format, "torch", "torch", tensors=plan.entries)
        raise mismatch_error(result, slots, side, "torch")
    return {name: tensor.to_torch() for name, tensor in plan.tensors.items()}


def pair_tensors(module: Any, cell: Any) -> list[Slot]:
    """One slot for each key of either state dict, by the Cell's real layers, so a hand-written port pairs too.

    The Cell's tensor at `cell_key` is the Module's at `torch_key` with an axis of size 1 at `insert_axis`, if that is
    set. `shape` is what the Cell needs, in PyTorch's layout: compare it with the Module's. Where `torch_key` is None,
    the Cell's tensor is a placeholder holding `fill`, or has no partner if `fill` is None. Where `cell_key` is None,
    `why` says why the Cell needs no such tensor, and is empty if it should have had one.
    """
    originals = {slot.torch_key: slot for slot in module_slots(module) if slot.torch_key}
    slots = [slot for slot in cell_slots(cell) if slot.cell_key]
    found = match_keys(list(originals), slots, "torch")
    paired = [replace(slot, torch_key=found.get(index)) for index, slot in enumerate(slots)]
    taken = set(found.values())
    return paired + [replace(slot, cell_key=None) for key, slot in originals.items() if key not in taken]
