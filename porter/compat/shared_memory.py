"""The memory that a tensor shares with its views: writing into it, and finding the other tensors that use it."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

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
    write_count,
)

# MindSpore keeps no list of a tensor's views, so `other_users` looks for them. These bound a search to about 1 ms.
_SEARCHED_OBJECTS = 4000
_SEARCHED_ITEMS = 200  # of one container, from its end


def owns_its_memory(tensor: ms.Tensor) -> bool:
    return tensor.is_contiguous() and tensor.untyped_storage().nbytes() == tensor.nbytes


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


@no_grad()
def move_to_new_memory(tensors: list[ms.Tensor]) -> None:
    """Give tensors that share memory a copy of it, since the backward pass may still need the old values."""
    memory = _whole_memory(tensors[0]).copy()
    for tensor in tensors:
        tensor.data = strided_view(memory, tensor.shape, tuple(tensor.stride()), tensor.storage_offset())


@no_grad()
def views_among(tensor: ms.Tensor, others: list[ms.Tensor]) -> list[ms.Tensor]:
    """Those of `others` that no `.data` or `detach()` separates from the tensor: they count a write to it."""
    before = [write_count(other) for other in others]
    memory = _whole_memory(tensor)
    memory.copy_(memory.copy())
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
    frame, modules = inspect.currentframe(), {}
    while frame is not None:
        if _is_users_code(frame.f_globals.get("__name__")):
            yield from list(frame.f_locals.values())
            modules[id(frame.f_globals)] = frame.f_globals
        frame = frame.f_back
    for variables in modules.values():
        yield from list(variables.values())


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)  # `isinstance` would run the code of a proxy object
    if issubclass(kind, ms.Tensor):
        return indexed_parent(value)[:1]
    if issubclass(kind, (list, tuple)):
        return itertools.islice(reversed(value), _SEARCHED_ITEMS)
    if issubclass(kind, dict):
        return itertools.islice(reversed(dict.values(value)), _SEARCHED_ITEMS)
    if issubclass(kind, nn.Cell):
        plain = [item for item in vars(value).values() if issubclass(type(item), (ms.Tensor, list))]
        return [*own_buffers(value).values(), *own_parameters(value).values(), *plain, *own_cells(value).values()]
    if kind.__dictoffset__ and kind.__module__ != "builtins" and not issubclass(kind, type):
        return [object.__getattribute__(value, "__dict__")]
    return ()


def _reachable(start: Iterable[Any]) -> Iterator[Any]:
    """Breadth first, so that the bound cuts off only what is deeply nested."""
    found = {id(value): value for value in start}
    queue = list(found.values())
    for value in queue:
        yield value
        if len(queue) < _SEARCHED_OBJECTS:
            parts = {id(part): part for part in _parts(value) if id(part) not in found}
            found.update(parts)
            queue.extend(parts.values())


def other_users(tensor: ms.Tensor) -> list[ms.Tensor]:
    """The other tensors in this one's memory, as far as the variables of the running functions lead to them."""
    address = memory_address(tensor)
    tensors = (value for value in _reachable([tensor, *_variables()]) if issubclass(type(value), ms.Tensor))
    candidates = (other for other in tensors if other is not tensor and other.dtype == tensor.dtype)
    return [other for other in candidates if memory_address(other) == address]
