"""Sums, spreads and norms, with PyTorch's defaults, dtypes, and finite gradients at zero."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import dtype_of, floating, is_integral


def axes_of(tensor: ms.Tensor, dim: Any) -> tuple[int, ...]:
    if dim is None or not tensor.ndim or (isinstance(dim, (tuple, list)) and not dim):
        return tuple(range(tensor.ndim))
    return tuple(int(axis) % tensor.ndim for axis in (dim if isinstance(dim, (tuple, list)) else [dim]))


def magnitude(input: ms.Tensor) -> ms.Tensor:
    """MindSpore's abs of a complex tensor is complex."""
    return ops.ComplexAbs()(input) if input.is_complex() else input.abs()


def _root(total: ms.Tensor, degree: float) -> ms.Tensor:
    """With PyTorch's gradient of zero at zero."""
    is_zero = total == 0
    safe = total.masked_fill(is_zero, 1)
    return (safe.sqrt() if degree == 2 else safe ** (1 / degree)).masked_fill(is_zero, 0)


def var_mean(
    input: ms.Tensor, dim: Any = None, unbiased: Any = None, keepdim: bool = False, *, correction: Any = None
) -> tuple[ms.Tensor, ms.Tensor]:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    axes = axes_of(input, dim)
    count = math.prod(input.shape[axis] for axis in axes)
    deviation = input - input.mean(axes, True)
    squares = (magnitude(deviation) if input.is_complex() else deviation).square()
    return squares.sum(axes, bool(keepdim)) / max(count - correction, 0), input.mean(axes, bool(keepdim))


def var(input: ms.Tensor, *args: Any, **kwargs: Any) -> ms.Tensor:
    return var_mean(input, *args, **kwargs)[0]


def std_mean(input: ms.Tensor, *args: Any, **kwargs: Any) -> tuple[ms.Tensor, ms.Tensor]:
    variance, mean = var_mean(input, *args, **kwargs)
    return _root(variance, 2), mean


def std(input: ms.Tensor, *args: Any, **kwargs: Any) -> ms.Tensor:
    return _root(var(input, *args, **kwargs), 2)


