"""Spreads, covariances and histograms, with PyTorch's defaults and dtypes."""

from __future__ import annotations

import math

import mindspore as ms
import numpy as np
from mindspore import ops

from .axes import Axes, axes_of
from .casting import floating
from .empty_tensors import mean_of, sum_of
from .vector_norms import magnitude, root


def var_mean(
    input: ms.Tensor,
    dim: Axes = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[ms.Tensor, ms.Tensor]:
    """MindSpore's variance is biased by default."""
    if isinstance(dim, bool):  # var(input, unbiased)
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    axes = axes_of(input, dim)
    count = math.prod([input.shape[axis] for axis in axes])
    deviations = input - mean_of(input, axes, True)
    if input.is_complex():
        deviations = magnitude(deviations)
    variance = sum_of(deviations.square(), axes, bool(keepdim)) / max(count - correction, 0)
    return variance, mean_of(input, axes, keepdim)


def std_mean(
    input: ms.Tensor,
    dim: Axes = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[ms.Tensor, ms.Tensor]:
    """MindSpore's gradient is NaN where the values are equal."""
    variance, mean = var_mean(input, dim, unbiased, keepdim, correction=correction)
    return root(variance, 2), mean


def var(
    input: ms.Tensor,
    dim: Axes = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> ms.Tensor:
    return var_mean(input, dim, unbiased, keepdim, correction=correction)[0]


def std(
    input: ms.Tensor,
    dim: Axes = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> ms.Tensor:
    return std_mean(input, dim, unbiased, keepdim, correction=correction)[0]


def cov(
    input: ms.Tensor, *, correction: int = 1, fweights: ms.Tensor | None = None, aweights: ms.Tensor | None = None
) -> ms.Tensor:
    """Each row is a variable. `fweights` says how often an observation was made, `aweights` how reliable it is."""
    rows = ops.atleast_2d(floating(input))
    ones = ops.ones(rows.shape[1], rows.dtype)
    frequency = ones if fweights is None else fweights.to(rows.dtype)
    reliability = ones if aweights is None else aweights.to(rows.dtype)
    weights = frequency * reliability
    total = sum_of(weights)
    centred = rows - sum_of(rows * weights, 1, True) / total
    freedom = total - correction * sum_of(weights * reliability) / total
    return ((centred * weights) @ centred.T / freedom).squeeze()


def corrcoef(input: ms.Tensor) -> ms.Tensor:
    covariance = cov(input)
    if covariance.ndim == 0:
        return covariance / covariance
    spreads = covariance.diagonal().sqrt()
    return (covariance / spreads[:, None] / spreads).clamp(-1, 1)


def bincount(input: ms.Tensor, weights: ms.Tensor | None = None, minlength: int = 0) -> ms.Tensor:
    """ops.bincount counts in float32."""
    if weights is None or input.numel() == 0:
        return ms.Tensor(np.bincount(input.asnumpy(), minlength=int(minlength)))
    totals = ms.Tensor(np.bincount(input.asnumpy(), weights.asnumpy(), int(minlength)))
    return totals.float() if weights.dtype == ms.float32 else totals


def histogram(
    input: ms.Tensor,
    bins: int | ms.Tensor = 100,
    *,
    range: tuple[float, float] | None = None,
    weight: ms.Tensor | None = None,
    density: bool = False,
) -> tuple[ms.Tensor, ms.Tensor]:
    count_or_edges = bins.asnumpy() if isinstance(bins, ms.Tensor) else bins
    weights = None if weight is None else weight.asnumpy()
    counts, edges = np.histogram(input.asnumpy(), count_or_edges, range, density=density, weights=weights)
    return ms.Tensor(counts).to(input.dtype), ms.Tensor(edges).to(input.dtype)


def histc(input: ms.Tensor, bins: int = 100, min: float = 0, max: float = 0) -> ms.Tensor:
    low, high = float(min), float(max)
    if low == high and input.numel():
        low, high = float(input.min()), float(input.max())
    if low == high:
        low, high = low - 1, high + 1
    return histogram(input, bins, range=(low, high))[0]
