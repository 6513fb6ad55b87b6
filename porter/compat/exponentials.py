"""Functions built on exp and log, exact also near zero and at -inf, where MindSpore's CPU kernels are not."""

from __future__ import annotations

import math

import mindspore as ms
from mindspore import ops

from .axes import Axes, axes_of, reduced_shape
from .casting import dtype_of, floating
from .compiled_layers import is_compiling, is_empty, runs_on_cpu
from .empty_tensors import constant_from, maximum
from .python_numbers import number_for


def tanh(input: ms.Tensor) -> ms.Tensor:
    """On CPU, ops.tanh of float32 loses digits beyond 2, and exceeds 1 near 5."""
    input = floating(input)
    if input.dtype != ms.float32 or not runs_on_cpu():
        return ops.tanh(input)
    return ops.where(input.abs() < 2, ops.tanh(input), 2 * ops.sigmoid(2 * input) - 1)


def log1p(input: ms.Tensor) -> ms.Tensor:
    """ops.log1p adds 1 first, and so loses a small input. This adds back what the sum has lost."""
    input = floating(input)
    rounded = 1 + input
    correction = ops.stop_gradient((input - (rounded - 1)) / rounded)
    return rounded.log() + correction.masked_fill(~correction.isfinite(), 0.0)


def expm1(input: ms.Tensor) -> ms.Tensor:
    """ops.expm1 subtracts 1 last, and so loses a small input."""
    input = floating(input)
    is_far = input.abs() > 1
    half = input.masked_fill(is_far, 0.0) / 2
    return ops.where(is_far, input.exp() - 1, 2 * half.sinh() * half.exp())


def softplus(input: ms.Tensor, beta: float = 1.0, threshold: float = 20.0) -> ms.Tensor:
    """ops.softplus is 0 below -17, and has only float32's precision."""
    factor = number_for(input, float(beta))
    scaled = input * factor
    is_linear = scaled > float(threshold)
    is_positive = scaled > 0
    minus_size = ops.where(is_positive, -scaled, scaled)
    curved = scaled.masked_fill(~is_positive, 0.0) + log1p(minus_size.exp())
    return ops.where(is_linear, input, curved / factor)


def logsigmoid(input: ms.Tensor) -> ms.Tensor:
    """ops.logsigmoid overflows on large negative inputs."""
    return -softplus(-input, threshold=math.inf)


def _finite_or_zero(shift: ms.Tensor) -> ms.Tensor:
    """A largest value, fit to be subtracted before exp."""
    shift = ops.stop_gradient(shift)
    return shift.masked_fill(shift.isinf(), 0.0)


def logaddexp(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    """ops.logaddexp is NaN where both are -inf."""
    larger = maximum(input, other)
    is_infinite = larger.isinf()
    distance = (input - other).masked_fill(is_infinite, math.inf).abs()
    return larger + log1p((-distance).exp())


def logaddexp2(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    log_two = number_for(input, math.log(2))
    return logaddexp(input * log_two, other * log_two) / log_two


def logsumexp(input: ms.Tensor, dim: Axes, keepdim: bool = False) -> ms.Tensor:
    """ops.logsumexp is NaN where a whole row is -inf."""
    input = floating(input)
    if is_empty(input):
        return constant_from(reduced_shape(input, dim, keepdim), -math.inf, input.dtype, input)
    axes = axes_of(input, dim)
    shift = _finite_or_zero(input.amax(axes, True))
    result = (input - shift).exp().sum(axes, True).log() + shift
    return result if keepdim else result.squeeze(axes)


def logcumsumexp(input: ms.Tensor, dim: int) -> ms.Tensor:
    """ops.logcumsumexp is NaN after a leading -inf. Each step doubles the span that a position has summed."""
    if input.ndim == 0 or is_empty(input):
        return input
    dim = int(dim)
    length = input.shape[dim]
    span = 1
    while span < length:
        done, rest = input.split([span, length - span], dim)
        input = ops.cat([done, logaddexp(rest, input.narrow(dim, 0, length - span))], dim)
        span *= 2
    return input


def softmax(input: ms.Tensor, dim: int, dtype: ms.Type | None = None) -> ms.Tensor:
    """A row that is all -inf gives NaN. In ops.softmax on CPU, it also spoils the rows after it."""
    if dtype is not None:
        input = input.to(dtype_of(dtype))
    dim = int(dim)
    if not runs_on_cpu() or input.ndim == 0 or is_empty(input):
        return ops.softmax(input, dim)
    is_hidden = ops.stop_gradient(input).max(dim=dim, keepdim=True)[0] == -math.inf
    if not is_compiling() and not is_hidden.any():
        return ops.softmax(input, dim)
    return ops.softmax(input.masked_fill(is_hidden, 0.0), dim).masked_fill(is_hidden, math.nan)


def log_softmax(input: ms.Tensor, dim: int, dtype: ms.Type | None = None) -> ms.Tensor:
    """ops.log_softmax has only float32's precision."""
    if dtype is not None:
        input = input.to(dtype_of(dtype))
    if input.dtype != ms.float64 or is_empty(input):
        return ops.log_softmax(input, int(dim))
    shifted = input - ops.stop_gradient(input).amax(int(dim), True)
    return shifted - shifted.exp().sum(int(dim), True).log()
