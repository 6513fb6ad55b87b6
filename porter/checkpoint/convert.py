"""The whole job: open, plan, check, write."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from porter.checkpoint.account import ERRORS, CheckpointResult
from porter.checkpoint.dtypes import cast_target
from porter.checkpoint.formats.ckpt import loads_stock
from porter.checkpoint.inference import side_of_keys
from porter.checkpoint.layout import model_slots
from porter.checkpoint.mismatch import mismatch_error
from porter.checkpoint.plan import source_entry
from porter.checkpoint.reading import open_checkpoint
from porter.checkpoint.rules import Rules
from porter.checkpoint.storage import ChecksummedStorage
from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.training import carry_training_state, leave_out_training_state
from porter.checkpoint.tree import (
    NO_WEIGHTS,
    Checkpoint,
    Unread,
    choose_weights,
    dotted,
    node_at,
    state_dicts,
    tensors_of,
    walk,
)
from porter.checkpoint.weights import Conversion
from porter.checkpoint.writing import Output, Progress, choose_format, parse_size
from porter.errors import PorterError
from porter.runtime import framework_of, load_model


def convert_checkpoint(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    model: Any = None,
    *,
    key: str | None = None,
    rename: Mapping[str, str] | Sequence[str] = (),
    transpose: Sequence[str] = (),
    drop: Sequence[str] = (),
    dtype: str | None = None,
    to: str | None = None,
    shard_size: int | str | None = None,
    weights_only: bool = False,
    allow_missing: bool = False,
    trust_pickle: bool = False,
    dry_run: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> CheckpointResult:
    """Convert weights between PyTorch and MindSpore, and account for every tensor.

    `model` is a Cell, a Module or a MODEL string; without it, layers are told by their keys and shapes. The other
    arguments are the options of `porter checkpoint`. A missing or misshapen tensor raises PorterError before anything
    is written, with the account in its `result`; `ok` is false if anything else needs a person.
    """
    rules, cast = Rules(rename, transpose, drop), cast_target(dtype) if dtype else None
    shard_bytes = None if shard_size is None else parse_size(shard_size)
    checkpoint = open_checkpoint(Path(source), trust_pickle)
    selects = model is not None or key or rename or transpose or drop or dtype or shard_size or weights_only
    if not selects and _is_data(checkpoint.tree) and choose_format(Path(target), "torch", to, False)[0] == "ckpt":
        return _copy_data(checkpoint, str(source), Path(target), force, dry_run, progress)
    path = choose_weights(checkpoint.tree, key, str(source))
    state = node_at(checkpoint.tree, path)
    side = checkpoint.side or side_of_keys(tensors_of(state))
    kind, to_side = choose_format(Path(target), side, to, shard_bytes is not None)
    model = load_model(model) if isinstance(model, str) else checkpoint.model if model is None else model
    slots = None if model is None else model_slots(model)

    conversion = Conversion(side, to_side, rules, cast)
    plan = conversion.plan(state, slots)
    result = CheckpointResult(str(source), str(target), checkpoint.format, kind, to_side, dotted(path) or None)
    result.tensors, result.warnings, result.notes = [*plan.entries], [*plan.warnings, *rules.unused()], [*plan.notes]
    fatal = ERRORS - {"missing"} if allow_missing and plan.tensors else ERRORS
    if any(entry.status in fatal for entry in plan.entries):
        raise mismatch_error(result, slots or (), side, to_side)
    if not plan.tensors:
        raise PorterError(f"No tensor of {source} is left to write.", "Check --drop, and that the model has weights.")

    tree: Any = plan.tensors
    others: dict[str, StoredTensor] = {}
    if weights_only or kind == "safetensors":
        why = "--weights-only was given" if weights_only else "safetensors holds only weights"
        leave_out_training_state(checkpoint.tree, path, why, result)
        path = ()
    else:
        tree, others = carry_training_state(checkpoint.tree, path, plan, conversion, slots, result)
    if checkpoint.model is not None:
        result.notes.append("The pickled model became its state dict: build the model, and load that into it.")
    if kind == "ckpt":
        result.notes += _loading_notes(Path(target), plan.tensors, model)

    output = Output(Path(target), kind, to_side, tree, path, shard_bytes)
    output.check(checkpoint.files, force or dry_run)
    result.tensor_bytes = output.tensor_bytes
    if not dry_run:
        output.write(progress)
        result.written = [str(file) for file in output.paths]
    _account_for_overflow({**plan.tensors, **others}, result)
    result.warnings += _checksum_warnings(tree)
    return result


def _is_data(tree: Any) -> bool:
    """Tensors without names, as from `torch.save((images, labels), ...)`."""
    kinds = {type(node) for _, node in walk(tree)}
    return StoredTensor in kinds and Unread not in kinds and not state_dicts(tree)


def _copy_data(
    checkpoint: Checkpoint, source: str, target: Path, force: bool, dry_run: bool, progress: Progress | None
) -> CheckpointResult:
    result = CheckpointResult(source, str(target), checkpoint.format, "ckpt", "mindspore")
    tensors = {dotted(path) or "(top level)": n for path, n in walk(checkpoint.tree) if isinstance(n, StoredTensor)}
    result.tensors = [
        replace(source_entry(name, tensor, "kept"), target=name, shape=tensor.shape, dtype=tensor.dtype.name)
        for name, tensor in tensors.items()
    ]
    result.notes.append("The file holds data and no model's weights, so only ms_compat.load reads it.")
    output = Output(target, "ckpt", "mindspore", checkpoint.tree, NO_WEIGHTS, None)
    output.check(checkpoint.files, force or dry_run)
    result.tensor_bytes = output.tensor_bytes
    if not dry_run:
        output.write(progress)
        result.written = [str(target)]
    result.warnings += _checksum_warnings(checkpoint.tree)
    return result


def _account_for_overflow(tensors: Mapping[str, StoredTensor], result: CheckpointResult) -> None:
    for entry in result.tensors:
        tensor = tensors.get(entry.target or "")
        if tensor is not None and tensor.cast and (count := tensor.count_overflow()):
            entry.actions.append("overflowed")
            entry.note = f"{count:,} of {tensor.count:,} values became infinite in {tensor.dtype.name}"


def _checksum_warnings(tree: Any) -> list[str]:
    """No error, because PyTorch never checks these sums and loads such a file."""
    return [
        f"{dotted(path)} does not match its CRC in the source, so its values may be damaged."
        for path, node in walk(tree)
        if isinstance(node, StoredTensor) and isinstance(node.storage, ChecksummedStorage) and node.storage.failed
    ]


def _loading_notes(target: Path, tensors: Mapping[str, StoredTensor], model: Any) -> list[str]:
    notes = []
    if target.suffix != ".ckpt":
        notes.append("mindspore.load_checkpoint opens only names that end in .ckpt; ms_compat.load opens any.")
    if empty := [name for name, tensor in tensors.items() if not loads_stock(tensor)]:
        notes.append(
            f"mindspore.load_checkpoint cannot return a tensor of shape (0,), so it will not see {', '.join(empty)}. "
            "Load with ms_compat.load, or with strict=False."
        )
    if model is not None and framework_of(model) == "mindspore":
        keys_of: dict[int, list[str]] = {}
        for key, tensor in model.state_dict().items():
            keys_of.setdefault(id(tensor), []).append(key)
        by_name = {id(p) for _, p in model.parameters_and_names() if p.name in keys_of.get(id(p), ())}
        if skipped := [keys[0] for identity, keys in keys_of.items() if identity not in by_name]:
            notes.append(
                f"Load with load_state_dict: load_param_into_net would miss {len(skipped)} of the model's tensors, "
                f"such as {skipped[0]}. It skips buffers, and goes by a Parameter's .name and not by its path."
            )
    return notes
