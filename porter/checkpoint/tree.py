"""The nesting of a checkpoint: dicts, lists, tuples and Namespaces around tensors and plain values."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from porter.checkpoint.tensors import StoredTensor
from porter.errors import PorterError

Side = Literal["torch", "mindspore"]
KeyPath = tuple[Any, ...]


@dataclass(frozen=True)
class Unread:
    """Stands for a pickled object that only its own code could rebuild."""

    what: str


@dataclass
class Checkpoint:
    tree: Any
    format: str
    side: Side | None  # whose names the keys are, if the format tells
    files: tuple[Any, ...] = ()
    model: Any = None  # the whole model of a trusted pickle


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, Namespace):
        return list(vars(node).items())
    if isinstance(node, dict):
        return list(node.items())
    return list(enumerate(node)) if isinstance(node, list | tuple) else []


def walk(node: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    yield path, node
    for key, child in children(node):
        yield from walk(child, (*path, key))


def rebuilt(node: Any, change: Callable[[KeyPath, Any], Any], path: KeyPath = ()) -> Any:
    """Copy the tree. Where `change` returns another object, that takes the node's place."""
    changed = change(path, node)
    if changed is not node or not isinstance(node, Namespace | dict | list | tuple):
        return changed
    items = {key: rebuilt(child, change, (*path, key)) for key, child in children(node)}
    if isinstance(node, Namespace):
        return Namespace(**items)
    return type(node)(items if isinstance(node, dict) else items.values())


def is_optimizer_state(node: Any) -> bool:
    return isinstance(node, dict) and "param_groups" in node and "state" in node


def tensors_of(node: dict[Any, Any]) -> dict[str, StoredTensor]:
    return {key: value for key, value in node.items() if isinstance(key, str) and isinstance(value, StoredTensor)}


def state_dicts(tree: Any) -> dict[KeyPath, dict[Any, Any]]:
    """The dicts that look like a model's weights."""
    found = dict(_dicts_of_tensors(tree, ()))
    weighty = {path: node for path, node in found.items() if _holds_weights(node)}
    learned = {path: node for path, node in weighty.items() if not all(t.is_numpy for t in tensors_of(node).values())}
    pure = {path: node for path, node in (learned or weighty).items() if _is_pure(node)}
    return pure or learned or weighty or found


def choose_weights(tree: Any, key: str | None, source: str) -> KeyPath:
    """The path of the state dict to convert: the one that `key` names, or the only one."""
    candidates = state_dicts(tree)
    choices = ", ".join(dotted(path) or "(top level)" for path in candidates)
    if not candidates:
        raise PorterError(f"{source} holds no named tensors.", "Pass a file that was saved from a state_dict.")
    if key is not None:
        for path, _ in _dicts_of_tensors(tree, ()):
            if dotted(path) == key:
                return path
        remedy = "Its tensors are at the top level: leave out --key." if () in candidates else f"Choices: {choices}."
        raise PorterError(f"{source} has no weights under {key!r}.", remedy)
    if len(candidates) > 1:
        raise PorterError(f"{source} holds several sets of weights: {choices}.", "Choose one with --key.")
    return next(iter(candidates))


NO_WEIGHTS: KeyPath = (object(),)  # where the weights are in a file of data


def node_at(tree: Any, path: KeyPath) -> Any:
    if path is NO_WEIGHTS:
        return {}
    for key in path:
        tree = vars(tree)[key] if isinstance(tree, Namespace) else tree[key]
    return tree


def _dicts_of_tensors(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, dict[Any, Any]]]:
    if is_optimizer_state(node):
        return
    if isinstance(node, dict) and tensors_of(node):
        yield path, node
    for key, child in children(node):
        yield from _dicts_of_tensors(child, (*path, key))


def _holds_weights(node: dict[Any, Any]) -> bool:
    """Tells weights from metrics (scalars) and random states (integers)."""
    return any(tensor.shape and tensor.dtype.is_float for tensor in tensors_of(node).values())


def _is_pure(node: dict[Any, Any]) -> bool:
    return all(isinstance(value, StoredTensor) or str(key).endswith("_extra_state") for key, value in node.items())
