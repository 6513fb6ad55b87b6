"""Reading and writing at given places."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import mint, ops

from .axes import with_length
from .compiled_layers import runs_on_ascend
from .creation import as_number
from .empty_tensors import with_zero_gradient
from .in_place import assign
from .python_numbers import number_for


def nonzero(input: ms.Tensor, *, as_tuple: bool = False) -> Any:
    """With `as_tuple`, MindSpore's has no CPU kernel."""
    places = ops.nonzero(input if input.ndim else input.reshape(1))
    if as_tuple:
        return tuple(places[:, axis] for axis in range(places.shape[1]))
    return places if input.ndim else places[:, :0]


def where(
    condition: ms.Tensor,
    input: ms.Tensor | float | None = None,
    other: ms.Tensor | float | None = None,
    *,
    self: ms.Tensor | float | None = None,
) -> Any:
    """`self` is PyTorch's keyword for an `input` that is a number."""
    if other is None:
        return nonzero(condition, as_tuple=True)
    return ops.where(condition.bool(), self if input is None else input, other)


def gather(input: ms.Tensor, dim: int, index: ms.Tensor, *, sparse_grad: bool = False) -> ms.Tensor:
    return input.gather(dim, index)


def _from_the_front(input: ms.Tensor, flat_index: ms.Tensor) -> ms.Tensor:
    """A negative index would get no gradient."""
    return ops.where(flat_index < 0, flat_index + input.numel(), flat_index)


def take(input: ms.Tensor, index: ms.Tensor) -> ms.Tensor:
    return ops.gather(input.flatten(), _from_the_front(input, index), 0)


def take_along_dim(input: ms.Tensor, indices: ms.Tensor, dim: int | None = None) -> ms.Tensor:
    if dim is None:
        return take(input, indices.flatten())
    shape = np.broadcast_shapes(with_length(input.shape, dim, 1), with_length(indices.shape, dim, 1))
    values = input.broadcast_to(with_length(shape, dim, input.shape[dim]))
    return values.gather(dim, indices.broadcast_to(with_length(shape, dim, indices.shape[dim])))


def _updates(input: ms.Tensor, dim: int, index: ms.Tensor, src: ms.Tensor | float | None) -> ms.Tensor:
    """One value for each index. MindSpore would let an index out of range pass."""
    if int(index.min()) < 0 or int(index.max()) >= input.shape[dim]:
        raise IndexError(f"an index is out of bounds for axis {dim} with size {input.shape[dim]}")
    if not isinstance(src, ms.Tensor):
        return ops.full(index.shape, as_number(src), dtype=input.dtype)
    if src.shape == index.shape:
        return src
    return src[tuple(slice(length) for length in index.shape)]


def _unchanged(input: ms.Tensor, src: ms.Tensor | float | None) -> ms.Tensor:
    """The result of writing at no places."""
    copy = ms.Tensor.copy(input)
    return with_zero_gradient(copy, src) if isinstance(src, ms.Tensor) else copy


