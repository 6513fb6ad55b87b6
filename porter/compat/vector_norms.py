"""Norms of vectors and matrices, with PyTorch's orders and a gradient of zero at zero."""

from __future__ import annotations

import math

import mindspore as ms
from mindspore import ops

from .axes import Axes, axes_of, reduced_shape
from .casting import dtype_of
from .compiled_layers import is_empty
from .empty_tensors import constant_from
from .python_numbers import number_for


def magnitude(input: ms.Tensor) -> ms.Tensor:
    """MindSpore's abs of a complex tensor is complex."""
    return ops.ComplexAbs()(input) if input.is_complex() else input.abs()


def root(total: ms.Tensor, degree: float) -> ms.Tensor:
    """Its gradient at zero is zero, as in PyTorch's norms."""
    is_zero = total == 0
    safe = total.masked_fill(is_zero, 1)
    result = safe.sqrt() if degree == 2 else safe ** number_for(safe, 1 / degree)
    return result.masked_fill(is_zero, 0)


def vector_norm(
    x: ms.Tensor, ord: float = 2, dim: Axes = None, keepdim: bool = False, *, dtype: ms.Type | None = None
) -> ms.Tensor:
    sizes = magnitude(x.to(dtype_of(dtype, x.dtype)))
    if is_empty(sizes):
        return constant_from(reduced_shape(x, dim, keepdim), 0, sizes.dtype, x)
    axes = axes_of(x, dim)
    order = float(ord)
    if order == math.inf:
        return sizes.amax(axes, keepdim)
    if order == -math.inf:
        return sizes.amin(axes, keepdim)
    if order == 0:
        return (sizes != 0).sum(axes, keepdim).to(sizes.dtype)
    if order == 1:
        return sizes.sum(axes, keepdim)
    wide = sizes.float() if sizes.dtype in (ms.float16, ms.bfloat16) else sizes  # their powers overflow
    powers = wide.square() if order == 2 else wide ** number_for(wide, order)
    return root(powers.sum(axes, keepdim), order).to(sizes.dtype)


def _norms_of_matrices(matrices: ms.Tensor, order: float | str) -> ms.Tensor:
    if order == "nuc":
        return ops.svd(matrices, compute_uv=False).sum(-1)
    if order in (2, -2):
        candidates = ops.svd(matrices, compute_uv=False)
    elif order in (1, -1):
        candidates = magnitude(matrices).sum(-2)
    elif order in (math.inf, -math.inf):
        candidates = magnitude(matrices).sum(-1)
    else:
        raise RuntimeError(f"a matrix has no norm of order {order}")
    return candidates.amax(-1) if float(order) > 0 else candidates.amin(-1)


def matrix_norm(
    input: ms.Tensor,
    ord: float | str = "fro",
    dim: Axes = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: ms.Type | None = None,
) -> ms.Tensor:
    if ord == "fro" or is_empty(input):
        return vector_norm(input, 2, dim, keepdim, dtype=dtype)
    matrices = input.to(dtype_of(dtype, input.dtype)).movedim(axes_of(input, dim), (-2, -1))
    return _norms_of_matrices(matrices, ord).reshape(reduced_shape(input, dim, keepdim))


def linalg_norm(
    input: ms.Tensor,
    ord: float | str | None = None,
    dim: Axes = None,
    keepdim: bool = False,
    *,
    dtype: ms.Type | None = None,
) -> ms.Tensor:
    axes = axes_of(input, dim)
    if ord is None:
        return vector_norm(input, 2, axes, keepdim, dtype=dtype)
    if len(axes) == 2:
        return matrix_norm(input, ord, axes, keepdim, dtype=dtype)
    return vector_norm(input, float(ord), axes, keepdim, dtype=dtype)


def norm(
    input: ms.Tensor,
    p: float | str | None = "fro",
    dim: Axes = None,
    keepdim: bool = False,
    dtype: ms.Type | None = None,
) -> ms.Tensor:
    """A vector norm over any axes; over two, MindSpore's is a matrix norm."""
    if isinstance(p, str) and p == "nuc":
        return matrix_norm(input, p, axes_of(input, dim), keepdim, dtype=dtype)
    if p is None or isinstance(p, str):
        return vector_norm(input, 2, dim, keepdim, dtype=dtype)
    return vector_norm(input, p, dim, keepdim, dtype=dtype)


def renorm(input: ms.Tensor, p: float, dim: int, maxnorm: float) -> ms.Tensor:
    other_axes = [axis for axis in range(input.ndim) if axis != dim % input.ndim]
    norms = vector_norm(input, p, other_axes, True)
    limit = number_for(norms, float(maxnorm))
    shrinking = limit / (norms + 1e-7)  # PyTorch's own margin
    return input * ops.where(norms > limit, shrinking, ops.ones_like(norms))
