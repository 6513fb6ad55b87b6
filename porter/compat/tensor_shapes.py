"""Joining, cutting and rearranging tensors."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import promoted
from .creation import as_shape


def cat(tensors: Any, dim: int = 0) -> ms.Tensor:
    """PyTorch promotes dtypes, and skips a 1-D empty tensor whatever the others' shape."""
    tensors = promoted(tensors)
    return ops.cat([tensor for tensor in tensors if tensor.shape != (0,)] or tensors[:1], int(dim))


def stack(tensors: Any, dim: int = 0) -> ms.Tensor:
    return ops.stack(promoted(tensors), int(dim))


def repeat(tensor: ms.Tensor, *sizes: Any, repeats: Any = None, dims: Any = None) -> ms.Tensor:
    return tensor.tile(as_shape(sizes or repeats or dims or ()))


def repeat_interleave(input: ms.Tensor, repeats: Any = None, dim: Any = None, *, output_size: Any = None) -> ms.Tensor:
    if repeats is None:
        return ms.Tensor(np.repeat(np.arange(input.numel()), input.asnumpy())).to(input.dtype)
    input, dim = (input.flatten(), 0) if dim is None else (input, int(dim))
    counts = repeats.asnumpy() if isinstance(repeats, ms.Tensor) else repeats
    return ops.gather(input, ms.Tensor(np.repeat(np.arange(input.shape[dim]), counts)), dim)


def unflatten(input: ms.Tensor, dim: int, sizes: Any) -> ms.Tensor:
    dim %= input.ndim
    return input.reshape((*input.shape[:dim], *as_shape(sizes), *input.shape[dim + 1 :]))


def narrow(input: ms.Tensor, dim: int, start: Any, length: int) -> ms.Tensor:
    return input.narrow(dim, int(start) + input.shape[dim] * (int(start) < 0), int(length))


def select(input: ms.Tensor, dim: int, index: int) -> ms.Tensor:
    return input[(slice(None),) * (dim % input.ndim) + (int(index),)]


def tensor_split(
    input: ms.Tensor, indices_or_sections: Any = None, dim: int = 0, **named: Any
) -> tuple[ms.Tensor, ...]:
    cuts = next(iter(named.values())) if indices_or_sections is None else indices_or_sections
    parts = np.array_split(np.arange(input.shape[dim]), cuts.tolist() if isinstance(cuts, ms.Tensor) else cuts)
    before = (slice(None),) * (dim % input.ndim)
    return tuple(input[(*before, slice(int(part[0]), int(part[-1]) + 1) if len(part) else slice(0))] for part in parts)


def hsplit(input: ms.Tensor, indices_or_sections: Any = None, **named: Any) -> tuple[ms.Tensor, ...]:
    return tensor_split(input, indices_or_sections, int(input.ndim > 1), **named)


def vsplit(input: ms.Tensor, indices_or_sections: Any = None, **named: Any) -> tuple[ms.Tensor, ...]:
    return tensor_split(input, indices_or_sections, 0, **named)


def dsplit(input: ms.Tensor, indices_or_sections: Any = None, **named: Any) -> tuple[ms.Tensor, ...]:
    return tensor_split(input, indices_or_sections, 2, **named)


def sliding_windows(tensor: ms.Tensor, dimension: int, size: int, step: int) -> ms.Tensor:
    """`tensor.unfold(...)`, which in MindSpore is im2col."""
    axis = dimension % tensor.ndim
    places = np.arange(0, tensor.shape[axis] - size + 1, step)[:, None] + np.arange(size)
    if not len(places):
        raise RuntimeError(f"a window of {size} does not fit into an axis of {tensor.shape[axis]}")
    return ops.gather(tensor, ms.Tensor(places), axis).movedim(axis + 1, -1)


def as_strided(input: ms.Tensor, size: Any, stride: Any, storage_offset: Any = None) -> ms.Tensor:
    """A copy. MindSpore's own operator has a wrong gradient."""
    if not input.is_contiguous():
        raise NotImplementedError("as_strided is ported for contiguous tensors only")
    places = np.tensordot(as_shape(stride), np.indices(as_shape(size)), 1)
    places += 0 if storage_offset is None else storage_offset - input.storage_offset()
    if places.size and not 0 <= places.min() <= places.max() < input.numel():
        raise NotImplementedError("as_strided is ported only where it stays inside the tensor")
    return ops.gather(input.flatten(), ms.Tensor(places), 0)


def roll(input: ms.Tensor, shifts: Any, dims: Any = None) -> ms.Tensor:
    if dims is None or dims in ((), []):
        return roll(input.flatten(), shifts, 0).reshape(input.shape)
    for shift, dim in zip(as_shape(shifts), as_shape(dims)):
        length = input.shape[dim]
        if length and shift % length:
            input = ops.cat(input.split([-shift % length, shift % length], dim)[::-1], dim)
    return input


def diag(input: ms.Tensor, diagonal: int = 0) -> ms.Tensor:
    """ops.diag of a matrix is 4-D."""
    return ops.diag_embed(input, diagonal) if input.ndim == 1 else ops.diagonal(input, diagonal)


def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    return tuple(np.broadcast_shapes(*shapes))


def broadcast_tensors(*tensors: ms.Tensor) -> tuple[ms.Tensor, ...]:
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(tensor if tensor.shape == shape else tensor.broadcast_to(shape) for tensor in tensors)


def _listed(tensors: tuple[Any, ...]) -> list[ms.Tensor]:
    return list(tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (tuple, list)) else tensors)


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[ms.Tensor, ...]:
    vectors = [tensor.reshape(-1) for tensor in _listed(tensors)]
    return tuple(ops.meshgrid(*vectors, indexing=indexing or "ij") if len(vectors) > 1 else vectors)


def _each_at_least(function: Any, tensors: tuple[Any, ...]) -> Any:
    results = tuple(map(function, _listed(tensors)))
    return results[0] if len(tensors) == 1 and isinstance(tensors[0], ms.Tensor) else results


def atleast_1d(*tensors: Any) -> Any:
    return _each_at_least(ops.atleast_1d, tensors)


def atleast_2d(*tensors: Any) -> Any:
    return _each_at_least(ops.atleast_2d, tensors)


def atleast_3d(*tensors: Any) -> Any:
    return _each_at_least(ops.atleast_3d, tensors)


def cartesian_prod(*tensors: ms.Tensor) -> ms.Tensor:
    return tensors[0] if len(tensors) == 1 else ops.stack([grid.reshape(-1) for grid in meshgrid(*tensors)], 1)


def unravel_index(indices: ms.Tensor, shape: Any) -> tuple[ms.Tensor, ...]:
    sizes = as_shape(shape)
    return tuple(indices // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes))


def become(tensor: ms.Tensor, value: ms.Tensor) -> ms.Tensor:
    """Give `tensor` another shape and history, under all its names."""
    tensor.assign_value(value.contiguous())
    return tensor


def resize_(tensor: ms.Tensor, *sizes: Any, size: Any = None, memory_format: Any = None) -> ms.Tensor:
    shape, flat = as_shape(sizes if size is None else size), tensor.reshape(-1)
    missing = max(math.prod(shape) - tensor.numel(), 0)
    return become(tensor, ops.cat([flat, flat.new_zeros(missing)])[: math.prod(shape)].reshape(shape))
