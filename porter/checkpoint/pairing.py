"""What verification needs: any weights file as a PyTorch state dict."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from porter.checkpoint.account import ERRORS, CheckpointResult
from porter.checkpoint.choosing import choose_weights
from porter.checkpoint.conversion import Conversion
from porter.checkpoint.inference import side_of_keys
from porter.checkpoint.mismatch import mismatch_error
from porter.checkpoint.reading import open_checkpoint
from porter.checkpoint.rules import Rules
from porter.checkpoint.tree import node_at, tensors_of
from porter.mapping import Table
from porter.runtime.pairing.slots import module_slots


def read_state_dict(
    source: Path,
    module: Any,
    *,
    table: Table,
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
    side = checkpoint.side or side_of_keys(tensors_of(state))
    slots = module_slots(module, table)
    plan = Conversion(side, "torch", Rules(rename, transpose, drop), table).plan(state, slots)
    if any(entry.status in ERRORS for entry in plan.entries):
        result = CheckpointResult(str(source), "", checkpoint.format, "torch", "torch", tensors=plan.entries)
        raise mismatch_error(result, slots, side, "torch")
    return {name: tensor.to_torch() for name, tensor in plan.tensors.items()}
