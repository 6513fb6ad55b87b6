"""Running sums and products, tests over an axis, and finite differences, with PyTorch's dtypes."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import ops

from .axes import Axes, axes_of, reduced_shape
from .casting import floating, promoted
from .empty_tensors import accumulating_dtype, constant_from, sum_of


def cumsum(input: ms.Tensor, dim: int, dtype: ms.Type | None = None) -> ms.Tensor:
    values = input.to(accumulating_dtype(input, dtype))
    if values.ndim == 0 or values.numel() == 0:
        return values
    return ops.cumsum(values, int(dim))


def cumprod(input: ms.Tensor, dim: int, dtype: ms.Type | None = None) -> ms.Tensor:
    """MindSpore's gradient divides by the input, so it is NaN at a zero. Each step here doubles the span."""
    result = input.to(accumulating_dtype(input, dtype))
    if result.ndim == 0 or result.numel() == 0:
        return result
    dim = int(dim)
    length = result.shape[dim]
    span = 1
    while span < length:
        done, rest = result.split([span, length - span], dim)
        result = ops.cat([done, rest * result.narrow(dim, 0, length - span)], dim)
        span *= 2
    return result


def _truth_dtype(input: ms.Tensor) -> ms.Type:
    """For old code's sake, PyTorch answers a uint8 tensor in uint8."""
    return ms.uint8 if input.dtype == ms.uint8 else ms.bool_


def any_of(input: ms.Tensor, dim: Axes = None, keepdim: bool = False) -> ms.Tensor:
    if input.numel() == 0:
        return constant_from(reduced_shape(input, dim, keepdim), False, _truth_dtype(input))
    return ops.any(input.bool(), axes_of(input, dim), keepdim).to(_truth_dtype(input))


def all_of(input: ms.Tensor, dim: Axes = None, keepdim: bool = False) -> ms.Tensor:
    if input.numel() == 0:
        return constant_from(reduced_shape(input, dim, keepdim), True, _truth_dtype(input))
    return ops.all(input.bool(), axes_of(input, dim), keepdim).to(_truth_dtype(input))


def nansum(input: ms.Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: ms.Type | None = None) -> ms.Tensor:
    known = input.masked_fill(input != input, 0)
    return sum_of(known.to(accumulating_dtype(known, dtype)), axes_of(input, dim), keepdim)


def nanmean(input: ms.Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: ms.Type | None = None) -> ms.Tensor:
    total = nansum(input, dim, keepdim, dtype=dtype)
    count = sum_of(input == input, axes_of(input, dim), keepdim)
    return total / count.to(total.dtype)


def _neighbours(values: ms.Tensor, dim: int) -> tuple[ms.Tensor, ms.Tensor]:
    """All but the first along an axis, and all but the last."""
    pairs = max(values.shape[dim] - 1, 0)
    if pairs and values.numel():
        return values.narrow(dim, 1, pairs), values.narrow(dim, 0, pairs)
    shape = list(values.shape)
    shape[dim] = pairs
    nothing = constant_from(tuple(shape), 0, values.dtype, values)
    return nothing, nothing


def diff(
    input: ms.Tensor, n: int = 1, dim: int = -1, prepend: ms.Tensor | None = None, append: ms.Tensor | None = None
) -> ms.Tensor:
    dim = int(dim)
    parts = [part for part in (prepend, input, append) if part is not None]
    result = ops.cat(promoted(parts), dim)
    for _ in range(n):
        later, earlier = _neighbours(result, dim)
        result = later != earlier if result.dtype == ms.bool_ else later - earlier
    return result


def gradient(
    input: ms.Tensor,
    *,
    spacing: float | Sequence[float | ms.Tensor] = 1,
    dim: Axes = None,
    edge_order: int = 1,
) -> tuple[ms.Tensor, ...]:
    values = floating(input)
    axes = axes_of(input, dim)
    steps = spacing if isinstance(spacing, (tuple, list)) else [spacing] * len(axes)
    return tuple(_slopes(values, axis, step, edge_order) for axis, step in zip(axes, steps))


def _slopes(values: ms.Tensor, axis: int, step: float | ms.Tensor, edge_order: int) -> ms.Tensor:
    """Each is a weighted sum of up to three neighbours. NumPy's differences of an identity matrix give the weights."""
    length = values.shape[axis]
    coordinates = step.asnumpy() if isinstance(step, ms.Tensor) else step
    weights = np.gradient(np.eye(length), coordinates, axis=0, edge_order=edge_order)
    neighbours = np.argsort(weights == 0, axis=1, kind="stable")[:, :3]
    shares = ms.Tensor(np.take_along_axis(weights, neighbours, 1)).to(values.dtype)
    near = ops.gather(values.movedim(axis, -1), ms.Tensor(neighbours.copy()), values.ndim - 1)
    return sum_of(near.masked_fill(shares == 0, 0.0) * shares, -1).movedim(-1, axis)


def _trapezoids(y: ms.Tensor, x: ms.Tensor | None, dx: float, dim: int) -> ms.Tensor:
    """Their areas, along the last axis."""
    later, earlier = _neighbours(floating(y).movedim(dim, -1), -1)
    if x is None:
        return (later + earlier) * dx / 2
    positions = x if x.ndim < y.ndim else x.movedim(dim, -1)
    return (later + earlier) * diff(positions) / 2


def trapezoid(y: ms.Tensor, x: ms.Tensor | None = None, *, dx: float = 1, dim: int = -1) -> ms.Tensor:
    return sum_of(_trapezoids(y, x, dx, dim), -1)


def cumulative_trapezoid(y: ms.Tensor, x: ms.Tensor | None = None, *, dx: float = 1, dim: int = -1) -> ms.Tensor:
    return cumsum(_trapezoids(y, x, dx, dim), -1).movedim(-1, dim)
