"""Taking the leaves out of nested lists, tuples and dicts, and putting others in their places."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, Callable

_LEAF = object()


def _is_named_tuple(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def tree_map(func: Callable[[Any], Any], tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> Any:
    """A subclass of a container is a leaf, as in PyTorch."""
    kind = type(tree)
    if is_leaf and is_leaf(tree):
        return func(tree)
    if kind in (list, tuple, deque):
        return kind(tree_map(func, item, is_leaf) for item in tree)
    if _is_named_tuple(tree):
        return kind(*(tree_map(func, item, is_leaf) for item in tree))
    if kind in (dict, OrderedDict, defaultdict):
        mapped = tree.copy()
        mapped.update({key: tree_map(func, item, is_leaf) for key, item in tree.items()})
        return mapped
    return func(tree)


def tree_flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Any]:
    """The leaves, and the same nesting with a blank for each."""
    leaves = []

    def take(leaf: Any) -> object:
        leaves.append(leaf)
        return _LEAF

    return leaves, tree_map(take, tree, is_leaf)


def tree_unflatten(leaves: Iterable[Any], treespec: Any) -> Any:
    leaves = list(leaves)
    if len(leaves) != len(tree_flatten(treespec)[0]):
        raise ValueError(f"The nesting has no place for {len(leaves)} leaves.")
    remaining: Iterator[Any] = iter(leaves)
    return tree_map(lambda _: next(remaining), treespec)
