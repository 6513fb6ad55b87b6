"""The axes that a reduction runs over, and the shape that it leaves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Union

import mindspore as ms

Axes = Union[int, Sequence[int], None]


def axes_of(tensor: ms.Tensor, dim: Axes) -> tuple[int, ...]:
    """Counted from the left. As in PyTorch, None and an empty list mean all of them."""
    if dim is None or tensor.ndim == 0:
        return tuple(range(tensor.ndim))
    named: Sequence[Any] = dim if isinstance(dim, (tuple, list)) else [dim]
    if not named:
        return tuple(range(tensor.ndim))
    for axis in named:
        if not -tensor.ndim <= axis < tensor.ndim:
            raise IndexError(f"A tensor of shape {tensor.shape} has no axis {axis}")
    return tuple([int(axis) % tensor.ndim for axis in named])


def reduced_shape(tensor: ms.Tensor, dim: Axes, keepdim: bool) -> tuple[int, ...]:
    axes = axes_of(tensor, dim)
    if keepdim:
        return tuple([1 if axis in axes else size for axis, size in enumerate(tensor.shape)])
    return tuple([size for axis, size in enumerate(tensor.shape) if axis not in axes])


def with_length(shape: Sequence[int], dim: int, length: int) -> tuple[int, ...]:
    """The shape with another length for one axis."""
    sizes = list(shape)
    sizes[dim] = length
    return tuple(sizes)


def in_layout_of(parameter: ms.Tensor, value: ms.Tensor) -> ms.Tensor:
    """A value with PyTorch's axes, as from a state dict, with those of its parameter: a Conv1d's has one more."""
    if getattr(value, "ndim", 0) == 3 and parameter.shape == (*value.shape[:2], 1, value.shape[2]):
        return value.unsqueeze(2)
    return value
