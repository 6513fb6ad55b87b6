"""The rest of a training checkpoint: other models, optimizer moments, schedulers and counters."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from porter.checkpoint.account import CheckpointResult, TensorEntry
from porter.checkpoint.choosing import state_dicts
from porter.checkpoint.conversion import Conversion
from porter.checkpoint.plan import TensorPlan, source_entry
from porter.checkpoint.tensors import Shape, StoredTensor
from porter.checkpoint.tree import (
    KeyPath,
    Unread,
    children,
    dotted,
    is_optimizer_state,
    is_pickled_layer,
    node_at,
    rebuilt,
    tensors_of,
    walk,
)
from porter.runtime.pairing.slots import Slot

_WEIGHT_ENDINGS = ("weight", "gamma", "table")  # a dict without such a key is no network


def _is_weight(path: KeyPath, weights_path: KeyPath) -> bool:
    return path[:-1] == weights_path and isinstance(path[-1], str)


def _is_in_plan(key: Any, child: Any) -> bool:
    """Whether the plan of a state dict accounts for this item of it."""
    return isinstance(key, str) and isinstance(child, StoredTensor | Unread)


def other_entries(tree: Any, weights_path: KeyPath) -> list[str]:
    """The names of what the checkpoint holds beside its weights."""
    names = []
    for depth, step in enumerate(weights_path):
        parent = weights_path[:depth]
        names += [dotted((*parent, key)) for key, _ in children(node_at(tree, parent)) if key != step]
    state = node_at(tree, weights_path)
    return names + [dotted((*weights_path, key)) for key, child in state.items() if not _is_in_plan(key, child)]


def leave_out_training_state(tree: Any, weights_path: KeyPath, why: str, result: CheckpointResult) -> None:
    for path, node in walk(tree):
        if isinstance(node, StoredTensor) and not _is_weight(path, weights_path):
            result.tensors.append(source_entry(dotted(path), node, "dropped", why))
    if names := other_entries(tree, weights_path):
        result.notes.append(f"Left out, since {why}: {', '.join(names)}.")


def carry_training_state(
    tree: Any,
    weights_path: KeyPath,
    weights: TensorPlan,
    conversion: Conversion,
    slots: Sequence[Slot] | None,
    result: CheckpointResult,
) -> tuple[Any, dict[str, StoredTensor]]:
    """The whole tree around the converted weights, and the other state dicts' tensors by their entries' targets."""
    result.carried = other_entries(tree, weights_path)
    plans = {weights_path: weights}
    other_weights: dict[str, StoredTensor] = {}
    for path, state in state_dicts(tree).items():
        if path != weights_path and any(key.endswith(_WEIGHT_ENDINGS) for key in tensors_of(state)):
            plans[path] = _plan_other_model(path, state, conversion, slots, result)
            other_weights |= {dotted((*path, key)): tensor for key, tensor in plans[path].tensors.items()}
    optimizers = [path for path, node in walk(tree) if is_optimizer_state(node)]
    if optimizers and any("transposed" in entry.actions for entry in weights.entries):
        result.warnings.append("The optimizer's moments were not transposed with their weights: pass --weights-only.")
    # A port's optimizer takes moments in either layout; PyTorch's takes only its own.
    moment_shapes = _converted_shapes(plans.values()) if conversion.to == "torch" else {}
    return rebuilt(tree, _Carrier(plans, optimizers, moment_shapes, result).convert), other_weights


def _plan_other_model(
    path: KeyPath, state: Any, conversion: Conversion, slots: Sequence[Slot] | None, result: CheckpointResult
) -> TensorPlan:
    """An average of the weights fits the same model; any other network goes by its keys."""
    plan = conversion.plan(state, slots)
    if any(entry.is_error or entry.status == "unused" for entry in plan.entries):
        plan = conversion.plan(state, None)
    for entry in plan.entries:
        entry.source = entry.source and dotted((*path, entry.source))
        entry.target = entry.target and dotted((*path, entry.target))
    result.tensors += plan.entries
    result.warnings += plan.warnings
    result.notes += [note for note in plan.notes if note not in result.notes]
    return plan


def _converted_shapes(plans: Iterable[TensorPlan]) -> dict[Shape, set[Shape]]:
    """What each shape among the weights became. A moment has the shape of its weight, but not its name."""
    shapes: dict[Shape, set[Shape]] = defaultdict(set)
    for plan in plans:
        for entry in plan.entries:
            if entry.source_shape and entry.shape and "transposed" not in entry.actions:
                shapes[entry.source_shape].add(entry.shape)
    return dict(shapes)


@dataclass
class _Carrier:
    """Gives each node of the source's tree its place in the output, and accounts for it."""

    plans: dict[KeyPath, TensorPlan]
    optimizers: list[KeyPath]
    moment_shapes: dict[Shape, set[Shape]]
    result: CheckpointResult

    def convert(self, path: KeyPath, node: Any) -> Any:
        if path in self.plans:
            return self._state_dict(path, node)
        if isinstance(node, StoredTensor):
            return self._tensor(path, node)
        if isinstance(node, Unread):
            self.result.warnings.append(
                f"{dotted(path)} is {node.what}, which only code can rebuild, and became None. "
                "--weights-only leaves out all but the weights."
            )
            return None
        if isinstance(node, set):
            return {element for element in node if not isinstance(element, Unread | StoredTensor)}
        is_outermost_layer = is_pickled_layer(node) and "_modules" not in path
        if is_outermost_layer:
            note = f"{dotted(path)} is a {node.name}. Its settings are kept, but a port must build its own to run it."
            self.result.notes.append(note)
        return node

    def _state_dict(self, path: KeyPath, node: dict[Any, Any]) -> dict[Any, Any]:
        converted: dict[Any, Any] = dict(self.plans[path].tensors)
        for key, child in node.items():
            if not _is_in_plan(key, child):
                converted[key] = rebuilt(child, self.convert, (*path, key))
        return converted

    def _tensor(self, path: KeyPath, tensor: StoredTensor) -> StoredTensor:
        name = dotted(path)
        entry = TensorEntry(name, name, ["kept"], tensor.shape, tensor.shape, tensor.dtype.name, tensor.dtype.name)
        self.result.tensors.append(entry)
        is_moment = any(path[: len(optimizer)] == optimizer for optimizer in self.optimizers)
        if not is_moment or tensor.shape not in self.moment_shapes:
            return tensor
        shape, *other_shapes = self.moment_shapes[tensor.shape]
        if other_shapes:
            entry.actions = ["ambiguous"]
            entry.note = "the moment of a Conv1d or of a Conv2d with the same shape"
            return tensor
        for axis in range(len(tensor.shape)):
            if tensor.without_axis(axis).shape == shape:
                entry.actions = ["reshaped"]
                entry.shape = shape
                return tensor.without_axis(axis)
        return tensor
