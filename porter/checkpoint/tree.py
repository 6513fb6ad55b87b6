"""The nesting of a checkpoint: containers and saved objects around tensors and plain values."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from porter.checkpoint.tensors import StoredTensor
from porter.compat.stored_values import ElementType, SavedObject, StoredValues

Side = Literal["torch", "mindspore"]
KeyPath = tuple[Any, ...]
NO_WEIGHTS: KeyPath = (object(),)  # where the weights are in a file of data


@dataclass(frozen=True)
class Unread:
    """Stands for a pickled object that only its own code could rebuild."""

    what: str


@dataclass
class Checkpoint:
    tree: Any
    format: str
    side: Side | None  # whose names the keys are, if the format tells
    files: tuple[Path, ...] = ()
    model: Any = None  # the whole model of a trusted pickle


class TreeValues:
    """The `ValueBuilder` of a conversion: tensors stay in their file, and objects stay data."""

    def tensor(self, stored: StoredValues) -> StoredTensor:
        return StoredTensor.of(stored)

    def parameter(self, tensor: Any, requires_grad: bool) -> Any:
        return tensor

    def array(self, stored: StoredValues) -> StoredTensor:
        return StoredTensor.of(stored, is_numpy=True)

    def dtype(self, dtype: ElementType) -> ElementType:
        return dtype

    def path(self, text: str) -> str:
        return text

    def instance(self, saved: SavedObject) -> Any:
        return saved.items or saved  # a subclass of dict, such as Lightning's AttributeDict, becomes a dict

    def pickled(self, content: bytes, records: dict[str | int, Any]) -> Unread:
        return Unread("a pickled object")

    def unreadable_object(self, what: str) -> Unread:
        return Unread(what)

    def unreadable_tensor(self, what: str) -> Unread:
        return Unread(what)


def other_side(side: Side) -> Side:
    return "mindspore" if side == "torch" else "torch"


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, Namespace):
        return list(vars(node).items())
    if isinstance(node, dict):
        return list(node.items())
    if isinstance(node, list | tuple):
        return list(enumerate(node))
    if isinstance(node, SavedObject):
        return [*enumerate([*node.arguments, *node.elements]), *node.attributes.items()]
    return []


def walk(node: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    yield path, node
    for key, child in children(node):
        yield from walk(child, (*path, key))


def rebuilt(node: Any, change: Callable[[KeyPath, Any], Any], path: KeyPath = ()) -> Any:
    """Copy the tree. Where `change` returns another object, that takes the node's place."""
    changed = change(path, node)
    if changed is not node:
        return changed
    items = {key: rebuilt(child, change, (*path, key)) for key, child in children(node)}
    if isinstance(node, Namespace):
        return Namespace(**items)
    if isinstance(node, defaultdict):
        return items
    if isinstance(node, dict):
        return type(node)(items)
    if isinstance(node, list | tuple):
        return type(node)(items.values())
    if isinstance(node, SavedObject):
        numbered = [items[index] for index in range(len(node.arguments) + len(node.elements))]
        arguments, elements = numbered[: len(node.arguments)], numbered[len(node.arguments) :]
        attributes = {name: items[name] for name in node.attributes}
        return replace(node, arguments=tuple(arguments), elements=elements, attributes=attributes)
    return node


def node_at(tree: Any, path: KeyPath) -> Any:
    if path is NO_WEIGHTS:
        return {}
    for key in path:
        tree = dict(children(tree))[key]
    return tree


def is_optimizer_state(node: Any) -> bool:
    return isinstance(node, dict) and "param_groups" in node and "state" in node


def is_pickled_layer(node: Any) -> bool:
    return isinstance(node, SavedObject) and (node.is_layer or node.is_torchscript)


def tensors_of(node: dict[Any, Any]) -> dict[str, StoredTensor]:
    return {key: value for key, value in node.items() if isinstance(key, str) and isinstance(value, StoredTensor)}
