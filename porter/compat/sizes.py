"""Sizes of layers, which PyTorch takes as one number or as any sequence."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

import mindspore as ms


def int_tuple(value: Any, count: int) -> tuple[int, ...]:
    """`count` Python ints, which is all that MindSpore's operators take."""
    is_one = not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0
    sizes = (int(value),) if is_one else tuple(int(size) for size in value)
    if len(sizes) not in (1, count):
        raise ValueError(f"Expected one size or {count}, got {value}")
    return sizes * count if len(sizes) == 1 else sizes


def ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    return lambda x: tuple(x) if isinstance(x, Iterable) else (x,) * n


def single(x: Any) -> tuple[Any, ...]:
    return ntuple(1)(x)


def pair(x: Any) -> tuple[Any, ...]:
    return ntuple(2)(x)


def triple(x: Any) -> tuple[Any, ...]:
    return ntuple(3)(x)


def quadruple(x: Any) -> tuple[Any, ...]:
    return ntuple(4)(x)


def with_batch(input: ms.Tensor, dims: int) -> ms.Tensor:
    """Batch, channels and `dims` spatial axes; PyTorch lets the batch be left out."""
    if input.ndim not in (dims + 1, dims + 2):
        raise ValueError(f"Expected an input of rank {dims + 1} or {dims + 2}, got shape {input.shape}")
    return input if input.ndim == dims + 2 else input.unsqueeze(0)
