"""Extremes, sorting and ranks. MindSpore's indices are int32 and its results plain tuples; PyTorch's are not."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import mint, ops

from .reductions import axes_of


class ValuesAndIndices(NamedTuple):
    values: ms.Tensor
    indices: ms.Tensor


def _extreme(function: Callable[..., Any], input: ms.Tensor, dim: Any, keepdim: bool) -> Any:
    comparable = input.int() if input.dtype == ms.bool_ else input
    if isinstance(dim, ms.Tensor):
        both_masks = input.dtype == dim.dtype == ms.bool_
        return function(comparable, dim.int()).bool() if both_masks else function(input, dim)
    if dim is None:
        return function(comparable).to(input.dtype)
    values, indices = function(comparable, int(dim), bool(keepdim))
    return ValuesAndIndices(values.to(input.dtype), indices)


def max_of(input: ms.Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    return _extreme(mint.max, input, dim if other is None else other, keepdim)


def min_of(input: ms.Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    return _extreme(mint.min, input, dim if other is None else other, keepdim)


def _place(function: Callable[..., Any], input: ms.Tensor, dim: Any, keepdim: bool) -> ms.Tensor:
    if dim is None or not input.ndim:
        return function(input.flatten(), 0).long().reshape((1,) * input.ndim if keepdim else ())
    return function(input, int(dim), bool(keepdim)).long()


def argmax(input: ms.Tensor, dim: Any = None, keepdim: bool = False) -> ms.Tensor:
    return _place(ops.argmax, input, dim, keepdim)


def argmin(input: ms.Tensor, dim: Any = None, keepdim: bool = False) -> ms.Tensor:
    return _place(ops.argmin, input, dim, keepdim)


def aminmax(input: ms.Tensor, *, dim: Any = None, keepdim: bool = False) -> tuple[ms.Tensor, ms.Tensor]:
    return input.amin(axes_of(input, dim), keepdim), input.amax(axes_of(input, dim), keepdim)


def argsort(input: ms.Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> ms.Tensor:
    if not input.ndim or not input.numel():
        return ops.zeros(input.shape, ms.int64)
    return ops.argsort(input.int() if input.dtype == ms.bool_ else input, int(dim), bool(descending)).long()


def sort(input: ms.Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> ValuesAndIndices:
    order = argsort(ops.stop_gradient(input), dim, descending)
    return ValuesAndIndices(input.gather(int(dim), order) if input.ndim and input.numel() else input, order)


def topk(input: ms.Tensor, k: int, dim: Any = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    k, dim = int(k), -1 if dim is None else int(dim)
    if not input.ndim:
        return sort(input)
    if k > input.shape[dim]:
        raise RuntimeError(f"cannot select {k} of {input.shape[dim]} values")
    if k and input.dtype == ms.float32:
        values, indices = ops.topk(input, k, dim, bool(largest))
        return ValuesAndIndices(values, indices.long())
    return ValuesAndIndices(*(part.narrow(dim, 0, k) for part in sort(input, dim, largest)))  # ops.topk rounds these


def _picked(input: ms.Tensor, dim: int, indices: Any, keepdim: bool) -> ValuesAndIndices:
    """`indices` has one place for each row along `dim`."""
    parts = (input.gather(dim, indices), indices)
    return ValuesAndIndices(*(part if keepdim else part.squeeze(dim) for part in parts))


def kthvalue(input: ms.Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    return _picked(input, dim, argsort(input, dim).narrow(dim, int(k) - 1, 1), keepdim)


def _median(input: ms.Tensor, dim: Any, keepdim: bool, *, skip_nan: bool) -> Any:
    if dim is None:
        return _median(input.flatten(), 0, False, skip_nan=skip_nan).values
    array = input.asnumpy()
    missing = np.isnan(array)
    known = (~missing).sum(dim, keepdims=True)
    ranks = np.maximum(known - 1, 0) // 2
    if not skip_nan:
        ranks = np.where(missing.any(dim, keepdims=True), known, ranks)  # NaN sorts last
    return _picked(input, dim, ms.Tensor(np.take_along_axis(np.argsort(array, dim, "stable"), ranks, dim)), keepdim)


def median(input: ms.Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The lower of the two middle values."""
    return _median(input, dim, keepdim, skip_nan=False)


