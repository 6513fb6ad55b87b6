"""Joining, cutting and rearranging tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable, Union

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import promoted
from .compiled_layers import is_empty, refuse_in_graph
from .creation import as_shape
from .empty_tensors import constant_from, with_zero_gradient

_Sizes = Union[int, Sequence[int]]
_Cuts = Union[int, Sequence[int], ms.Tensor, None]  # how many parts, or where each next one starts
_Tensors = Union[ms.Tensor, Sequence[ms.Tensor]]


def cat(tensors: Sequence[ms.Tensor], dim: int = 0) -> ms.Tensor:
    """PyTorch promotes dtypes, and skips a 1-D empty tensor whatever the others' shape."""
    alike = promoted(tensors)
    seeds = [tensor for tensor in alike if tensor.shape == (0,)]
    others = [tensor for tensor in alike if tensor.shape != (0,)]
    if not others:
        return constant_from((0,), 0, alike[0].dtype, *seeds)
    return with_zero_gradient(ops.cat(others, int(dim)), *seeds)


def stack(tensors: Sequence[ms.Tensor], dim: int = 0) -> ms.Tensor:
    return ops.stack(promoted(tensors), int(dim))


def repeat(tensor: ms.Tensor, *sizes: _Sizes, repeats: _Sizes = (), dims: _Sizes = ()) -> ms.Tensor:
    """`tensor.repeat(...)` and `tensor.tile(...)`. MindSpore's tile raises on an empty tensor."""
    counts = as_shape(sizes or repeats or dims)
    if not is_empty(tensor):
        return tensor.tile(counts)
    shape = np.tile(np.empty(tensor.shape), counts).shape
    return constant_from(shape, 0, tensor.dtype, tensor)


def repeat_interleave(
    input: ms.Tensor, repeats: int | ms.Tensor | None = None, dim: int | None = None, *, output_size: int | None = None
) -> ms.Tensor:
    if repeats is None:  # the input holds the counts, and its positions are repeated
        return ms.Tensor(np.repeat(np.arange(input.numel()), input.asnumpy())).to(input.dtype)
    if dim is None:
        return repeat_interleave(input.flatten(), repeats, 0, output_size=output_size)
    counts = repeats.asnumpy() if isinstance(repeats, ms.Tensor) else repeats
    positions = np.repeat(np.arange(input.shape[dim]), counts)
    return ops.gather(input, ms.Tensor(positions), int(dim))


def unflatten(input: ms.Tensor, dim: int, sizes: Sequence[int]) -> ms.Tensor:
    axis = dim % input.ndim
    known = math.prod([size for size in as_shape(sizes) if size != -1])
    lengths = [input.shape[axis] // known if size == -1 else size for size in as_shape(sizes)]
    return input.reshape((*input.shape[:axis], *lengths, *input.shape[axis + 1 :]))


def narrow(input: ms.Tensor, dim: int, start: int | ms.Tensor, length: int) -> ms.Tensor:
    """MindSpore's takes no negative start."""
    first = int(start)
    if first < 0:
        first += input.shape[dim]
    return input.narrow(int(dim), first, int(length))


def _along(input: ms.Tensor, dim: int, index: int | slice) -> ms.Tensor:
    earlier_axes = (slice(None),) * (dim % input.ndim)
    return input[(*earlier_axes, index)]


def select(input: ms.Tensor, dim: int, index: int) -> ms.Tensor:
    """Tensor.select fails in the backward pass."""
    return _along(input, dim, int(index))


def tensor_split(
    input: ms.Tensor, indices_or_sections: _Cuts = None, dim: int = 0, **named: _Cuts
) -> tuple[ms.Tensor, ...]:
    """`named` takes the other names that PyTorch has for the second argument."""
    cuts = next(iter(named.values())) if indices_or_sections is None else indices_or_sections
    if isinstance(cuts, ms.Tensor):
        cuts = cuts.tolist()
    runs = np.array_split(np.arange(input.shape[dim]), cuts)
    spans = [slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0) for run in runs]
    return tuple(_along(input, dim, span) for span in spans)


def hsplit(input: ms.Tensor, indices_or_sections: _Cuts = None, **named: _Cuts) -> tuple[ms.Tensor, ...]:
    return tensor_split(input, indices_or_sections, 0 if input.ndim == 1 else 1, **named)


def vsplit(input: ms.Tensor, indices_or_sections: _Cuts = None, **named: _Cuts) -> tuple[ms.Tensor, ...]:
    return tensor_split(input, indices_or_sections, 0, **named)


def dsplit(input: ms.Tensor, indices_or_sections: _Cuts = None, **named: _Cuts) -> tuple[ms.Tensor, ...]:
    return tensor_split(input, indices_or_sections, 2, **named)


def sliding_windows(tensor: ms.Tensor, dimension: int, size: int, step: int) -> ms.Tensor:
    """`tensor.unfold(...)`, which in MindSpore is im2col."""
    if not tensor.ndim:
        return tensor.reshape(1)[:size]
    axis = int(dimension) % tensor.ndim
    starts = np.arange(0, tensor.shape[axis] - size + 1, step)
    if starts.size == 0:
        raise RuntimeError(f"a window of {size} does not fit into an axis of {tensor.shape[axis]}")
    windows = ops.gather(tensor, ms.Tensor(starts[:, None] + np.arange(size)), axis)
    return windows.movedim(axis + 1, -1)


