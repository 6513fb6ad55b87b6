"""Which part of a checkpoint is the model. Where that is not clear, the user is asked."""

import re
from collections.abc import Iterator
from typing import Any

from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.tree import KeyPath, children, dotted, is_optimizer_state, is_pickled_layer, tensors_of, walk
from porter.compat.stored_values import SavedObject
from porter.errors import PorterError
from porter.mapping import settings

TRUST_REMEDY = (
    "Save model.state_dict() in PyTorch and convert that; or, if you trust the file to run code on this machine, "
    "pass --trust-pickle."
)
_TOP_LEVEL_KEY = "."
_StateDicts = dict[KeyPath, dict[Any, Any]]


def choose_weights(tree: Any, key: str | None, source: str) -> KeyPath:
    """The path of the state dict to convert: the one that `key` names, or the only likely one."""
    if key is not None:
        return _named_weights(tree, key, source)
    _refuse_whole_models(tree, source)
    candidates = _likely_models(state_dicts(tree))
    if not candidates:
        raise PorterError(f"{source} holds no named tensors.", "Pass a file that was saved from a state_dict.")
    if len(candidates) > 1:
        top_level = f"; `--key {_TOP_LEVEL_KEY}` is the top level" if () in candidates else ""
        cause = f"{source} holds several sets of weights: {_listed(candidates)}."
        raise PorterError(cause, f"Choose one with --key{top_level}.")
    return next(iter(candidates))


def state_dicts(tree: Any) -> _StateDicts:
    """The dicts that may be a model's weights."""
    with_tensors = dict(_dicts_of_tensors(tree, ()))
    with_weights = {path: node for path, node in with_tensors.items() if _holds_weights(node)}
    not_only_arrays = {path: node for path, node in with_weights.items() if not _holds_only_arrays(node)}
    return not_only_arrays or with_weights or with_tensors


def is_loss(path: KeyPath, class_name: str) -> bool:
    """Training scripts often save their criterion, which is a layer but not the model."""
    pattern = settings("checkpoints")["loss_names"]
    names = [class_name.rpartition(".")[2], *map(str, path[-1:])]
    return any(re.search(pattern, name) for name in names)


def _named_weights(tree: Any, key: str, source: str) -> KeyPath:
    wanted = "" if key == _TOP_LEVEL_KEY else key
    for path, _ in _dicts_of_tensors(tree, ()):
        if dotted(path) == wanted:
            return path
    _refuse_whole_models(tree, source)
    candidates = state_dicts(tree)
    if not candidates:
        raise PorterError(f"{source} holds no named tensors.", "Pass a file that was saved from a state_dict.")
    is_flat = list(candidates) == [()]
    remedy = "Its tensors are at the top level: leave out --key." if is_flat else f"Choices: {_listed(candidates)}."
    raise PorterError(f"{source} has no weights under {key!r}.", remedy)


def _listed(candidates: _StateDicts) -> str:
    return ", ".join(dotted(path) or "(top level)" for path in candidates)


def _refuse_whole_models(tree: Any, source: str) -> None:
    has_state_dict = bool(state_dicts(tree))
    for path, layer in _outermost_layers(tree, ()):
        has_tensors = any(isinstance(node, StoredTensor) for _, node in walk(layer))
        is_accessory = has_state_dict and (is_loss(path, layer.name) or not has_tensors)
        if not is_accessory:
            other_way = " --key chooses a state dict beside it." if has_state_dict else ""
            cause = f"{source} holds a whole pickled model ({layer.name}), not only weights."
            raise PorterError(cause, TRUST_REMEDY + other_way)


def _outermost_layers(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, SavedObject]]:
    if is_pickled_layer(node):
        yield path, node
        return
    for key, child in children(node):
        yield from _outermost_layers(child, (*path, key))


def _dicts_of_tensors(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, dict[Any, Any]]]:
    if is_optimizer_state(node) or is_pickled_layer(node):
        return
    if isinstance(node, dict) and tensors_of(node):
        yield path, node
    for key, child in children(node):
        yield from _dicts_of_tensors(child, (*path, key))


def _likely_models(candidates: _StateDicts) -> _StateDicts:
    """Leave out the dicts that are surely accessories, such as a data set's mean and deviation."""
    model_keys = settings("checkpoints")["model_keys"]
    by_custom = {path for path in candidates if path and path[-1] in model_keys}
    by_names = {path for path, node in candidates.items() if _has_parameter_names(node)}
    likely = by_custom | by_names
    if not likely:
        return candidates
    if not by_custom:  # names alone do not speak against something larger
        largest = max(_size(candidates[path]) for path in likely)
        likely |= {path for path, node in candidates.items() if _size(node) > largest}
    return {path: node for path, node in candidates.items() if path in likely}


def _has_parameter_names(node: dict[Any, Any]) -> bool:
    parameter_names = settings("checkpoints")["parameter_names"]
    return any("." in key or key in parameter_names for key in tensors_of(node))


def _size(node: dict[Any, Any]) -> int:
    return sum(tensor.count for tensor in tensors_of(node).values() if tensor.dtype.is_float)


def _holds_weights(node: dict[Any, Any]) -> bool:
    """Tells weights from metrics (scalars) and random states (integers)."""
    return any(tensor.shape and tensor.dtype.is_float for tensor in tensors_of(node).values())


def _holds_only_arrays(node: dict[Any, Any]) -> bool:
    return all(tensor.is_numpy for tensor in tensors_of(node).values())