def nanmedian(input: ms.Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    return _median(input, dim, keepdim, skip_nan=True)


def mode(input: ms.Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    def last_of_commonest(row: Any) -> Any:
        values, counts = np.unique(row, return_counts=True)
        return np.flatnonzero(row == values[counts.argmax()])[-1:]

    return _picked(input, dim, ms.Tensor(np.apply_along_axis(last_of_commonest, dim, input.asnumpy()).copy()), keepdim)


def _quantile(input: ms.Tensor, q: Any, dim: Any, keepdim: bool, interpolation: str, *, skip_nan: bool) -> ms.Tensor:
    rows = input.flatten() if dim is None else input.movedim(dim, -1)
    array, shares = rows.asnumpy(), np.asarray(q.asnumpy() if isinstance(q, ms.Tensor) else q)
    known = (~np.isnan(array)).sum(-1, keepdims=True)
    ranks = shares.astype(array.dtype).reshape(-1) * np.maximum(known - 1, 0).astype(array.dtype)
    if not skip_nan:
        ranks = np.where(known < array.shape[-1], array.shape[-1] - 1, ranks)  # NaN sorts last
    rounding = {"lower": np.floor, "higher": np.ceil, "nearest": np.round, "linear": None, "midpoint": None}
    ranks = (rounding[interpolation] or np.asarray)(ranks)
    order = np.argsort(array, -1, "stable")
    below, above = (
        rows.gather(-1, ms.Tensor(np.take_along_axis(order, side(ranks).astype(np.int64), -1)))
        for side in (np.floor, np.ceil)
    )
    weight = 0.5 if interpolation == "midpoint" else ms.Tensor(ranks % 1).to(input.dtype)
    axes = axes_of(input, dim)
    shape = [1 if axis in axes else n for axis, n in enumerate(input.shape) if keepdim or axis not in axes]
    return (below + (above - below) * weight).movedim(-1, 0).reshape((*shares.shape, *shape))


def quantile(
    input: ms.Tensor, q: Any, dim: Any = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> ms.Tensor:
    return _quantile(input, q, dim, keepdim, interpolation, skip_nan=False)


def nanquantile(
    input: ms.Tensor, q: Any, dim: Any = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> ms.Tensor:
    return _quantile(input, q, dim, keepdim, interpolation, skip_nan=True)


def _running(function: Callable[..., Any], input: ms.Tensor, dim: int) -> ValuesAndIndices:
    indices = function(ops.stop_gradient(input), dim)[1].long()  # the operators have no backward pass
    return ValuesAndIndices(input.gather(dim, indices), indices)


def cummax(input: ms.Tensor, dim: int) -> ValuesAndIndices:
    return _running(ops.cummax, input, dim)


def cummin(input: ms.Tensor, dim: int) -> ValuesAndIndices:
    return _running(ops.cummin, input, dim)


def _requested(values: Any, inverse: Any, counts: Any, return_inverse: bool, return_counts: bool) -> Any:
    parts = [ms.Tensor(part.copy()) for part in [values] + [inverse] * return_inverse + [counts] * return_counts]
    return parts[0] if len(parts) == 1 else tuple(parts)


def unique(
    input: ms.Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: Any = None
) -> Any:
    values, inverse, counts = np.unique(input.asnumpy(), False, True, True, dim, equal_nan=False)
    return _requested(
        values, inverse.reshape(input.shape if dim is None else -1), counts, return_inverse, return_counts
    )


def unique_consecutive(
    input: ms.Tensor, return_inverse: bool = False, return_counts: bool = False, dim: Any = None
) -> Any:
    array = input.asnumpy().reshape(-1) if dim is None else np.moveaxis(input.asnumpy(), dim, 0)
    starts = np.ones(len(array), bool)
    starts[1:] = (array[1:] != array[:-1]).any(tuple(range(1, array.ndim)))
    runs = starts.cumsum() - 1
    values, inverse = np.moveaxis(array[starts], 0, dim or 0), runs.reshape(input.shape if dim is None else -1)
    return _requested(values, inverse, np.bincount(runs), return_inverse, return_counts)


def searchsorted(
    sorted_sequence: ms.Tensor,
    input: Any = None,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Any = None,
    sorter: Any = None,
    self: Any = None,
) -> ms.Tensor:
    values = self if input is None else input
    values = values if isinstance(values, ms.Tensor) else ms.tensor(values)
    bounds = sorted_sequence if sorter is None else sorted_sequence.gather(-1, sorter)
    dtype = (bounds.flatten()[:1] + values.flatten()[:1]).dtype
    wanted = values.reshape(-1) if bounds.ndim == 1 else values
    found = ops.searchsorted(bounds.to(dtype), wanted.to(dtype), out_int32=out_int32, right=right or side == "right")
    return found.reshape(values.shape)


def bucketize(input: Any, boundaries: ms.Tensor, *, out_int32: bool = False, right: bool = False) -> ms.Tensor:
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def isin(elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> ms.Tensor:
    arrays = [value.asnumpy() if isinstance(value, ms.Tensor) else value for value in (elements, test_elements)]
    return ms.Tensor(np.asarray(np.isin(*arrays, invert=invert)))
