"""Tensors with no elements, such as the boxes of an image with no objects.

On these, MindSpore's CPU kernels raise, or give whatever was in memory. So do their backward passes.
"""

from __future__ import annotations

import math

import mindspore as ms
import numpy as np
from mindspore import ops

from .axes import Axes, axes_of, reduced_shape
from .casting import dtype_of, is_integral, result_type
from .compiled_layers import is_compiling, is_empty
from .internals import is_tracked
from .leaves import leaves_behind


def with_zero_gradient(result: ms.Tensor, *sources: ms.Tensor) -> ms.Tensor:
    """Whatever the empty `sources` were computed from gets a gradient of zeros through `result`, as in PyTorch.

    The link leads straight to those parameters, so that no backward kernel meets an empty tensor.
    """
    if is_compiling():  # a graph gives zeros to whatever it does not use
        return result
    tracked = [source for source in sources if is_tracked(source)]
    if not tracked or is_integral(result):
        return result
    for leaf in leaves_behind(tracked):
        if leaf.numel():
            zero = leaf.masked_fill(ms.tensor(True), 0.0).sum()
            result = result + zero.to(result.dtype)
    return result


def constant_from(shape: tuple[int, ...], value: float, dtype: ms.Type, *sources: ms.Tensor) -> ms.Tensor:
    """The result of an operation on empty `sources`: one value throughout."""
    return with_zero_gradient(ms.Tensor(np.full(shape, value)).to(dtype), *sources)


def accumulating_dtype(input: ms.Tensor, dtype: ms.Type | None) -> ms.Type:
    """PyTorch adds and multiplies all integers, and booleans, as int64."""
    return dtype_of(dtype, ms.int64 if is_integral(input) else input.dtype)


def sum_of(input: ms.Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: ms.Type | None = None) -> ms.Tensor:
    """`input.sum(...)`, which is 0 for no elements."""
    if is_empty(input):
        return constant_from(reduced_shape(input, dim, keepdim), 0, accumulating_dtype(input, dtype), input)
    if dtype is not None:
        return ops.sum(input, dim, keepdim, dtype=dtype_of(dtype))
    return ops.sum(input, dim, keepdim)


def mean_of(input: ms.Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: ms.Type | None = None) -> ms.Tensor:
    """`input.mean(...)`, which is NaN for no elements."""
    if dtype is not None:
        input = input.to(dtype_of(dtype))
    if is_empty(input):
        return constant_from(reduced_shape(input, dim, keepdim), math.nan, input.dtype, input)
    return input.mean(axes_of(input, dim), bool(keepdim))


def prod_of(
    input: ms.Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: ms.Type | None = None
) -> ms.Tensor:
    """`input.prod(...)`, which is 1 for no elements."""
    dtype = accumulating_dtype(input, dtype)
    if is_empty(input):
        return constant_from(reduced_shape(input, dim, keepdim), 1, dtype, input)
    return input.prod(dim, keepdim, dtype=dtype)


def _broadcast_nothing(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    shape = np.broadcast_shapes(input.shape, other.shape)
    return constant_from(shape, 0, result_type(input, other), input, other)


def maximum(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    if is_empty(input) or is_empty(other):
        return _broadcast_nothing(input, other)
    return ops.maximum(input, other)


def minimum(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    if is_empty(input) or is_empty(other):
        return _broadcast_nothing(input, other)
    return ops.minimum(input, other)


def clamp(input: ms.Tensor, min: ms.Tensor | float | None = None, max: ms.Tensor | float | None = None) -> ms.Tensor:
    if not is_empty(input):
        return ops.clamp(input, min, max)
    for bound in (min, max):
        if bound is not None:
            input = _broadcast_nothing(input, bound if isinstance(bound, ms.Tensor) else ms.tensor(bound))
    return input


def matmul(input: ms.Tensor, other: ms.Tensor) -> ms.Tensor:
    """`input @ other`, where each element may be a sum of nothing."""
    are_tensors = isinstance(input, ms.Tensor) and isinstance(other, ms.Tensor)
    if not are_tensors or not (is_empty(input) or is_empty(other)):
        return input @ other
    shape = np.matmul(np.zeros(input.shape, bool), np.zeros(other.shape, bool)).shape
    return constant_from(shape, 0, input.dtype, input, other)
