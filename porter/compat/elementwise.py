"""Elementwise functions that MindSpore lacks, or computes differently at the edges."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import finfo, floating, is_integral, result_type
from .tensor_shapes import broadcast_tensors


def _tensors(input: Any, other: Any) -> tuple[ms.Tensor, ms.Tensor]:
    dtype = result_type(input, other)
    first, second = (v.to(dtype) if isinstance(v, ms.Tensor) else ms.tensor(v, dtype) for v in (input, other))
    return first, second


def equal(input: ms.Tensor, other: ms.Tensor) -> bool:
    return input.shape == other.shape and (not input.numel() or bool((input == other).all()))


def nan_to_num(input: ms.Tensor, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> ms.Tensor:
    if is_integral(input):
        return ms.Tensor.copy(input)
    largest = finfo(input.dtype).max
    for mask, value, default in (
        (input.isnan(), nan, 0.0),
        (input.isposinf(), posinf, largest),
        (input.isneginf(), neginf, -largest),
    ):
        input = ops.where(mask, ms.tensor(default if value is None else value, input.dtype), input)
    return input


def fmax(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    return ops.where((input >= other) | (other != other), input, other)


def fmin(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    return ops.where((input <= other) | (other != other), input, other)


def signbit(input: ms.Tensor) -> ms.Tensor:
    """ops.signbit misses the sign of -0.0."""
    return ops.logical_or(input < 0, ops.reciprocal(floating(input)) < 0)


def copysign(input: ms.Tensor, other: Any) -> ms.Tensor:
    size, sign = map(floating, _tensors(input, other))
    return ops.where(signbit(sign), -size.abs(), size.abs())


def bitwise_not(input: Any) -> Any:
    """`~input`, which on MindSpore's integer tensors is a logical not."""
    if isinstance(input, ms.Tensor) and input.dtype != ms.bool_:
        return (-1 - input.long()).to(input.dtype)
    return ~input


def bitwise_left_shift(input: Any, other: Any) -> Any:
    if not isinstance(input, ms.Tensor) and not isinstance(other, ms.Tensor):
        return input << other
    input, other = _tensors(input, other)
    return ms.Tensor(input.asnumpy()[None] << other.asnumpy()[None])[0]


def bitwise_right_shift(input: Any, other: Any) -> Any:
    if not isinstance(input, ms.Tensor) and not isinstance(other, ms.Tensor):
        return input >> other
    input, other = _tensors(input, other)
    return ms.Tensor(input.asnumpy()[None] >> other.asnumpy()[None])[0]


def xlogy(input: Any, other: Any) -> ms.Tensor:
    input, other = map(floating, _tensors(input, other))
    return input * ops.where((input == 0) & (other <= 0), ops.ones_like(other), other).log()


def xlog1py(input: Any, other: Any) -> ms.Tensor:
    input, other = map(floating, _tensors(input, other))
    return input * ops.where((input == 0) & (other <= -1), ops.zeros_like(other), other).log1p()


def entr(input: ms.Tensor) -> ms.Tensor:
    return (-xlogy(input, input)).masked_fill(input < 0, -math.inf)


def erfcx(input: ms.Tensor) -> ms.Tensor:
    """Where exp(x * x) would overflow, the asymptotic series takes over."""
    wide = input.double()
    near, far = wide.clamp(max=25), wide.clamp(min=25)
    step = 0.5 / (far * far)
    series = (1 - step * (1 - 3 * step * (1 - 5 * step * (1 - 7 * step)))) / far / ms.tensor(math.pi, ms.float64).sqrt()
    return ops.where(wide < 25, (near * near).exp() * near.erfc(), series).to(floating(input).dtype)


def log_ndtr(input: ms.Tensor) -> ms.Tensor:
    scaled = input.double() / ms.tensor(2, ms.float64).sqrt()
    low, high = scaled.clamp(max=0), scaled.clamp(min=0)
    result = ops.where(scaled < 0, (erfcx(-low) / 2).log() - low * low, (-high.erfc() / 2).log1p())
    return result.to(floating(input).dtype)


def frexp(input: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
    exponent = np.asarray(np.frexp(input.asnumpy())[1])
    return (input.double() * ms.Tensor(np.asarray(np.ldexp(1.0, -exponent)))).to(input.dtype), ms.Tensor(exponent)


def of_floats(function: Any, input: Any, other: Any) -> ms.Tensor:
    """For an operator that takes only two float tensors of one dtype and shape."""
    return function(*broadcast_tensors(*map(floating, _tensors(input, other))))