def vector_norm(x: ms.Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> ms.Tensor:
    sizes, axes, ord = magnitude(x.to(dtype_of(dtype, x.dtype))), axes_of(x, dim), float(ord)
    if math.isinf(ord):
        return sizes.amax(axes, keepdim) if ord > 0 else sizes.amin(axes, keepdim)
    if ord == 0:
        return (sizes != 0).sum(axes, keepdim).to(sizes.dtype)
    if ord == 1:
        return sizes.sum(axes, keepdim)
    wide = sizes.float() if sizes.itemsize < 4 else sizes
    return _root((wide.square() if ord == 2 else wide**ord).sum(axes, keepdim), ord).to(sizes.dtype)


def matrix_norm(
    input: ms.Tensor, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: Any = None
) -> ms.Tensor:
    if ord == "fro":
        return vector_norm(input, 2, dim, keepdim, dtype=dtype)
    axes = axes_of(input, dim)
    matrices = input.to(dtype_of(dtype, input.dtype)).movedim(axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        values = ops.svd(matrices, compute_uv=False)
    elif abs(ord) in (1, math.inf):
        values = magnitude(matrices).sum(-2 if abs(ord) == 1 else -1)
    else:
        raise RuntimeError(f"a matrix has no norm of order {ord}")
    result = values.sum(-1) if ord == "nuc" else values.amax(-1) if ord > 0 else values.amin(-1)
    return result.reshape([1 if axis in axes else n for axis, n in enumerate(input.shape)]) if keepdim else result


def linalg_norm(
    input: ms.Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> ms.Tensor:
    axes = axes_of(input, dim)
    if ord is not None and len(axes) == 2:
        return matrix_norm(input, ord, axes, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, axes, keepdim, dtype=dtype)


def norm(input: ms.Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None) -> ms.Tensor:
    """A vector norm over any axes; over two, MindSpore's is a matrix norm."""
    if isinstance(p, str) and p == "nuc":
        return matrix_norm(input, p, axes_of(input, dim), keepdim, dtype=dtype)
    return vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype)


def _accumulating(input: ms.Tensor, dtype: Any) -> ms.Tensor:
    return input.to(dtype_of(dtype, ms.int64 if is_integral(input) else input.dtype))


def cumsum(input: ms.Tensor, dim: int, dtype: Any = None) -> ms.Tensor:
    input = _accumulating(input, dtype)
    return ops.cumsum(input, int(dim)) if input.ndim and input.numel() else input


def cumprod(input: ms.Tensor, dim: int, dtype: Any = None) -> ms.Tensor:
    """MindSpore's gradient divides by the input, so it is NaN at a zero. This doubles the span at each step."""
    result, span = _accumulating(input, dtype), 1
    length = input.shape[dim] if input.ndim else 1
    while span < length:
        head, tail = result.split([span, length - span], dim)
        result, span = ops.cat([head, tail * result.narrow(dim, 0, length - span)], dim), span * 2
    return result


def logsumexp(input: ms.Tensor, dim: Any, keepdim: bool = False) -> ms.Tensor:
    """MindSpore's is NaN where a whole row is -inf."""
    input = floating(input)
    axes = axes_of(input, dim)
    shift = ops.stop_gradient(input).amax(axes, True)
    shift = shift.masked_fill(shift.isinf(), 0)
    result = (input - shift).exp().sum(axes, True).log() + shift
    return result if keepdim else result.squeeze(axes)


def _truth(input: ms.Tensor, result: ms.Tensor) -> ms.Tensor:
    return result.to(ms.uint8) if input.dtype == ms.uint8 else result


def any_of(input: ms.Tensor, dim: Any = None, keepdim: bool = False) -> ms.Tensor:
    return _truth(input, ops.any(input.bool(), axes_of(input, dim), keepdim))


def all_of(input: ms.Tensor, dim: Any = None, keepdim: bool = False) -> ms.Tensor:
    return _truth(input, ops.all(input.bool(), axes_of(input, dim), keepdim))


def nansum(input: ms.Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> ms.Tensor:
    values = input.masked_fill(input != input, 0)
    return _accumulating(values, dtype).sum(axes_of(input, dim), keepdim)


def nanmean(input: ms.Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> ms.Tensor:
    total = nansum(input, dim, keepdim, dtype=dtype)
    return total / (input == input).sum(axes_of(input, dim), keepdim).to(total.dtype)


def diff(input: ms.Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> ms.Tensor:
    parts = [part for part in (prepend, input, append) if part is not None]
    dtype = floating(input).dtype if any(part.is_floating_point() for part in parts) else input.dtype
    result = ops.cat([part.to(dtype) for part in parts], dim)
    for _ in range(n):
        later, earlier = (result.narrow(dim, start, result.shape[dim] - 1) for start in (1, 0))
        result = later != earlier if result.dtype == ms.bool_ else later - earlier
    return result


def gradient(input: ms.Tensor, *, spacing: Any = 1, dim: Any = None, edge_order: int = 1) -> tuple[ms.Tensor, ...]:
    """Finite differences are linear, so NumPy's differences of an identity matrix give their weights."""
    input, axes = floating(input), axes_of(input, dim)
    results = []
    for axis, step in zip(axes, spacing if isinstance(spacing, (tuple, list)) else [spacing] * len(axes)):
        step = step.asnumpy() if isinstance(step, ms.Tensor) else step
        weights = np.gradient(np.eye(input.shape[axis]), step, axis=1, edge_order=edge_order)
        results.append((input.movedim(axis, -1) @ ms.Tensor(weights).to(input.dtype)).movedim(-1, axis))
    return tuple(results)


def _trapezoids(y: ms.Tensor, x: Any, dx: Any, dim: int) -> ms.Tensor:
    y = floating(y).movedim(dim, -1)
    widths = dx if x is None else diff(x if x.ndim < y.ndim else x.movedim(dim, -1))
    return (y[..., 1:] + y[..., :-1]) * widths / 2


def trapezoid(y: ms.Tensor, x: Any = None, *, dx: Any = 1, dim: int = -1) -> ms.Tensor:
    return _trapezoids(y, x, dx, dim).sum(-1)


def cumulative_trapezoid(y: ms.Tensor, x: Any = None, *, dx: Any = 1, dim: int = -1) -> ms.Tensor:
    return _trapezoids(y, x, dx, dim).cumsum(-1).movedim(-1, dim)


def cov(input: ms.Tensor, *, correction: int = 1, fweights: Any = None, aweights: Any = None) -> ms.Tensor:
    rows = ops.atleast_2d(floating(input))
    ones = ops.ones(rows.shape[1], rows.dtype)
    reliability = ones if aweights is None else aweights.to(rows.dtype)
    weights = reliability * (ones if fweights is None else fweights.to(rows.dtype))
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, True) / total
    return ((centred * weights) @ centred.T / (total - correction * (weights * reliability).sum() / total)).squeeze()


def corrcoef(input: ms.Tensor) -> ms.Tensor:
    covariance = cov(input)
    if not covariance.ndim:
        return covariance / covariance
    spreads = covariance.diagonal().sqrt()
    return (covariance / spreads[:, None] / spreads).clamp(-1, 1)


def bincount(input: ms.Tensor, weights: Any = None, minlength: int = 0) -> ms.Tensor:
    counts = ms.Tensor(np.bincount(input.asnumpy(), None if weights is None else weights.asnumpy(), int(minlength)))
    return counts.float() if weights is not None and weights.dtype == ms.float32 else counts


def histogram(
    input: ms.Tensor, bins: Any = 100, *, range: Any = None, weight: Any = None, density: bool = False
) -> tuple[ms.Tensor, ms.Tensor]:
    bins, weight = (value.asnumpy() if isinstance(value, ms.Tensor) else value for value in (bins, weight))
    counts, edges = np.histogram(input.asnumpy(), bins, range, density=density, weights=weight)
    return ms.Tensor(counts).to(input.dtype), ms.Tensor(edges).to(input.dtype)


def histc(input: ms.Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> ms.Tensor:
    low, high = (float(input.min()), float(input.max())) if min == max else (float(min), float(max))
    return histogram(input, bins, range=(low - 1, high + 1) if low == high else (low, high))[0]


def renorm(input: ms.Tensor, p: float, dim: int, maxnorm: float) -> ms.Tensor:
    norms = vector_norm(input, p, [axis for axis in range(input.ndim) if axis != dim % input.ndim], True)
    return input * ops.where(norms > maxnorm, maxnorm / (norms + 1e-7), ops.ones_like(norms))


def cdist(x1: ms.Tensor, x2: ms.Tensor, p: float = 2.0, compute_mode: Any = None) -> ms.Tensor:
    """ops.cdist takes float32 of equal rank, and does not broadcast."""
    if x1.dtype == ms.float32 and x1.shape[:-2] == x2.shape[:-2] and 0 < p < math.inf:
        return ops.cdist(x1, x2, float(p))
    return vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)
