"""Which parameters and inputs a result was computed from. MindSpore's graph has their nodes, but not the tensors."""

from __future__ import annotations

import gc
import sys
import traceback
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import mindspore as ms

from .internals import grad_node, is_graph_leaf, is_tracked, node_id

# By the address of a leaf's node: the tensor, and the node's name if that is unique.
_KNOWN: dict[int, tuple[weakref.ref[ms.Tensor], str | None]] = {}
# By the address of a node that `with_sources` made, for as long as that node lives.
_NARROWED: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def node_address(tensor: ms.Tensor) -> int | None:
    node = grad_node(tensor)
    return None if node is None else node_id(node)


def graph_nodes(results: Iterable[ms.Tensor]) -> dict[int, Any]:
    """Every operation and leaf behind the results, by address."""
    found: dict[int, Any] = {}
    pending = [grad_node(result) for result in results]
    while pending:
        node = pending.pop()
        if node is not None and (address := node_id(node)) not in found:
            found[address] = node
            is_narrowed = address in _NARROWED
            pending += _NARROWED[address].sources if is_narrowed else [source for source, _ in node.next_functions]
    return found


def with_sources(result: ms.Tensor, sources: Sequence[ms.Tensor]) -> ms.Tensor:
    """A compiled graph's result, of which `graph_nodes` knows that it depends on these tensors only."""
    if not sources:
        return ms.ops.stop_gradient(result)

    def hook(gradient: ms.Tensor) -> None:
        """The node holds this function, and nothing else does."""

    vars(hook)["sources"] = [grad_node(source) for source in sources]
    narrowed = result * 1
    narrowed.register_hook(hook)
    _NARROWED[node_id(grad_node(narrowed))] = hook
    return narrowed


def remember_leaf(tensor: ms.Tensor) -> None:
    """Saves the search in `leaves_behind`."""
    if is_tracked(tensor) and is_graph_leaf(tensor):
        node = grad_node(tensor)
        unique_name = None if isinstance(tensor, ms.Parameter) else node.name()
        _KNOWN[node_id(node)] = weakref.ref(tensor), unique_name


def _is_known(address: int, node: Any) -> bool:
    if address not in _KNOWN:
        return False
    reference, name = _KNOWN[address]
    tensor = reference()
    if tensor is None:  # a new node may have the address of an old one
        return bool(name == node.name())
    return node_address(tensor) == address


def _all_objects() -> list[Any]:
    was_frozen = gc.get_freeze_count()
    gc.unfreeze()
    objects = gc.get_objects()
    if was_frozen:
        gc.freeze()
    return objects


def _held(objects: list[Any]) -> list[Any]:
    held = gc.get_referents(*objects)
    for innermost in sys._current_frames().values():
        for frame, _ in traceback.walk_stack(innermost):
            held += frame.f_locals.values()
    return held


def _remember_each(objects: list[Any], base: type) -> None:
    kinds = {kind for kind in set(map(type, objects)) if base in kind.__mro__}
    for value in objects:
        if type(value) in kinds:
            remember_leaf(value)


def _search(nodes: dict[int, Any]) -> None:
    """Plain tensors come last, and only held ones: a look at the leaked result of a failed operation never returns."""
    known = [reference() for reference, _ in _KNOWN.values()]
    objects = _all_objects()
    _KNOWN.clear()
    _remember_each(known, ms.Tensor)
    _remember_each(objects, ms.Parameter)
    if not nodes.keys() <= _KNOWN.keys():
        _remember_each(_held(objects), ms.Tensor)


def leaves_behind(results: Iterable[ms.Tensor]) -> list[ms.Tensor]:
    """The tensors that a backward pass from the results gives a `.grad`. One that nothing holds needs none."""
    nodes = {address: node for address, node in graph_nodes(results).items() if node.is_leaf()}
    if not all(_is_known(address, node) for address, node in nodes.items()):
        _search(nodes)
    tensors = (_KNOWN[address][0]() for address in nodes if address in _KNOWN)
    return [tensor for tensor in tensors if tensor is not None and is_tracked(tensor)]
