"""PyTorch's operations on whole lists of tensors. An operand is a list of the same length, or one value for all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Callable

import mindspore as ms
from mindspore import ops

from .in_place import assign
from .python_numbers import number_for, python_numbers
from .vector_norms import vector_norm


def _for_each(tensors: Sequence[ms.Tensor], operand: Any) -> list[Any]:
    items = operand if isinstance(operand, (list, tuple)) else [operand] * len(tensors)
    if len(items) != len(tensors):
        raise RuntimeError("Tensor lists must have the same number of tensors")
    return [number_for(tensor, python_numbers(item)) for tensor, item in zip(tensors, items)]


def _zipped(tensors: Sequence[ms.Tensor], *operands: Any) -> Iterator[tuple[Any, ...]]:
    return zip(tensors, *(_for_each(tensors, operand) for operand in operands))


def _scales(scalars: Any) -> Any:
    """addcmul and addcdiv also take their numbers as one vector."""
    return scalars.tolist() if isinstance(scalars, ms.Tensor) else scalars


def foreach_add(tensors: Sequence[ms.Tensor], other: Any, *, alpha: float = 1) -> tuple[ms.Tensor, ...]:
    return tuple(tensor + term * scale for tensor, term, scale in _zipped(tensors, other, alpha))


def foreach_sub(tensors: Sequence[ms.Tensor], other: Any, *, alpha: float = 1) -> tuple[ms.Tensor, ...]:
    return foreach_add(tensors, other, alpha=-alpha)


def foreach_mul(tensors: Sequence[ms.Tensor], other: Any) -> tuple[ms.Tensor, ...]:
    return tuple(tensor * factor for tensor, factor in _zipped(tensors, other))


def foreach_div(tensors: Sequence[ms.Tensor], other: Any) -> tuple[ms.Tensor, ...]:
    return tuple(tensor / divisor for tensor, divisor in _zipped(tensors, other))


def foreach_pow(tensors: Any, exponent: Any) -> tuple[ms.Tensor, ...]:
    """The base may be one number, if the exponents are a list."""
    if isinstance(tensors, (list, tuple)):
        return tuple(base**power for base, power in _zipped(tensors, exponent))
    return tuple(base**power for power, base in _zipped(exponent, tensors))


def foreach_maximum(tensors: Sequence[ms.Tensor], other: Any) -> tuple[ms.Tensor, ...]:
    """`ops.maximum` would drop a NaN, and so hide an optimizer's divergence."""
    pairs = _zipped(tensors, other)
    return tuple(ops.where((tensor >= low) | (tensor != tensor), tensor, low) for tensor, low in pairs)


def foreach_minimum(tensors: Sequence[ms.Tensor], other: Any) -> tuple[ms.Tensor, ...]:
    pairs = _zipped(tensors, other)
    return tuple(ops.where((tensor <= high) | (tensor != tensor), tensor, high) for tensor, high in pairs)


def foreach_lerp(tensors: Sequence[ms.Tensor], tensors1: Sequence[ms.Tensor], weight: Any) -> tuple[ms.Tensor, ...]:
    return tuple(start + (end - start) * share for start, end, share in _zipped(tensors, tensors1, weight))


def foreach_addcmul(
    tensors: Sequence[ms.Tensor], tensor1: Sequence[ms.Tensor], tensor2: Sequence[ms.Tensor], value: Any = 1
) -> tuple[ms.Tensor, ...]:
    operands = _zipped(tensors, tensor1, tensor2, _scales(value))
    return tuple(tensor + first * scale * second for tensor, first, second, scale in operands)


def foreach_addcdiv(
    tensors: Sequence[ms.Tensor], tensor1: Sequence[ms.Tensor], tensor2: Sequence[ms.Tensor], value: Any = 1
) -> tuple[ms.Tensor, ...]:
    operands = _zipped(tensors, tensor1, tensor2, _scales(value))
    return tuple(tensor + first * scale / second for tensor, first, second, scale in operands)


def foreach_norm(tensors: Sequence[ms.Tensor], ord: float = 2, dtype: Any = None) -> tuple[ms.Tensor, ...]:
    return tuple(vector_norm(tensor, ord, dtype=dtype) for tensor in tensors)


def foreach_apply_(function: Callable[[ms.Tensor], ms.Tensor], tensors: Sequence[ms.Tensor]) -> None:
    for tensor in tensors:
        assign(tensor, function(ms.Tensor.copy(tensor)))


def _write_each(
    operation: Callable[..., tuple[ms.Tensor, ...]], tensors: Sequence[ms.Tensor], *operands: Any, **options: Any
) -> None:
    """One tensor at a time, since a list may hold a tensor twice. The backward pass may need the old values."""
    for tensor, *items in _zipped(tensors, *operands):
        old = ms.Tensor.copy(tensor)
        (result,) = operation([old], *([old if item is tensor else item] for item in items), **options)
        assign(tensor, result)


def foreach_add_(tensors: Sequence[ms.Tensor], other: Any, *, alpha: float = 1) -> None:
    _write_each(foreach_add, tensors, other, alpha=alpha)


def foreach_sub_(tensors: Sequence[ms.Tensor], other: Any, *, alpha: float = 1) -> None:
    _write_each(foreach_sub, tensors, other, alpha=alpha)


def foreach_mul_(tensors: Sequence[ms.Tensor], other: Any) -> None:
    _write_each(foreach_mul, tensors, other)


def foreach_div_(tensors: Sequence[ms.Tensor], other: Any) -> None:
    _write_each(foreach_div, tensors, other)


def foreach_pow_(tensors: Sequence[ms.Tensor], exponent: Any) -> None:
    _write_each(foreach_pow, tensors, exponent)


def foreach_maximum_(tensors: Sequence[ms.Tensor], other: Any) -> None:
    _write_each(foreach_maximum, tensors, other)


def foreach_minimum_(tensors: Sequence[ms.Tensor], other: Any) -> None:
    _write_each(foreach_minimum, tensors, other)


def foreach_lerp_(tensors: Sequence[ms.Tensor], tensors1: Sequence[ms.Tensor], weight: Any) -> None:
    _write_each(foreach_lerp, tensors, tensors1, weight)


def foreach_addcmul_(
    tensors: Sequence[ms.Tensor], tensor1: Sequence[ms.Tensor], tensor2: Sequence[ms.Tensor], value: Any = 1
) -> None:
    _write_each(foreach_addcmul, tensors, tensor1, tensor2, _scales(value))


def foreach_addcdiv_(
    tensors: Sequence[ms.Tensor], tensor1: Sequence[ms.Tensor], tensor2: Sequence[ms.Tensor], value: Any = 1
) -> None:
    _write_each(foreach_addcdiv, tensors, tensor1, tensor2, _scales(value))


def foreach_copy_(tensors: Sequence[ms.Tensor], src: Sequence[ms.Tensor], non_blocking: bool = False) -> None:
    for tensor, value in _zipped(tensors, src):
        assign(tensor, value)
