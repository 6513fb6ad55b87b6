"""The whole job: open, plan, check, write."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from porter.checkpoint.account import ERRORS, CheckpointResult
from porter.checkpoint.choosing import choose_weights, state_dicts
from porter.checkpoint.conversion import Conversion
from porter.checkpoint.dtypes import cast_target
from porter.checkpoint.formats.torch_trusted import read_model
from porter.checkpoint.inference import side_of_keys
from porter.checkpoint.mismatch import mismatch_error
from porter.checkpoint.plan import TensorPlan, source_entry
from porter.checkpoint.reading import open_checkpoint
from porter.checkpoint.rules import Rules
from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.training import carry_training_state, leave_out_training_state
from porter.checkpoint.tree import NO_WEIGHTS, Checkpoint, Unread, dotted, is_pickled_layer, node_at, tensors_of, walk
from porter.checkpoint.writing import Output, Progress, choose_format, parse_size
from porter.compat.byte_sources import StoredZipMember
from porter.compat.ckpt_files import stock_mindspore_loads
from porter.errors import PorterError
from porter.mapping import Table, table_for
from porter.runtime import framework_of, load_model
from porter.runtime.hub_models import HubModel
from porter.runtime.loading import source_files
from porter.runtime.pairing.slots import Slot, model_slots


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
    mappings: Iterable[str | os.PathLike[str]] | Table = (),
) -> CheckpointResult:
    """Convert weights between PyTorch and MindSpore, and account for every tensor.

    `model` is a Cell, a Module or a MODEL string; without it, layers are told by their keys and shapes. `mappings` are
    files or packs with rows of your own. The other arguments are the options of `porter checkpoint`. A missing or
    misshapen tensor raises PorterError before anything is written, with the account in its `result`; `ok` is false if
    anything else needs a person.
    """
    rules = Rules(rename, transpose, drop)
    cast = cast_target(dtype) if dtype else None
    shard_bytes = None if shard_size is None else parse_size(shard_size)
    table = _table_of(mappings, model)
    checkpoint, model = _open(source, model, trust_pickle)

    asks_for_weights = model is not None or any((key, rename, transpose, drop, dtype, shard_size, weights_only))
    if (
        not asks_for_weights
        and _is_data(checkpoint.tree)
        and choose_format(Path(target), "torch", to, False)[0] == "ckpt"
    ):
        result = _account_of_data(checkpoint, str(source), str(target))
        output = Output(Path(target), "ckpt", "mindspore", checkpoint.tree, NO_WEIGHTS, None)
        _write(output, checkpoint, result, force, dry_run, progress)
        return result

    weights_path = choose_weights(checkpoint.tree, key, str(source))
    state = node_at(checkpoint.tree, weights_path)
    side = checkpoint.side or side_of_keys(tensors_of(state))
    kind, to_side = choose_format(Path(target), side, to, shard_bytes is not None)
    model = _model_of(model, checkpoint)
    slots = None if model is None else model_slots(model, table)
    conversion = Conversion(side, to_side, rules, table, cast)
    plan = conversion.plan(state, slots)

    result = CheckpointResult(str(source), str(target), checkpoint.format, kind, to_side, dotted(weights_path) or None)
    result.tensors += plan.entries
    result.warnings += [*plan.warnings, *rules.unused()]
    result.notes += plan.notes
    _require_fit(plan, slots or (), conversion, result, allow_missing)

    tree: Any = plan.tensors
    other_weights: dict[str, StoredTensor] = {}
    if weights_only or kind == "safetensors":
        why = "--weights-only was given" if weights_only else "safetensors holds only weights"
        leave_out_training_state(checkpoint.tree, weights_path, why, result)
        weights_path = ()
    else:
        tree, other_weights = carry_training_state(checkpoint.tree, weights_path, plan, conversion, slots, result)
    if checkpoint.model is not None:
        result.notes.append("The pickled model became its state dict: build the model, and load that into it.")
    if kind == "ckpt":
        result.notes += _loading_notes(Path(target), plan.tensors, model)

    output = Output(Path(target), kind, to_side, tree, weights_path, shard_bytes)
    _write(output, checkpoint, result, force, dry_run, progress)
    _account_for_overflow({**plan.tensors, **other_weights}, result)
    return result


def _open(source: str | os.PathLike[str], model: Any, trust_pickle: bool) -> tuple[Checkpoint, Any]:
    """transformers renames a checkpoint's keys as it loads them, so its models are read through it."""
    from_hub, guide = HubModel.parse(source), HubModel.parse(model)
    is_own_guide = from_hub and guide and from_hub.name == guide.name
    if from_hub is None or (os.path.isdir(source) and not is_own_guide):
        return open_checkpoint(Path(source), trust_pickle), model
    return read_model(from_hub.build()), None if is_own_guide else model


