"""Extremes, sorting and ranks. MindSpore's indices are int32 and its results plain tuples; PyTorch's are not."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import mint, ops

from .axes import axes_of, reduced_shape
from .compiled_layers import is_compiling, is_empty
from .empty_tensors import constant_from, maximum, minimum

_Kernel = Callable[..., Any]


class ValuesAndIndices(NamedTuple):
    values: ms.Tensor
    indices: ms.Tensor


def _pair(values: ms.Tensor, indices: ms.Tensor) -> Any:
    """A graph cannot make a named tuple."""
    return (values, indices) if is_compiling() else ValuesAndIndices(values, indices)


def _comparable(input: ms.Tensor) -> ms.Tensor:
    """MindSpore does not order booleans."""
    return input.int() if input.dtype == ms.bool_ else input


def _for_no_rows(input: ms.Tensor, dim: int | None, keepdim: bool) -> ValuesAndIndices:
    """One pick from each row of an empty tensor, which is possible only if it has no rows."""
    shape = reduced_shape(input, dim, keepdim)
    if 0 not in shape:
        raise IndexError(f"A tensor of shape {input.shape} has no elements to choose from")
    return _pair(constant_from(shape, 0, input.dtype, input), ops.zeros(shape, ms.int64))


def _extreme(kernel: _Kernel, input: ms.Tensor, dim: int | None, keepdim: bool) -> ms.Tensor | ValuesAndIndices:
    if is_empty(input):
        return _for_no_rows(input, dim, keepdim)
    if dim is None:
        return kernel(_comparable(input)).to(input.dtype)
    values, indices = kernel(_comparable(input), int(dim), bool(keepdim))
    return _pair(values.to(input.dtype), indices)


def _of_two(kernel: _Kernel, input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    if input.dtype == other.dtype == ms.bool_:
        return kernel(input.int(), other.int()).bool()
    return kernel(input, other)


def max_of(
    input: ms.Tensor, dim: int | ms.Tensor | None = None, keepdim: bool = False, *, other: ms.Tensor | None = None
) -> Any:
    """Of the whole tensor, along an axis (with the indices), or of two tensors."""
    if other is not None or isinstance(dim, ms.Tensor):
        return _of_two(maximum, input, dim if other is None else other)
    return _extreme(mint.max, input, dim, keepdim)


def min_of(
    input: ms.Tensor, dim: int | ms.Tensor | None = None, keepdim: bool = False, *, other: ms.Tensor | None = None
) -> Any:
    """Of the whole tensor, along an axis (with the indices), or of two tensors."""
    if other is not None or isinstance(dim, ms.Tensor):
        return _of_two(minimum, input, dim if other is None else other)
    return _extreme(mint.min, input, dim, keepdim)


def _extreme_place(kernel: _Kernel, input: ms.Tensor, dim: int | None, keepdim: bool) -> ms.Tensor:
    if is_empty(input):
        return _for_no_rows(input, dim, keepdim).indices
    if dim is None or input.ndim == 0:
        return kernel(input.flatten(), 0).long().reshape(reduced_shape(input, None, keepdim))
    return kernel(input, int(dim), bool(keepdim)).long()


def argmax(input: ms.Tensor, dim: int | None = None, keepdim: bool = False) -> ms.Tensor:
    return _extreme_place(ops.argmax, input, dim, keepdim)


def argmin(input: ms.Tensor, dim: int | None = None, keepdim: bool = False) -> ms.Tensor:
    return _extreme_place(ops.argmin, input, dim, keepdim)


def aminmax(input: ms.Tensor, *, dim: int | None = None, keepdim: bool = False) -> tuple[ms.Tensor, ms.Tensor]:
    axes = axes_of(input, dim)
    return input.amin(axes, keepdim), input.amax(axes, keepdim)


def argsort(input: ms.Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> ms.Tensor:
    if input.ndim == 0 or is_empty(input):
        return ops.zeros(input.shape, ms.int64)
    axis = int(dim)
    if axis in (-1, input.ndim - 1):
        return ops.argsort(_comparable(input), -1, bool(descending)).long()
    rows = _comparable(input).swapaxes(axis, -1)  # Ascend sorts only the last axis
    return ops.argsort(rows, -1, bool(descending)).swapaxes(axis, -1).long()


def sort(input: ms.Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> ValuesAndIndices:
    order = argsort(ops.stop_gradient(input), dim, descending)
    if input.ndim == 0 or is_empty(input):
        return _pair(input, order)
    return _pair(input.gather(int(dim), order), order)


def topk(input: ms.Tensor, k: int, dim: int | None = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    if input.ndim == 0:
        return sort(input)
    count = int(k)
    axis = -1 if dim is None else int(dim)
    if count > input.shape[axis]:
        raise RuntimeError(f"cannot select {count} of {input.shape[axis]} values")
    if count == 0 or is_empty(input):
        shape = list(input.shape)
        shape[axis] = count
        return _pair(constant_from(tuple(shape), 0, input.dtype, input), ops.zeros(tuple(shape), ms.int64))
    if input.dtype == ms.float32:  # ops.topk rounds other dtypes to this one
        values, indices = ops.topk(input, count, axis, bool(largest))
        return _pair(values, indices.long())
    values, indices = sort(input, axis, largest)
    return _pair(values.narrow(axis, 0, count), indices.narrow(axis, 0, count))


def _picked(input: ms.Tensor, dim: int, indices: ms.Tensor, keepdim: bool) -> ValuesAndIndices:
    """`indices` has one place for each row along `dim`."""
    values = input.gather(dim, indices)
    if keepdim:
        return _pair(values, indices)
    return _pair(values.squeeze(dim), indices.squeeze(dim))


def kthvalue(input: ms.Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    if is_empty(input):
        return _for_no_rows(input, dim, keepdim)
    return _picked(input, dim, argsort(input, dim).narrow(dim, int(k) - 1, 1), keepdim)


def _row_medians(input: ms.Tensor, dim: int, keepdim: bool, skip_nan: bool) -> ValuesAndIndices:
    if is_empty(input):
        return _for_no_rows(input, dim, keepdim)
    array = input.asnumpy()
    is_missing = np.isnan(array)
    known = (~is_missing).sum(dim, keepdims=True)
    ranks = np.maximum(known - 1, 0) // 2
    if not skip_nan:
        ranks = np.where(is_missing.any(dim, keepdims=True), known, ranks)  # NaN sorts last
    order = np.argsort(array, dim, "stable")
    return _picked(input, dim, ms.Tensor(np.take_along_axis(order, ranks, dim)), keepdim)


def _median(input: ms.Tensor, dim: int | None, keepdim: bool, skip_nan: bool) -> ms.Tensor | ValuesAndIndices:
    if dim is not None:
        return _row_medians(input, dim, keepdim, skip_nan)
    if is_empty(input):
        return constant_from((), np.nan, input.dtype, input)
    return _row_medians(input.flatten(), 0, False, skip_nan).values


def median(input: ms.Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of the two middle values; along an axis, with its index."""
    return _median(input, dim, keepdim, skip_nan=False)


