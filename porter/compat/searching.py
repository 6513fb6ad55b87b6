"""Distinct values, and looking values up among others."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import result_type
from .compiled_layers import refuse_in_graph


def _requested(
    values: np.ndarray, inverse: np.ndarray, counts: np.ndarray, return_inverse: bool, return_counts: bool
) -> ms.Tensor | tuple[ms.Tensor, ...]:
    arrays = [values]
    if return_inverse:
        arrays.append(inverse)
    if return_counts:
        arrays.append(counts)
    tensors = tuple(ms.Tensor(array.copy()) for array in arrays)
    return tensors[0] if len(tensors) == 1 else tensors


def unique(
    input: ms.Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """ops.unique always gives a pair, and does not sort."""
    refuse_in_graph("find unique values, whose number depends on the input")
    array = input.asnumpy()
    values, inverse, counts = np.unique(array, return_inverse=True, return_counts=True, axis=dim, equal_nan=False)
    inverse = inverse.reshape(input.shape if dim is None else -1)
    return _requested(values, inverse, counts, return_inverse, return_counts)


def unique_consecutive(
    input: ms.Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    refuse_in_graph("find unique values, whose number depends on the input")
    items = input.asnumpy().reshape(-1) if dim is None else np.moveaxis(input.asnumpy(), dim, 0)
    starts_run = np.ones(len(items), bool)
    starts_run[1:] = (items[1:] != items[:-1]).any(tuple(range(1, items.ndim)))
    runs = starts_run.cumsum() - 1
    values = np.moveaxis(items[starts_run], 0, dim or 0)
    inverse = runs.reshape(input.shape if dim is None else -1)
    return _requested(values, inverse, np.bincount(runs), return_inverse, return_counts)


def searchsorted(
    sorted_sequence: ms.Tensor,
    input: ms.Tensor | float | None = None,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: ms.Tensor | None = None,
    self: float | None = None,
) -> ms.Tensor:
    """`self` is PyTorch's keyword for an `input` that is a number."""
    given = self if input is None else input
    values = given if isinstance(given, ms.Tensor) else ms.tensor(given)
    bounds = sorted_sequence if sorter is None else sorted_sequence.gather(-1, sorter)
    if values.numel() == 0 or bounds.numel() == 0:
        return ops.zeros(values.shape, ms.int32 if out_int32 else ms.int64)
    wanted = values.reshape(-1) if bounds.ndim == 1 else values
    dtype = result_type(bounds, wanted)
    found = ops.searchsorted(bounds.to(dtype), wanted.to(dtype), out_int32=out_int32, right=right or side == "right")
    return found.reshape(values.shape)


def bucketize(
    input: ms.Tensor | float, boundaries: ms.Tensor, *, out_int32: bool = False, right: bool = False
) -> ms.Tensor:
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def _array(value: ms.Tensor | float) -> np.ndarray:
    return value.asnumpy() if isinstance(value, ms.Tensor) else np.asarray(value)


def isin(
    elements: ms.Tensor | float, test_elements: ms.Tensor | float, *, assume_unique: bool = False, invert: bool = False
) -> ms.Tensor:
    return ms.Tensor(np.asarray(np.isin(_array(elements), _array(test_elements), invert=invert)))
