"""Complex tensors."""

from __future__ import annotations

import operator
from typing import Any, Callable, Union

import mindspore as ms
from mindspore import ops

from .casting import floating
from .tensor_shapes import broadcast_tensors

_Part = Union[ms.Tensor, float]
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


def real(input: ms.Tensor) -> ms.Tensor:
    return ops.real(input) if input.is_complex() else input


def make_complex(real: ms.Tensor, imag: ms.Tensor) -> ms.Tensor:
    return ops.Complex()(*broadcast_tensors(real, imag))


def view_as_complex(input: ms.Tensor) -> ms.Tensor:
    return make_complex(input[..., 0], input[..., 1])


def view_as_real(input: ms.Tensor) -> ms.Tensor:
    return ops.stack([ops.real(input), ops.imag(input)], -1)


def angle(input: ms.Tensor) -> ms.Tensor:
    if input.is_complex():
        return ops.angle(input)
    values = floating(input) + 0.0  # makes 0.0 of -0.0, whose angle would be pi
    return ops.atan2(ops.zeros_like(values), values)


def _real_and_imaginary(value: ms.Tensor | complex) -> tuple[_Part, _Part]:
    if not isinstance(value, ms.Tensor):
        return value.real, value.imag
    if value.is_complex():
        return ops.real(value), ops.imag(value)
    return floating(value), 0


def _is_complex(value: object) -> bool:
    return value.is_complex() if isinstance(value, ms.Tensor) else isinstance(value, complex)


def _parts_of_result(left: ms.Tensor | complex, symbol: str, right: ms.Tensor | complex) -> tuple[_Part, _Part]:
    a, b = _real_and_imaginary(left)
    c, d = _real_and_imaginary(right)
    if symbol == "+":
        return a + c, b + d
    if symbol == "-":
        return a - c, b - d
    if symbol == "*":
        return a * c - b * d, a * d + b * c
    squared_size = c * c + d * d
    return (a * c + b * d) / squared_size, (b * c - a * d) / squared_size


def complex_arithmetic(left: Any, symbol: str, right: Any) -> Any:
    """MindSpore's operators take no Python complex, and their gradients for complex tensors raise or are wrong."""
    has_tensor = isinstance(left, ms.Tensor) or isinstance(right, ms.Tensor)
    if not has_tensor or not (_is_complex(left) or _is_complex(right)):
        return _OPERATORS[symbol](left, right)
    real_part, imaginary_part = _parts_of_result(left, symbol, right)
    # One part may be a plain number, or have the smaller shape or dtype.
    zeros = sum(ops.zeros_like(part) for part in (real_part, imaginary_part) if isinstance(part, ms.Tensor))
    return make_complex(real_part + zeros, imaginary_part + zeros)
