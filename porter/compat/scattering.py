"""Reading and writing at given places."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .creation import as_number
from .in_place import assign


def nonzero(input: ms.Tensor, *, as_tuple: bool = False) -> Any:
    if not as_tuple:
        return ops.nonzero(input) if input.ndim else ops.nonzero(input.reshape(1))[:, :0]
    places = ops.nonzero(input if input.ndim else input.reshape(1))
    return tuple(places[:, axis] for axis in range(places.shape[1]))


def where(condition: ms.Tensor, input: Any = None, other: Any = None, *, self: Any = None) -> Any:
    if other is None:
        return nonzero(condition, as_tuple=True)
    return ops.where(condition.bool(), self if input is None else input, other)


def gather(input: ms.Tensor, dim: int, index: ms.Tensor, *, sparse_grad: bool = False) -> ms.Tensor:
    return input.gather(dim, index)


def take(input: ms.Tensor, index: ms.Tensor) -> ms.Tensor:
    return ops.gather(input.flatten(), ops.where(index < 0, index + input.numel(), index), 0)


def take_along_dim(input: ms.Tensor, indices: ms.Tensor, dim: Any = None) -> ms.Tensor:
    if dim is None:
        return take(input, indices.flatten())
    shape = [m if n == 1 else n for n, m in zip(input.shape, indices.shape)]
    input, indices = (part.broadcast_to(_resized(shape, dim, part.shape[dim])) for part in (input, indices))
    return input.gather(dim, indices)


def _resized(shape: Any, dim: int, length: int) -> tuple[int, ...]:
    return tuple(length if axis == dim % len(shape) else n for axis, n in enumerate(shape))


def _updates(input: ms.Tensor, dim: int, index: ms.Tensor, src: Any) -> ms.Tensor:
    """One value for each index. MindSpore would let an index out of range pass."""
    if not 0 <= int(index.min()) <= int(index.max()) < input.shape[dim]:
        raise IndexError(f"an index is out of bounds for axis {dim} with size {input.shape[dim]}")
    if not isinstance(src, ms.Tensor):
        return ops.full(index.shape, as_number(src), dtype=input.dtype)
    return src if src.shape == index.shape else src[tuple(slice(n) for n in index.shape)]


def scatter(
    input: ms.Tensor, dim: int, index: ms.Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> ms.Tensor:
    """PyTorch's `src` may be a number, or larger than `index`."""
    if not index.numel():
        return ms.Tensor.copy(input)
    updates = _updates(input, dim, index, value if src is None else src)
    if reduce == "multiply":
        return scatter_reduce(input, dim, index, updates, "prod")
    return ops.tensor_scatter_elements(input, index, updates, dim % input.ndim, reduce or "none")


def scatter_add(input: ms.Tensor, dim: int, index: ms.Tensor, src: ms.Tensor) -> ms.Tensor:
    return scatter(input, dim, index, src, reduce="add")


def scatter_reduce(
    input: ms.Tensor, dim: int, index: ms.Tensor, src: ms.Tensor, reduce: str, *, include_self: bool = True
) -> ms.Tensor:
    if not index.numel():
        return ms.Tensor.copy(input)
    updates = _updates(input, dim, index, src)
    counts = scatter_add(ops.zeros_like(input), dim, index, ops.ones_like(updates))
    if reduce in ("sum", "mean"):
        total = scatter_add(input if include_self else input.masked_fill(counts > 0, 0), dim, index, updates)
        divisor = 1 if reduce == "sum" else (counts + int(include_self)).clamp(min=1)
        return total / divisor if input.is_floating_point() else total // divisor
    places = list(np.indices(index.shape))
    places[dim] = index.asnumpy()
    targets = np.ravel_multi_index(places, input.shape).reshape(-1)
    own = np.arange(input.numel()) if include_self else np.flatnonzero(counts.asnumpy() == 0)
    values = ops.cat(
        [updates.flatten(), ops.gather(input.flatten(), ms.Tensor(own), 0)] if len(own) else [updates.flatten()]
    )
    return _reduce_groups(values, np.concatenate([targets, own]), reduce).reshape(input.shape)


