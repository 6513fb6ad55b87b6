"""Elementwise functions that MindSpore lacks, or computes differently at the edges."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any, Callable, Union

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import finfo, floating, is_integral, result_type
from .compiled_layers import is_compiling
from .exponentials import log1p
from .internals import grad_mode, is_tracked
from .python_numbers import number_for
from .tensor_shapes import broadcast_tensors

_Operand = Union[ms.Tensor, float]
_ERFCX_SERIES_FROM = 25  # exp(x * x) overflows float64 soon after
_NEWTON_STEPS = 7  # each doubles the right digits, from a first guess that is within 1.2


def _as_tensor_of(dtype: ms.Type, value: _Operand) -> ms.Tensor:
    return value.to(dtype) if isinstance(value, ms.Tensor) else ms.tensor(value, dtype)


def _in_one_dtype(input: _Operand, other: _Operand) -> tuple[ms.Tensor, ms.Tensor]:
    dtype = result_type(input, other)
    return _as_tensor_of(dtype, input), _as_tensor_of(dtype, other)


def _as_floats(input: _Operand, other: _Operand) -> tuple[ms.Tensor, ms.Tensor]:
    first, second = _in_one_dtype(input, other)
    return floating(first), floating(second)


def of_floats(function: Callable[..., ms.Tensor], input: _Operand, other: _Operand) -> ms.Tensor:
    """For an operator that takes only two float tensors of one dtype and shape."""
    return function(*broadcast_tensors(*_as_floats(input, other)))


def equal(input: ms.Tensor, other: ms.Tensor) -> bool:
    if input.shape != other.shape:
        return False
    return input.numel() == 0 or bool((input == other).all())


@ms.constexpr(check=False)
def _largest(dtype: ms.Type) -> ms.Tensor:
    """As a tensor, since a graph would round the number to float32."""
    return ms.tensor(finfo(dtype).max, dtype)


def nan_to_num(
    input: ms.Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> ms.Tensor:
    if is_integral(input):
        return ms.Tensor.copy(input)
    largest = _largest(input.dtype)
    replacements = [
        (input.isnan(), ms.tensor(0.0 if nan is None else nan, input.dtype)),
        (input.isposinf(), largest if posinf is None else ms.tensor(posinf, input.dtype)),
        (input.isneginf(), -largest if neginf is None else ms.tensor(neginf, input.dtype)),
    ]
    for is_replaced, value in replacements:
        input = ops.where(is_replaced, value, input)
    return input


def fmax(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    return ops.where((input >= other) | (other != other), input, other)


def fmin(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    return ops.where((input <= other) | (other != other), input, other)


def lerp(input: ms.Tensor, end: ms.Tensor, weight: _Operand) -> ms.Tensor:
    """ops.lerp takes no float64."""
    return input + (end - input) * number_for(input, weight)


def signbit(input: ms.Tensor) -> ms.Tensor:
    """ops.signbit misses the sign of -0.0."""
    return ops.logical_or(input < 0, ops.reciprocal(floating(input)) < 0)


def copysign(input: ms.Tensor, other: _Operand) -> ms.Tensor:
    size, sign = _as_floats(input, other)
    return ops.where(signbit(sign), -size.abs(), size.abs())


def bitwise_not(input: Any) -> Any:
    """`~input`, which on MindSpore's integer tensors is a logical not."""
    if isinstance(input, ms.Tensor) and input.dtype != ms.bool_:
        return (-1 - input.long()).to(input.dtype)
    return ~input


def _shifted(shift: np.ufunc, input: _Operand, other: _Operand) -> ms.Tensor:
    """MindSpore has no CPU kernel for shifts."""
    values, places = _in_one_dtype(input, other)
    return ms.Tensor(np.asarray(shift(values.asnumpy(), places.asnumpy())))


def bitwise_left_shift(input: Any, other: Any) -> Any:
    if isinstance(input, ms.Tensor) or isinstance(other, ms.Tensor):
        return _shifted(np.left_shift, input, other)
    return input << other


def bitwise_right_shift(input: Any, other: Any) -> Any:
    if isinstance(input, ms.Tensor) or isinstance(other, ms.Tensor):
        return _shifted(np.right_shift, input, other)
    return input >> other


def xlogy(input: _Operand, other: _Operand) -> ms.Tensor:
    """ops.xlogy is NaN at (0, 0)."""
    x, y = _as_floats(input, other)
    return x * ops.where((x == 0) & (y <= 0), ops.ones_like(y), y).log()


def xlog1py(input: _Operand, other: _Operand) -> ms.Tensor:
    x, y = _as_floats(input, other)
    return x * log1p(ops.where((x == 0) & (y <= -1), ops.zeros_like(y), y))


