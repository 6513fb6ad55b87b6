"""Changing each tensor of a list. An operand is a list of the same length, or one value for all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms

from .in_place import assign
from .python_numbers import number_for


def _for_each(tensors: Sequence[ms.Tensor], operand: Any) -> list[Any]:
    items = operand if isinstance(operand, (list, tuple)) else [operand] * len(tensors)
    if len(items) != len(tensors):
        raise RuntimeError("Tensor lists must have the same number of tensors")
    return [number_for(tensor, item) for tensor, item in zip(tensors, items)]


def _zipped(tensors: Sequence[ms.Tensor], *operands: Any) -> Iterator[tuple[Any, ...]]:
    return zip(tensors, *(_for_each(tensors, operand) for operand in operands))


def foreach_add_(tensors: Sequence[ms.Tensor], other: Any, *, alpha: float = 1) -> None:
    for tensor, term in _zipped(tensors, other):
        assign(tensor, tensor + term * number_for(term, alpha))


def foreach_mul_(tensors: Sequence[ms.Tensor], other: Any) -> None:
    for tensor, factor in _zipped(tensors, other):
        assign(tensor, ms.Tensor.copy(tensor) * factor)


def foreach_lerp_(tensors: Sequence[ms.Tensor], tensors1: Sequence[ms.Tensor], weight: Any) -> None:
    for tensor, end, share in _zipped(tensors, tensors1, weight):
        assign(tensor, tensor + (end - tensor) * share)


def foreach_copy_(tensors: Sequence[ms.Tensor], src: Sequence[ms.Tensor], non_blocking: bool = False) -> None:
    for tensor, value in _zipped(tensors, src):
        assign(tensor, value)