def _reduce_groups(values: ms.Tensor, groups: Any, reduce: str) -> ms.Tensor:
    """Lay each group out as a row, padded with a value that changes nothing, and reduce the rows."""
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    filled = np.arange(sizes.max()) < sizes[:, None]
    places = np.zeros(filled.shape, np.int64)
    places[filled] = order
    rows = ops.gather(values, ms.Tensor(places), 0)
    if reduce == "prod":
        return rows.masked_fill(ms.Tensor(~filled), 1).prod(1).to(values.dtype)
    sign = {"amax": 1, "amin": -1}[reduce]
    floor = -np.inf if values.is_floating_point() else (values * sign).min().item()
    return (rows * sign).masked_fill(ms.Tensor(~filled), floor).amax(1) * sign


def _along(index: ms.Tensor, dim: int, shape: tuple[int, ...]) -> ms.Tensor:
    """A 1-D index along `dim`, repeated over the other axes."""
    return index.long().reshape(_resized([1] * len(shape), dim, -1)).broadcast_to(_resized(shape, dim, index.numel()))


def index_add(input: ms.Tensor, dim: int, index: ms.Tensor, source: ms.Tensor, *, alpha: Any = 1) -> ms.Tensor:
    return scatter_add(input, dim, _along(index, dim, input.shape), (source * alpha).to(input.dtype))


def index_copy(input: ms.Tensor, dim: int, index: ms.Tensor, source: ms.Tensor) -> ms.Tensor:
    return scatter(input, dim, _along(index, dim, input.shape), source)


def index_reduce(
    input: ms.Tensor, dim: int, index: ms.Tensor, source: ms.Tensor, reduce: str, *, include_self: bool = True
) -> ms.Tensor:
    return scatter_reduce(input, dim, _along(index, dim, input.shape), source, reduce, include_self=include_self)


def index_fill(input: ms.Tensor, dim: int, index: ms.Tensor, value: Any) -> ms.Tensor:
    chosen = np.zeros(input.shape[dim], bool)
    chosen[index.asnumpy()] = True
    return input.masked_fill(ms.Tensor(chosen.reshape(_resized([1] * input.ndim, dim, -1))), value)


def put(input: ms.Tensor, index: ms.Tensor, source: ms.Tensor, accumulate: bool = False) -> ms.Tensor:
    places = ops.where(index < 0, index + input.numel(), index).flatten()
    return scatter(input.flatten(), 0, places, source.flatten(), reduce="add" if accumulate else None).reshape(
        input.shape
    )


def _put_at(input: ms.Tensor, locate: Any, values: ms.Tensor, accumulate: bool = False) -> ms.Tensor:
    """`locate` picks the places from an array of the input's flat positions."""
    places = np.array(locate(np.arange(input.numel()).reshape(input.shape)))
    values = values.reshape(()) if not places.ndim else values.broadcast_to(places.shape)
    return put(input, ms.Tensor(places), values.to(input.dtype), accumulate) if places.size else ms.Tensor.copy(input)


def index_put(input: ms.Tensor, indices: Any, values: ms.Tensor, accumulate: bool = False) -> ms.Tensor:
    return _put_at(input, lambda places: places[tuple(index.asnumpy() for index in indices)], values, accumulate)


def select_scatter(input: ms.Tensor, src: ms.Tensor, dim: int, index: int) -> ms.Tensor:
    return _put_at(input, lambda places: places.take(index, dim), src)


def slice_scatter(
    input: ms.Tensor, src: ms.Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> ms.Tensor:
    return _put_at(input, lambda places: places.take(np.arange(input.shape[dim])[start:end:step], dim), src)


def diagonal_scatter(input: ms.Tensor, src: ms.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> ms.Tensor:
    return _put_at(input, lambda places: places.diagonal(offset, dim1, dim2), src)


def masked_scatter(input: ms.Tensor, mask: ms.Tensor, source: ms.Tensor) -> ms.Tensor:
    input = input.broadcast_to(np.broadcast_shapes(input.shape, mask.shape))
    chosen = np.broadcast_to(mask.asnumpy().astype(bool), input.shape)
    return _put_at(input, lambda places: places[chosen], source.flatten()[: int(chosen.sum())])


def fill_diagonal_(tensor: ms.Tensor, fill_value: Any, wrap: bool = False) -> ms.Tensor:
    chosen = np.zeros(tensor.shape, bool)
    np.fill_diagonal(chosen, True, wrap)
    return assign(tensor, ms.Tensor.copy(tensor).masked_fill(ms.Tensor(chosen), fill_value))
