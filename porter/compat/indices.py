"""The parts of an index, in all the types that PyTorch takes."""

from __future__ import annotations

import operator
from typing import Any

import mindspore as ms
import numpy as np


def _bound(value: Any) -> int | None:
    return None if value is None else int(value)


def _index_part(part: Any) -> Any:
    if isinstance(part, slice):
        return slice(_bound(part.start), _bound(part.stop), _bound(part.step))
    if isinstance(part, (list, tuple, range)):
        items = [item.asnumpy() if isinstance(item, ms.Tensor) else item for item in part]
        part = np.array(items) if items else np.zeros(0, np.int64)
    if isinstance(part, (np.ndarray, np.generic)):
        part = ms.Tensor(np.array(part))
    if not isinstance(part, ms.Tensor):
        return part
    if part.dtype in (ms.bool_, ms.uint8):  # PyTorch takes bytes for a mask
        return part.bool()
    return part.long() if part.ndim else operator.index(part.item())


def index_parts(index: Any) -> list[Any]:
    """Each part as an int, a slice of ints, None, `...`, a mask or a tensor of int64."""
    is_list_of_parts = isinstance(index, list) and any(map(_is_whole_part, index))
    parts = index if isinstance(index, tuple) or is_list_of_parts else [index]
    return [_index_part(part) for part in parts]


def _is_whole_part(item: Any) -> bool:
    """PyTorch reads a list with such an item as a tuple: `x[[rows, columns]]` is `x[rows, columns]`."""
    if isinstance(item, (ms.Tensor, np.ndarray)):
        return item.ndim > 0
    return item is None or item is ... or isinstance(item, (slice, list, tuple))


def gives_view(parts: list[Any]) -> bool:
    return not any(isinstance(part, (ms.Tensor, bool)) for part in parts)


def _axes_taken(part: Any) -> int:
    if isinstance(part, ms.Tensor) and part.dtype == ms.bool_:
        return int(part.ndim)
    return 0 if part is None or part is ... or isinstance(part, bool) else 1


def first_axes(parts: list[Any], rank: int) -> list[int]:
    """The axis of the tensor at which each part starts."""
    skipped = rank - sum(map(_axes_taken, parts))
    axes = [0]
    for part in parts:
        axes.append(axes[-1] + (skipped if part is ... else _axes_taken(part)))
    return axes[:-1]


def integers_first(parts: list[Any], rank: int) -> tuple[tuple[Any, ...], list[Any]]:
    """An index of the integers alone, and the parts that are left for its result.

    PyTorch applies integers first. NumPy and MindSpore treat them like index tensors, which moves the result's axes.
    """
    integers: list[Any] = [slice(None)] * rank
    rest = []
    for part, axis in zip(parts, first_axes(parts, rank)):
        if type(part) is int:
            integers[axis] = part
        else:
            rest.append(part)
    return tuple(integers), rest


def chosen_positions(shape: tuple[int, ...], parts: list[Any]) -> np.ndarray:
    """Which elements an index chooses, counted in a flat tensor."""
    integers, rest = integers_first(parts, len(shape))
    on_host = tuple(part.asnumpy() if isinstance(part, ms.Tensor) else part for part in rest)
    positions = np.arange(np.prod(shape, dtype=np.int64)).reshape(shape)
    return np.asarray(np.asarray(positions[integers])[on_host])