def entr(input: ms.Tensor) -> ms.Tensor:
    return (-xlogy(input, input)).masked_fill(input < 0, -math.inf)


def erfcx(input: ms.Tensor) -> ms.Tensor:
    """exp(x * x) * erfc(x), and its asymptotic series where that would overflow."""
    wide = input.double()
    near = wide.clamp(max=_ERFCX_SERIES_FROM)
    far = wide.clamp(min=_ERFCX_SERIES_FROM)
    step = 0.5 / (far * far)
    series = 1 - step * (1 - 3 * step * (1 - 5 * step * (1 - 7 * step)))
    if_far = series / far / number_for(far, math.sqrt(math.pi))
    if_near = (near * near).exp() * near.erfc()
    return ops.where(wide < _ERFCX_SERIES_FROM, if_near, if_far).to(floating(input).dtype)


def ndtr(input: ms.Tensor) -> ms.Tensor:
    values = floating(input)
    return ops.erfc(values * number_for(values, -math.sqrt(0.5))) / 2


def ndtri(input: ms.Tensor) -> ms.Tensor:
    """By Newton's method on log_ndtr. Through ops.erfinv, the tails would be far off."""
    chance = input.double()
    is_upper = chance > 0.5
    tail = ops.where(is_upper, 1 - chance, chance)
    wanted = tail.masked_fill(tail == 0, 0.5).log()
    guess = -(-2 * wanted).sqrt()
    for _ in range(_NEWTON_STEPS):
        guess = ops.stop_gradient(guess)  # the last step alone gives the right gradient
        reached = log_ndtr(guess)
        inverse_slope = (reached + guess * guess / 2).exp() * number_for(guess, math.sqrt(math.tau))
        guess = guess - (reached - wanted) * inverse_slope
    guess = guess.masked_fill(tail == 0, -math.inf)
    return ops.where(is_upper, -guess, guess).to(floating(input).dtype)


def _normal_quantiles(chances: ms.Tensor) -> ms.Tensor:
    """`ndtri` takes hundreds of operators, too slow for each of a model's weights. Python's own has no gradient."""
    if is_tracked(chances) and grad_mode():
        return ndtri(chances)
    numbers = chances.asnumpy().tolist()
    if not all(0 < number < 1 for number in numbers):
        return ndtri(chances)
    return ms.Tensor(np.array(list(map(NormalDist().inv_cdf, numbers))))


def erfinv(input: ms.Tensor) -> ms.Tensor:
    """On CPU, ops.erfinv falls short near ±1, and never exceeds 2.44. Only those few elements are computed anew."""
    values = floating(input).reshape(-1)
    result = ops.erfinv(values)
    is_far = values.abs() > 0.98
    if is_compiling():  # a graph cannot pick elements by their values
        exact = ndtri((values.double() + 1) / 2) / math.sqrt(2)
        return ops.where(is_far, exact.to(result.dtype), result).reshape(input.shape)
    far = ops.nonzero(is_far).reshape(-1)
    if far.numel():
        chances = (ops.gather(values, far, 0).double() + 1) / 2
        exact = _normal_quantiles(chances) / number_for(chances, math.sqrt(2))
        result = ops.tensor_scatter_elements(result, far, exact.to(result.dtype))
    return result.reshape(input.shape)


def log_ndtr(input: ms.Tensor) -> ms.Tensor:
    wide = input.double()
    scaled = wide / number_for(wide, math.sqrt(2))
    low = scaled.clamp(max=0)
    high = scaled.clamp(min=0)
    if_negative = (erfcx(-low) / 2).log() - low * low
    if_positive = log1p(-high.erfc() / 2)
    return ops.where(scaled < 0, if_negative, if_positive).to(floating(input).dtype)


def frexp(input: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
    exponent = np.asarray(np.frexp(input.asnumpy())[1])
    scale = ms.Tensor(np.asarray(np.ldexp(1.0, -exponent)))
    return (input.double() * scale).to(input.dtype), ms.Tensor(exponent)


def power(base: Any, exponent: Any) -> Any:
    """`base ** exponent`. Where the exponent is 0, MindSpore's gradient for a base of 0 is NaN."""
    if not isinstance(base, ms.Tensor):
        return base**exponent
    if isinstance(exponent, ms.Tensor):
        return ops.where((exponent == 0) & (base == 0), ops.ones_like(base), base) ** exponent
    if exponent == 0:
        base = ops.where(base == 0, ops.ones_like(base), base)
    return base ** number_for(base, exponent)