def scatter(
    input: ms.Tensor,
    dim: int,
    index: ms.Tensor,
    src: ms.Tensor | float | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> ms.Tensor:
    """PyTorch's `src` may be a number, or larger than `index`."""
    if index.numel() == 0:
        return _unchanged(input, src)
    updates = _updates(input, dim, index, value if src is None else src)
    if reduce == "multiply":
        return scatter_reduce(input, dim, index, updates, "prod")
    axis = int(dim) % input.ndim
    if not runs_on_ascend():  # on CPU, mint.scatter goes wrong once it has been called with another axis
        return ops.tensor_scatter_elements(input, index, updates, axis, reduce or "none")
    # There that operator cannot add, and takes only floats.
    return mint.scatter_add(input, axis, index, updates) if reduce else mint.scatter(input, axis, index, updates)


def scatter_add(input: ms.Tensor, dim: int, index: ms.Tensor, src: ms.Tensor) -> ms.Tensor:
    return scatter(input, dim, index, src, reduce="add")


def scatter_reduce(
    input: ms.Tensor, dim: int, index: ms.Tensor, src: ms.Tensor, reduce: str, *, include_self: bool = True
) -> ms.Tensor:
    if index.numel() == 0:
        return _unchanged(input, src)
    updates = _updates(input, dim, index, src)
    counts = scatter_add(ops.zeros_like(input), dim, index, ops.ones_like(updates))
    if reduce not in ("sum", "mean"):
        takes_part = np.full(input.shape, True) if include_self else counts.asnumpy() == 0
        return _scatter_by_groups(input, takes_part, _flat_targets(input, dim, index), updates, reduce)
    start = input if include_self else input.masked_fill(counts > 0, 0)
    total = scatter_add(start, dim, index, updates)
    if reduce == "sum":
        return total
    divisor = (counts + int(include_self)).clamp(min=1)
    return total / divisor if input.is_floating_point() else total // divisor


def _flat_targets(input: ms.Tensor, dim: int, index: ms.Tensor) -> np.ndarray:
    coordinates = list(np.indices(index.shape))
    coordinates[dim] = index.asnumpy()
    return np.ravel_multi_index(coordinates, input.shape).reshape(-1)


def _scatter_by_groups(
    input: ms.Tensor, takes_part: np.ndarray, targets: np.ndarray, updates: ms.Tensor, reduce: str
) -> ms.Tensor:
    """Each element of the result reduces a group: the updates aimed at it, and its old value if that takes part."""
    own = np.flatnonzero(takes_part)
    values = updates.flatten()
    if own.size:
        values = ops.cat([values, ops.gather(input.flatten(), ms.Tensor(own), 0)])
    rows, is_padding = _group_rows(values, np.concatenate([targets, own]))
    if reduce == "prod":
        return rows.masked_fill(is_padding, 1).prod(1).to(values.dtype).reshape(input.shape)
    sign = {"amax": 1, "amin": -1}[reduce]
    lowest = -np.inf if values.is_floating_point() else (values * sign).min().item()
    return ((rows * sign).masked_fill(is_padding, lowest).amax(1) * sign).reshape(input.shape)


def _group_rows(values: ms.Tensor, groups: np.ndarray) -> tuple[ms.Tensor, ms.Tensor]:
    """Each group's values as a row, and a mask of the padding."""
    sizes = np.bincount(groups)
    is_filled = np.arange(sizes.max()) < sizes[:, None]
    places = np.zeros(is_filled.shape, np.int64)
    places[is_filled] = np.argsort(groups, kind="stable")
    return ops.gather(values, ms.Tensor(places), 0), ms.Tensor(~is_filled)


def _spread_index(index: ms.Tensor, dim: int, shape: tuple[int, ...]) -> ms.Tensor:
    """A 1-D index along `dim`, repeated over the other axes."""
    along = index.long().reshape(with_length([1] * len(shape), dim, index.numel()))
    return along.broadcast_to(with_length(shape, dim, index.numel()))


def index_add(input: ms.Tensor, dim: int, index: ms.Tensor, source: ms.Tensor, *, alpha: float = 1) -> ms.Tensor:
    scaled = (source * number_for(source, alpha)).to(input.dtype)
    return scatter_add(input, dim, _spread_index(index, dim, input.shape), scaled)


def index_copy(input: ms.Tensor, dim: int, index: ms.Tensor, source: ms.Tensor) -> ms.Tensor:
    return scatter(input, dim, _spread_index(index, dim, input.shape), source)


def index_reduce(
    input: ms.Tensor, dim: int, index: ms.Tensor, source: ms.Tensor, reduce: str, *, include_self: bool = True
) -> ms.Tensor:
    return scatter_reduce(input, dim, _spread_index(index, dim, input.shape), source, reduce, include_self=include_self)


def index_fill(input: ms.Tensor, dim: int, index: ms.Tensor, value: ms.Tensor | float) -> ms.Tensor:
    length = input.shape[dim]
    places = ops.where(index < 0, index + length, index).reshape(-1) if index.numel() else index
    is_chosen = scatter(ops.zeros(length), 0, places, 1.0) > 0
    return input.masked_fill(is_chosen.reshape(with_length([1] * input.ndim, dim, length)), number_for(input, value))


def put(input: ms.Tensor, index: ms.Tensor, source: ms.Tensor, accumulate: bool = False) -> ms.Tensor:
    places = _from_the_front(input, index).flatten()
    flat = scatter(input.flatten(), 0, places, source.flatten(), reduce="add" if accumulate else None)
    return flat.reshape(input.shape)


def _positions(input: ms.Tensor) -> np.ndarray:
    """The flat position of each element. Indexing this in NumPy tells where a write goes."""
    return np.arange(input.numel()).reshape(input.shape)


def _put_at(input: ms.Tensor, positions: np.ndarray, values: ms.Tensor, accumulate: bool = False) -> ms.Tensor:
    if positions.size == 0:
        return _unchanged(input, values)
    values = values.broadcast_to(positions.shape) if positions.ndim else values.reshape(())
    return put(input, ms.Tensor(np.array(positions)), values.to(input.dtype), accumulate)


def index_put(input: ms.Tensor, indices: Sequence[ms.Tensor], values: ms.Tensor, accumulate: bool = False) -> ms.Tensor:
    arrays = tuple(index.asnumpy() for index in indices)
    return _put_at(input, _positions(input)[arrays], values, accumulate)


def select_scatter(input: ms.Tensor, src: ms.Tensor, dim: int, index: int) -> ms.Tensor:
    return _put_at(input, _positions(input).take(index, dim), src)


def slice_scatter(
    input: ms.Tensor, src: ms.Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> ms.Tensor:
    span = np.arange(input.shape[dim])[start:end:step]
    return _put_at(input, _positions(input).take(span, dim), src)


def diagonal_scatter(input: ms.Tensor, src: ms.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> ms.Tensor:
    return _put_at(input, _positions(input).diagonal(offset, dim1, dim2), src)


def masked_scatter(input: ms.Tensor, mask: ms.Tensor, source: ms.Tensor) -> ms.Tensor:
    input = input.broadcast_to(np.broadcast_shapes(input.shape, mask.shape))
    positions = _positions(input)[np.broadcast_to(mask.asnumpy().astype(bool), input.shape)]
    return _put_at(input, positions, source.flatten()[: positions.size])


def fill_diagonal_(tensor: ms.Tensor, fill_value: float, wrap: bool = False) -> ms.Tensor:
    is_diagonal = np.zeros(tensor.shape, bool)
    np.fill_diagonal(is_diagonal, True, wrap)
    value = number_for(tensor, as_number(fill_value))
    return assign(tensor, ms.Tensor.copy(tensor).masked_fill(ms.Tensor(is_diagonal), value))
