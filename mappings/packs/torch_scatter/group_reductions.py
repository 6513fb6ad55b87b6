"""torch_scatter's reductions over the elements that share an index. A group with no elements gives 0."""

from __future__ import annotations

import mindspore as ms
import numpy as np
from mindspore import ops
from ms_compat import scatter_add, scatter_reduce, write_out


def _spread(index: ms.Tensor, src: ms.Tensor, dim: int) -> ms.Tensor:
    """One index for each element of `src`."""
    leading = (1,) * (dim % src.ndim) if index.ndim == 1 else ()
    trailing = (1,) * (src.ndim - len(leading) - index.ndim)
    return index.reshape((*leading, *index.shape, *trailing)).broadcast_to(src.shape)


def _result_shape(src: ms.Tensor, index: ms.Tensor, dim: int, dim_size: int | None) -> tuple[int, ...]:
    if dim_size is None:
        dim_size = int(index.max()) + 1 if index.numel() else 0
    shape = list(src.shape)
    shape[dim] = int(dim_size)
    return tuple(shape)


def _delivered(result: ms.Tensor, out: ms.Tensor | None) -> ms.Tensor:
    return result if out is None else write_out(result, out)


def _counts(like: ms.Tensor, dim: int, spread: ms.Tensor) -> ms.Tensor:
    return scatter_add(ops.zeros(like.shape, like.dtype), dim, spread, ops.ones(spread.shape, like.dtype))


def group_sum(
    src: ms.Tensor, index: ms.Tensor, dim: int = -1, out: ms.Tensor | None = None, dim_size: int | None = None
) -> ms.Tensor:
    start = ops.zeros(_result_shape(src, index, dim, dim_size), src.dtype) if out is None else out
    return _delivered(scatter_add(start, dim, _spread(index, src, dim), src), out)


def group_product(
    src: ms.Tensor, index: ms.Tensor, dim: int = -1, out: ms.Tensor | None = None, dim_size: int | None = None
) -> ms.Tensor:
    start = ops.ones(_result_shape(src, index, dim, dim_size), src.dtype) if out is None else out
    return _delivered(scatter_reduce(start, dim, _spread(index, src, dim), src, "prod"), out)


def group_mean(
    src: ms.Tensor, index: ms.Tensor, dim: int = -1, out: ms.Tensor | None = None, dim_size: int | None = None
) -> ms.Tensor:
    total = group_sum(src, index, dim, out, dim_size)
    counts = _counts(total, dim, _spread(index, src, dim)).clamp(min=1)
    return _delivered(total / counts if total.is_floating_point() else total // counts, out)


def _first_largest(values: np.ndarray, index: np.ndarray, dim: int, shape: tuple[int, ...]) -> np.ndarray:
    """For each group, the place along `dim` of its largest value; the axis's length for an empty group."""
    coordinates = list(np.indices(values.shape))
    places = coordinates[dim].reshape(-1)
    coordinates[dim] = index
    groups = np.ravel_multi_index(coordinates, shape).reshape(-1)
    order = np.lexsort((places, -values.reshape(-1), groups))
    filled, first = np.unique(groups[order], return_index=True)
    winners = np.full(shape, values.shape[dim], np.int64)
    winners.flat[filled] = places[order][first]
    return winners


def _extreme(
    sign: int, src: ms.Tensor, index: ms.Tensor, dim: int, out: ms.Tensor | None, dim_size: int | None
) -> tuple[ms.Tensor, ms.Tensor]:
    """The gradient goes to the first of equal values alone."""
    shape = _result_shape(src, index, dim, dim_size) if out is None else out.shape
    length = src.shape[dim]
    start = ops.zeros(shape, src.dtype) if out is None else out
    if not src.numel():
        return start, ops.full(shape, length, dtype=ms.int64)
    values = src.asnumpy().astype(np.float64) * sign
    winners = ms.Tensor(_first_largest(values, _spread(index, src, dim).asnumpy(), dim, shape))
    best = ops.gather_elements(src, dim, winners.clamp(max=length - 1))
    keeps_start = winners == length
    if out is not None:
        keeps_start = keeps_start | (best * sign <= out * sign)
    return _delivered(ops.where(keeps_start, start, best), out), winners.masked_fill(keeps_start, length)


def group_max(
    src: ms.Tensor, index: ms.Tensor, dim: int = -1, out: ms.Tensor | None = None, dim_size: int | None = None
) -> tuple[ms.Tensor, ms.Tensor]:
    return _extreme(1, src, index, dim, out, dim_size)


def group_min(
    src: ms.Tensor, index: ms.Tensor, dim: int = -1, out: ms.Tensor | None = None, dim_size: int | None = None
) -> tuple[ms.Tensor, ms.Tensor]:
    return _extreme(-1, src, index, dim, out, dim_size)


def group_reduce(
    src: ms.Tensor,
    index: ms.Tensor,
    dim: int = -1,
    out: ms.Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> ms.Tensor:
    if reduce in ("max", "min"):
        return _extreme(1 if reduce == "max" else -1, src, index, dim, out, dim_size)[0]
    reductions = {"sum": group_sum, "add": group_sum, "mul": group_product, "mean": group_mean}
    if reduce not in reductions:
        raise ValueError(f"reduce must be one of sum, add, mul, mean, min and max, not {reduce!r}")
    return reductions[reduce](src, index, dim, out, dim_size)


def _for_each_member(reduced: ms.Tensor, index: ms.Tensor, src: ms.Tensor, dim: int) -> ms.Tensor:
    return ops.gather_elements(reduced, dim, _spread(index, src, dim))


def _below_largest(src: ms.Tensor, index: ms.Tensor, dim: int) -> ms.Tensor:
    largest, _ = group_max(ops.stop_gradient(src), index, dim)
    return src - _for_each_member(largest, index, src, dim)


def group_softmax(src: ms.Tensor, index: ms.Tensor, dim: int = -1, dim_size: int | None = None) -> ms.Tensor:
    powers = _below_largest(src, index, dim).exp()
    return powers / _for_each_member(group_sum(powers, index, dim), index, src, dim)


def group_log_softmax(
    src: ms.Tensor, index: ms.Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> ms.Tensor:
    shifted = _below_largest(src, index, dim)
    return shifted - _for_each_member((group_sum(shifted.exp(), index, dim) + eps).log(), index, src, dim)


def group_std(
    src: ms.Tensor,
    index: ms.Tensor,
    dim: int = -1,
    out: ms.Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> ms.Tensor:
    deviations = src - _for_each_member(group_mean(src, index, dim), index, src, dim)
    squares = group_sum(deviations.square(), index, dim, out, dim_size)
    counts = (_counts(squares, dim, _spread(index, src, dim)) - int(unbiased)).clamp(min=1)
    return (squares / (counts + 1e-6)).sqrt()  # the library's own guard against a division by zero


def segment_coo(
    src: ms.Tensor, index: ms.Tensor, out: ms.Tensor | None = None, dim_size: int | None = None, reduce: str = "sum"
) -> ms.Tensor:
    return group_reduce(src, index, index.ndim - 1, out, dim_size, reduce)


def segment_csr(src: ms.Tensor, indptr: ms.Tensor, out: ms.Tensor | None = None, reduce: str = "sum") -> ms.Tensor:
    if indptr.ndim != 1:
        raise NotImplementedError("segment_csr is ported for an indptr of one axis only")
    bounds = indptr.asnumpy()
    index = ms.Tensor(np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)))
    members = src[int(bounds[0]) : int(bounds[-1])]
    return _delivered(group_reduce(members, index, 0, None, len(bounds) - 1, reduce), out)