def _table_of(mappings: Iterable[str | os.PathLike[str]] | Table, model: Any) -> Table:
    if isinstance(mappings, Table):
        return mappings
    return table_for(mappings, near=() if model is None else source_files(model))


def _model_of(given: Any, checkpoint: Checkpoint) -> Any:
    if given is None:
        return checkpoint.model
    return load_model(given) if isinstance(given, str) else given


def _require_fit(
    plan: TensorPlan, slots: Sequence[Slot], conversion: Conversion, result: CheckpointResult, allow_missing: bool
) -> None:
    fatal = ERRORS - {"missing"} if allow_missing and plan.tensors else ERRORS
    if any(entry.status in fatal for entry in plan.entries):
        raise mismatch_error(result, slots, conversion.side, conversion.to)
    if not plan.tensors:
        remedy = "Check --drop, and that the model has weights."
        raise PorterError(f"No tensor of {result.source} is left to write.", remedy)


def _write(
    output: Output,
    checkpoint: Checkpoint,
    result: CheckpointResult,
    force: bool,
    dry_run: bool,
    progress: Progress | None,
) -> None:
    output.check(checkpoint.files, force or dry_run)
    result.tensor_bytes = output.tensor_bytes
    if not dry_run:
        output.write(progress)
        result.written = [str(file) for file in output.paths]
    result.warnings += _checksum_warnings(checkpoint.tree)


def _is_data(tree: Any) -> bool:
    """Tensors without names, as from `torch.save((images, labels), ...)`."""
    nodes = [node for _, node in walk(tree)]
    if any(isinstance(node, Unread) or is_pickled_layer(node) for node in nodes):
        return False
    return any(isinstance(node, StoredTensor) for node in nodes) and not state_dicts(tree)


def _account_of_data(checkpoint: Checkpoint, source: str, target: str) -> CheckpointResult:
    result = CheckpointResult(source, target, checkpoint.format, "ckpt", "mindspore")
    for path, node in walk(checkpoint.tree):
        if isinstance(node, StoredTensor):
            name = dotted(path) or "(top level)"
            entry = source_entry(name, node, "kept")
            result.tensors.append(replace(entry, target=name, shape=node.shape, dtype=node.dtype.name))
    result.notes.append("The file holds data and no model's weights, so only ms_compat.load reads it.")
    return result


def _account_for_overflow(tensors: Mapping[str, StoredTensor], result: CheckpointResult) -> None:
    for entry in result.tensors:
        tensor = tensors.get(entry.target or "")
        if tensor is not None and (count := tensor.count_overflow()):
            entry.actions.append("overflowed")
            entry.note = f"{count:,} of {tensor.count:,} values became infinite in {tensor.dtype.name}"


def _checksum_warnings(tree: Any) -> list[str]:
    """No error, because PyTorch never checks these sums and loads such a file."""
    return [
        f"{dotted(path)} does not match its CRC in the source, so its values may be damaged."
        for path, node in walk(tree)
        if isinstance(node, StoredTensor) and isinstance(node.storage, StoredZipMember) and node.storage.crc_failed
    ]


def _loading_notes(target: Path, tensors: Mapping[str, StoredTensor], model: Any) -> list[str]:
    notes = []
    if target.suffix != ".ckpt":
        notes.append("mindspore.load_checkpoint opens only names that end in .ckpt; ms_compat.load opens any.")
    if empty := [name for name, tensor in tensors.items() if not stock_mindspore_loads(tensor.shape)]:
        notes.append(
            f"mindspore.load_checkpoint cannot return a tensor of shape (0,), so it will not see {', '.join(empty)}. "
            "Load with ms_compat.load, or with strict=False."
        )
    is_cell = model is not None and framework_of(model) == "mindspore"
    if is_cell and (missed := _missed_by_parameter_name(model)):
        notes.append(
            f"Load with load_state_dict: load_param_into_net would miss {len(missed)} of the model's tensors, "
            f"such as {missed[0]}. It skips buffers, and goes by a Parameter's .name and not by its path."
        )
    return notes


def _missed_by_parameter_name(cell: Any) -> list[str]:
    keys_of: dict[int, list[str]] = defaultdict(list)
    for key, tensor in cell.state_dict().items():
        keys_of[id(tensor)].append(key)
    for _, parameter in cell.parameters_and_names():
        if parameter.name in keys_of.get(id(parameter), ()):
            del keys_of[id(parameter)]
    return [keys[0] for keys in keys_of.values()]
