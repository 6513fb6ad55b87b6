"""Changing each tensor of a list. An operand is a list of the same length, or one value for all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms

from .in_place import assign


def _zipped(tensors: Sequence[ms.Tensor], *operands: Any) -> Iterator[tuple[Any, ...]]:
    lists = [item if isinstance(item, (list, tuple)) else [item] * len(tensors) for item in operands]
    if any(len(items) != len(tensors) for items in lists):
        raise RuntimeError("Tensor lists must have the same number of tensors")
    return zip(tensors, *lists)


def foreach_add_(tensors: Sequence[ms.Tensor], other: Any, *, alpha: float = 1) -> None:
    for tensor, term in _zipped(tensors, other):
        assign(tensor, tensor + term * alpha)


def foreach_mul_(tensors: Sequence[ms.Tensor], other: Any) -> None:
    for tensor, factor in _zipped(tensors, other):
        assign(tensor, tensor.copy() * factor)


def foreach_lerp_(tensors: Sequence[ms.Tensor], tensors1: Sequence[ms.Tensor], weight: Any) -> None:
    for tensor, end, share in _zipped(tensors, tensors1, weight):
        assign(tensor, tensor + (end - tensor) * share)


def foreach_copy_(tensors: Sequence[ms.Tensor], src: Sequence[ms.Tensor], non_blocking: bool = False) -> None:
    for tensor, value in _zipped(tensors, src):
        assign(tensor, value)
