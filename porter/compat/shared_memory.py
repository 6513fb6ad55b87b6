"""The memory that a tensor shares with its views: writing into it, and finding the other tensors that use it."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Callable

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .grad_mode import no_grad
from .internals import (
    AutogradFunction,
    copy_into_view,
    indexed_parent,
    own_buffers,
    own_cells,
    own_parameters,
    strided_view,
    wait_for_kernels,
    write_count,
)

# MindSpore keeps no list of a tensor's views, so `other_users` looks for them. These bound the time that it takes.
_SEARCHED_OBJECTS = 2000
_SEARCHED_LEVELS = 4  # as in `trainer.model.head.cache`
_SEARCHED_ITEMS = 200  # of one container, from its end


def owns_its_memory(tensor: ms.Tensor) -> bool:
    return tensor.is_contiguous() and tensor.untyped_storage().nbytes() == tensor.nbytes


def contiguous(tensor: ms.Tensor) -> ms.Tensor:
    """The tensor itself if it has no gaps. MindSpore's method also copies a view that starts further in."""
    step = 1
    for size, stride in reversed(list(zip(tensor.shape, tensor.stride()))):
        if size > 1 and stride != step:
            return tensor.contiguous()
        step *= size
    return tensor


def memory_address(tensor: ms.Tensor) -> int | None:
    """Equal for a tensor and its views. None for one that has no memory yet."""
    if tensor.has_init or not tensor.numel():
        return None
    return tensor.untyped_storage().data_ptr()


def memory_positions(tensor: ms.Tensor) -> np.ndarray:
    """Where each element lies in the tensor's memory."""
    positions = np.array(tensor.storage_offset())
    for size, step in zip(tensor.shape, tensor.stride()):
        positions = positions[..., None] + np.arange(size) * step
    return positions


def memory_size(tensor: ms.Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.itemsize


def _whole_memory(tensor: ms.Tensor) -> ms.Tensor:
    return strided_view(tensor, (memory_size(tensor),), (1,), 0)


@no_grad()
def overwrite(tensor: ms.Tensor, value: ms.Tensor) -> None:
    """Change the values under every name and view, and leave the history. `value` has the same shape and dtype."""
    for lazy in (tensor, value):
        if lazy.has_init:
            lazy.init_data()
    if not owns_its_memory(value) or memory_address(value) == memory_address(tensor):
        value = ms.Tensor.copy(value)
    if owns_its_memory(tensor):
        ops.stop_gradient(tensor).copy_(value)  # on the tensor itself it would count as a write
    else:
        copy_into_view(tensor, value)
    if tensor.device == "CPU":
        wait_for_kernels()  # `tolist` and NumPy read the memory under another name without waiting


@no_grad()
def move_to_new_memory(tensors: list[ms.Tensor]) -> None:
    """Give tensors that share memory a copy of it, since the backward pass may still need the old values."""
    memory = _whole_memory(tensors[0]).copy()
    for tensor in tensors:
        tensor.data = strided_view(memory, tensor.shape, tuple(tensor.stride()), tensor.storage_offset())


@no_grad()
def views_among(tensor: ms.Tensor, others: list[ms.Tensor]) -> list[ms.Tensor]:
    """Those of `others` that no `.data` or `detach()` separates from the tensor: they count a write to it."""
    if not others:
        return []
    wait_for_kernels()  # a write is counted when it runs
    before = [write_count(other) for other in others]
    memory = _whole_memory(tensor)
    memory.copy_(memory.copy())
    wait_for_kernels()
    return [other for other, count in zip(others, before) if write_count(other) != count]


class _WithHistory(AutogradFunction):
    @staticmethod
    def forward(ctx: Any, source: ms.Tensor, boxed: list[ms.Tensor]) -> ms.Tensor:
        return ops.stop_gradient(boxed[0])

    @staticmethod
    def backward(ctx: Any, gradient: ms.Tensor) -> Any:
        return gradient, None


def with_history(tensor: ms.Tensor, source: ms.Tensor) -> ms.Tensor:
    """A tensor in the memory of `tensor`, whose gradient goes to `source`."""
    return _WithHistory.apply(source, [tensor])  # in a list, it does not count as an input


def _is_users_code(module_name: Any) -> bool:
    return not str(module_name).startswith(("mindspore", "numpy", __name__.rpartition(".")[0] + "."))


def _variables() -> Iterator[Any]:
    """The values of the running functions' variables, the innermost first."""
    frame = inspect.currentframe()
    modules: dict[int, dict[str, Any]] = {}
    while frame is not None:
        if _is_users_code(frame.f_globals.get("__name__")):
            yield from list(frame.f_locals.values())
            modules[id(frame.f_globals)] = frame.f_globals
        frame = frame.f_back
    for variables in modules.values():
        yield from list(variables.values())


def _parent(tensor: ms.Tensor) -> Iterable[Any]:
    return indexed_parent(tensor)[:1]


def _last_items(items: Any) -> Iterable[Any]:
    return itertools.islice(reversed(items), _SEARCHED_ITEMS)


def _last_values(items: dict[Any, Any]) -> Iterable[Any]:
    return _last_items(dict.values(items))


def _attributes(value: Any) -> Iterable[Any]:
    return _last_values(object.__getattribute__(value, "__dict__"))


def _cell_parts(cell: nn.Cell) -> Iterable[Any]:
    registered = [*own_buffers(cell).values(), *own_parameters(cell).values(), *own_cells(cell).values()]
    filled = [item for item in vars(cell).values() if not (isinstance(item, (dict, list, tuple)) and not item)]
    return [*registered, *filled]


@functools.lru_cache(maxsize=1024)
def _opener(kind: type) -> Callable[[Any], Iterable[Any]] | None:
    """How to get at what an object of this type holds; None if it can hold no tensor of the program's."""
    for base, opener in ((ms.Tensor, _parent), ((list, tuple, deque), _last_items), (dict, _last_values)):
        if issubclass(kind, base):
            return opener
    if issubclass(kind, nn.Cell):
        return _cell_parts
    is_plain_object = kind.__dictoffset__ and kind.__module__ != "builtins" and not issubclass(kind, type)
    return _attributes if is_plain_object and _is_users_code(kind.__module__) else None


def _reachable_tensors(level: list[Any]) -> Iterator[ms.Tensor]:
    """Breadth first, so that the bounds cut off only what is deeply nested."""
    seen: dict[int, Any] = {}
    for depth in range(_SEARCHED_LEVELS + 1):
        below: list[Any] = []
        for value in level:
            kind: type = type(value)
            opener = _opener(kind)
            if opener is None or id(value) in seen:
                continue
            seen[id(value)] = value
            if opener is _parent:
                yield value
            if depth < _SEARCHED_LEVELS and len(seen) + len(below) < _SEARCHED_OBJECTS:
                below += opener(value)
        level = below


def other_users(tensor: ms.Tensor) -> list[ms.Tensor]:
    """The other tensors in this one's memory, as far as the variables of the running functions lead to them."""
    address, parents = memory_address(tensor), [tensor]
    while (parent := indexed_parent(parents[-1])[0]) is not None:
        parents.append(parent)
    others = (other for other in _reachable_tensors([*parents, *_variables()]) if other is not tensor)
    return [other for other in others if other.dtype == tensor.dtype and memory_address(other) == address]