def as_strided(input: ms.Tensor, size: _Sizes, stride: _Sizes, storage_offset: int | None = None) -> ms.Tensor:
    """A copy. MindSpore's own operator has a wrong gradient."""
    if not input.is_contiguous():
        raise NotImplementedError("as_strided is ported for contiguous tensors only")
    places = np.tensordot(as_shape(stride), np.indices(as_shape(size)), 1)
    if storage_offset is not None:
        places += storage_offset - input.storage_offset()
    if places.size and (places.min() < 0 or places.max() >= input.numel()):
        raise NotImplementedError("as_strided is ported only where it stays inside the tensor")
    return ops.gather(input.flatten(), ms.Tensor(places), 0)


def roll(input: ms.Tensor, shifts: _Sizes, dims: _Sizes | None = None) -> ms.Tensor:
    """ops.roll has no CPU kernel."""
    axes = () if dims is None else as_shape(dims)
    rolled, is_moved = input if axes else input.flatten(), False
    for shift, dim in zip(as_shape(shifts), axes or (0,)):
        length = rolled.shape[dim]
        if not is_empty(input) and shift % length:
            front, back = rolled.split([-shift % length, shift % length], dim)
            rolled, is_moved = ops.cat([back, front], dim), True
    if not is_moved:
        return ms.Tensor.copy(input)
    return rolled if axes else rolled.reshape(input.shape)


def flip(input: ms.Tensor, *axes: _Sizes, dims: _Sizes = ()) -> ms.Tensor:
    """ops.flip kills the process on an empty tensor."""
    if is_empty(input):
        return constant_from(input.shape, 0, input.dtype, input)
    return ops.flip(input, as_shape(axes or dims))


def rot90(input: ms.Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> ms.Tensor:
    """ops.rot90 flips, and so fails in the same way."""
    if input.numel():
        return ops.rot90(input, k, dims)
    return constant_from(np.rot90(np.empty(input.shape), k, (dims[0], dims[1])).shape, 0, input.dtype, input)


def diag(input: ms.Tensor, diagonal: int = 0) -> ms.Tensor:
    """ops.diag of a matrix is 4-D."""
    if input.ndim == 2:
        return ms.Tensor.copy(ops.diagonal(input, int(diagonal)))
    if input.numel() == 0:
        return constant_from((abs(diagonal), abs(diagonal)), 0, input.dtype, input)
    return ops.diag_embed(input, int(diagonal))


def broadcast_shapes(*shapes: _Sizes) -> tuple[int, ...]:
    return tuple(np.broadcast_shapes(*shapes))


def broadcast_tensors(*tensors: ms.Tensor) -> tuple[ms.Tensor, ...]:
    shape = broadcast_shapes(*[tensor.shape for tensor in tensors])
    return tuple(tensor if tensor.shape == shape else tensor.broadcast_to(shape) for tensor in tensors)


def _listed(tensors: tuple[_Tensors, ...]) -> list[ms.Tensor]:
    """From `f(a, b)` or from `f([a, b])`."""
    if len(tensors) == 1 and isinstance(tensors[0], (tuple, list)):
        return list(tensors[0])
    return list(tensors)


def meshgrid(*tensors: _Tensors, indexing: str | None = None) -> tuple[ms.Tensor, ...]:
    vectors = [tensor.reshape(-1) for tensor in _listed(tensors)]
    if len(vectors) == 1:
        return (vectors[0],)
    return tuple(ops.meshgrid(*vectors, indexing=indexing or "ij"))


def _each_or_the_one(function: Callable[[ms.Tensor], ms.Tensor], tensors: tuple[_Tensors, ...]) -> _Tensors:
    if len(tensors) == 1 and isinstance(tensors[0], ms.Tensor):
        return function(tensors[0])
    return tuple(function(tensor) for tensor in _listed(tensors))


def atleast_1d(*tensors: _Tensors) -> Any:
    return _each_or_the_one(ops.atleast_1d, tensors)


def atleast_2d(*tensors: _Tensors) -> Any:
    return _each_or_the_one(ops.atleast_2d, tensors)


def atleast_3d(*tensors: _Tensors) -> Any:
    return _each_or_the_one(ops.atleast_3d, tensors)


def cartesian_prod(*tensors: ms.Tensor) -> ms.Tensor:
    if len(tensors) == 1:
        return tensors[0]
    return ops.stack([grid.reshape(-1) for grid in meshgrid(*tensors)], 1)


def unravel_index(indices: ms.Tensor, shape: _Sizes) -> tuple[ms.Tensor, ...]:
    sizes = as_shape(shape)
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    return tuple(indices // stride % size for stride, size in zip(strides, sizes))


def become(tensor: ms.Tensor, value: ms.Tensor) -> ms.Tensor:
    """Give `tensor` another shape and history, under all its names."""
    refuse_in_graph("change a tensor's shape in place. Use the form without the underscore")
    tensor.assign_value(value.contiguous())
    return tensor


def resize_(tensor: ms.Tensor, *sizes: _Sizes, size: _Sizes | None = None, memory_format: object = None) -> ms.Tensor:
    """New elements are zeros."""
    shape = as_shape(sizes if size is None else size)
    count = math.prod(shape)
    padding = tensor.new_zeros(max(count - tensor.numel(), 0))
    return become(tensor, ops.cat([tensor.reshape(-1), padding])[:count].reshape(shape))


def squeeze(input: ms.Tensor, dim: Any = None, *other_dims: int) -> ms.Tensor:
    if dim is None:
        return input.squeeze()
    return input.squeeze(tuple(dim) if isinstance(dim, (list, tuple)) else (dim, *other_dims))