def nanmedian(input: ms.Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return _median(input, dim, keepdim, skip_nan=True)


def _last_of_commonest(row: np.ndarray) -> np.ndarray:
    values, counts = np.unique(row, return_counts=True)
    return np.flatnonzero(row == values[counts.argmax()])[-1:]


def mode(input: ms.Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    if is_empty(input):
        return _for_no_rows(input, dim, keepdim)
    places = np.apply_along_axis(_last_of_commonest, dim, input.asnumpy())
    return _picked(input, dim, ms.Tensor(places.copy()), keepdim)


# What each interpolation makes of a rank that falls between two values.
_RANK_ROUNDING: dict[str, _Kernel] = {
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.round,
    "linear": np.asarray,
    "midpoint": np.asarray,
}


def _quantile_ranks(rows: np.ndarray, shares: np.ndarray, skip_nan: bool) -> np.ndarray:
    """Where each share falls in each sorted row. In the rows' dtype, so that ties fall as in PyTorch."""
    length = rows.shape[-1]
    known = (~np.isnan(rows)).sum(-1, keepdims=True)
    ranks = shares.astype(rows.dtype).reshape(-1) * np.maximum(known - 1, 0).astype(rows.dtype)
    return ranks if skip_nan else np.where(known < length, length - 1, ranks)  # NaN sorts last


def _quantile(
    input: ms.Tensor, q: float | ms.Tensor, dim: int | None, keepdim: bool, interpolation: str, skip_nan: bool
) -> ms.Tensor:
    rows = input.flatten() if dim is None else input.movedim(int(dim), -1)
    shares = np.asarray(q.asnumpy() if isinstance(q, ms.Tensor) else q)
    ranks = _RANK_ROUNDING[interpolation](_quantile_ranks(rows.asnumpy(), shares, skip_nan))
    order = np.argsort(rows.asnumpy(), -1, "stable")

    def values_at(whole_ranks: np.ndarray) -> ms.Tensor:
        return rows.gather(-1, ms.Tensor(np.take_along_axis(order, whole_ranks.astype(np.int64), -1)))

    below = values_at(np.floor(ranks))
    above = values_at(np.ceil(ranks))
    weight = 0.5 if interpolation == "midpoint" else ms.Tensor(ranks % 1).to(input.dtype)
    result = below + (above - below) * weight
    return result.movedim(-1, 0).reshape((*shares.shape, *reduced_shape(input, dim, keepdim)))


def quantile(
    input: ms.Tensor,
    q: float | ms.Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> ms.Tensor:
    return _quantile(input, q, dim, keepdim, interpolation, skip_nan=False)


def nanquantile(
    input: ms.Tensor,
    q: float | ms.Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> ms.Tensor:
    return _quantile(input, q, dim, keepdim, interpolation, skip_nan=True)


def _running(kernel: _Kernel, input: ms.Tensor, dim: int) -> ValuesAndIndices:
    """The kernels have no backward pass, so only their indices are used."""
    _, indices = kernel(ops.stop_gradient(input), int(dim))
    return _pair(input.gather(int(dim), indices.long()), indices.long())


def cummax(input: ms.Tensor, dim: int) -> ValuesAndIndices:
    return _running(ops.cummax, input, dim)


def cummin(input: ms.Tensor, dim: int) -> ValuesAndIndices:
    return _running(ops.cummin, input, dim)
