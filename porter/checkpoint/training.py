"""The rest of a training checkpoint: other models, optimizer moments, schedulers and counters."""

from collections.abc import Sequence
from typing import Any

from porter.checkpoint.account import ERRORS, CheckpointResult, Entry
from porter.checkpoint.choosing import state_dicts
from porter.checkpoint.conversion import Conversion
from porter.checkpoint.plan import Plan, source_entry
from porter.checkpoint.tensors import Shape, StoredTensor
from porter.checkpoint.tree import (
    KeyPath,
    Unread,
    children,
    dotted,
    is_optimizer_state,
    is_pickled_layer,
    rebuilt,
    tensors_of,
    walk,
)
from porter.runtime.pairing.slots import Slot


def _is_weight(path: KeyPath, weights_path: KeyPath) -> bool:
    return path[:-1] == weights_path and isinstance(path[-1], str)


def other_entries(tree: Any, weights_path: KeyPath) -> list[str]:
    """The names of what the checkpoint holds beside its weights."""
    names = []
    for depth in range(len(weights_path) + 1):
        for key, child in children(tree):
            is_weight = depth == len(weights_path) and isinstance(key, str) and isinstance(child, StoredTensor | Unread)
            if not is_weight and weights_path[depth : depth + 1] != (key,):
                names.append(dotted((*weights_path[:depth], key)))
        if depth < len(weights_path):
            tree = dict(children(tree))[weights_path[depth]]
    return names


def leave_out_training_state(tree: Any, weights_path: KeyPath, why: str, result: CheckpointResult) -> None:
    for path, node in walk(tree):
        if isinstance(node, StoredTensor) and not _is_weight(path, weights_path):
            result.tensors.append(source_entry(dotted(path), node, "dropped", why))
    if names := other_entries(tree, weights_path):
        result.notes.append(f"Left out, since {why}: {', '.join(names)}.")


def carry_training_state(
    tree: Any,
    weights_path: KeyPath,
    weights: Plan,
    conversion: Conversion,
    slots: Sequence[Slot] | None,
    result: CheckpointResult,
) -> tuple[Any, dict[str, StoredTensor]]:
    """The whole tree around the converted weights, and the other state dicts' tensors by their entries' targets."""
    result.carried = other_entries(tree, weights_path)
    plans = {weights_path: weights}
    for path, state in state_dicts(tree).items():
        if path != weights_path and any(key.endswith(("weight", "gamma", "table")) for key in tensors_of(state)):
            plans[path] = _plan_other_model(path, state, conversion, slots, result)
    layouts = _moment_layouts(plans) if conversion.to == "torch" else {}
    optimizers = {path for path, node in walk(tree) if is_optimizer_state(node)}
    if optimizers and any("transposed" in entry.actions for entry in weights.entries):
        result.warnings.append("The optimizer's moments were not transposed with their weights: pass --weights-only.")

    def convert(path: KeyPath, node: Any) -> Any:
        if path in plans:
            rest = {key: child for key, child in node.items() if not isinstance(key, str) or _is_plain(child)}
            return {
                **plans[path].tensors,
                **{key: rebuilt(child, convert, (*path, key)) for key, child in rest.items()},
            }
        if isinstance(node, Unread):
            result.warnings.append(
                f"{dotted(path)} is {node.what}, which only code can rebuild, and became None. "
                "--weights-only leaves out all but the weights."
            )
            return None
        if is_pickled_layer(node) and "_modules" not in path:
            result.notes.append(
                f"{dotted(path)} is a {node.name}. Its settings are kept, but a port must build its own."
            )
        if isinstance(node, set):
            return {element for element in node if not isinstance(element, Unread | StoredTensor)}
        if not isinstance(node, StoredTensor):
            return node
        is_moment = any(path[: len(optimizer)] == optimizer for optimizer in optimizers)
        return _carry_tensor(dotted(path), node, layouts if is_moment else {}, result)

    others = {
        f"{dotted(path)}.{key}": t
        for path, plan in plans.items()
        if plan is not weights
        for key, t in plan.tensors.items()
    }
    return rebuilt(tree, convert), others


def _is_plain(node: Any) -> bool:
    return not isinstance(node, StoredTensor | Unread)


def _plan_other_model(
    path: KeyPath, state: Any, conversion: Conversion, slots: Sequence[Slot] | None, result: CheckpointResult
) -> Plan:
    """An average of the weights fits the same model; any other network goes by its keys."""
    plan = conversion.plan(state, slots)
    if any(entry.status in ERRORS or entry.status == "unused" for entry in plan.entries):
        plan = conversion.plan(state, None)
    for entry in plan.entries:
        entry.source = entry.source and f"{dotted(path)}.{entry.source}"
        entry.target = entry.target and f"{dotted(path)}.{entry.target}"
    result.tensors += plan.entries
    result.warnings += plan.warnings
    result.notes += [note for note in plan.notes if note not in result.notes]
    return plan


def _moment_layouts(plans: dict[KeyPath, Plan]) -> dict[Shape | None, set[Shape | None]]:
    """What each shape of a Cell's weights became. A moment has the shape of its weight, but not its name."""
    layouts: dict[Shape | None, set[Shape | None]] = {}
    for plan in plans.values():
        for entry in plan.entries:
            if entry.shape and "transposed" not in entry.actions:
                layouts.setdefault(entry.source_shape, set()).add(entry.shape)
    return layouts


def _carry_tensor(
    name: str, tensor: StoredTensor, layouts: dict[Shape | None, set[Shape | None]], result: CheckpointResult
) -> StoredTensor:
    entry = Entry(name, name, ["kept"], tensor.shape, tensor.shape, tensor.dtype.name, tensor.dtype.name)
    shapes = layouts.get(tensor.shape, {tensor.shape})
    if len(shapes) > 1:
        entry.actions, entry.note = ["ambiguous"], "the moment of a Conv1d or of a Conv2d with the same shape"
    elif (shape := next(iter(shapes))) and shape != tensor.shape and len(shape) == len(tensor.shape) - 1:
        axis = next(axis for axis in range(len(tensor.shape)) if tensor.without_axis(axis).shape == shape)
        tensor = tensor.without_axis(axis)
        entry.actions, entry.shape = ["reshaped"], shape
    result.tensors.append(entry)
    return tensor
