"""Sizes of layers, which PyTorch takes as one number or as any sequence, and shapes that MindSpore's kernels refuse."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Callable, Union

import mindspore as ms
from mindspore import nn, ops

from .empty_tensors import with_zero_gradient

# One size for every axis, or one for each.
Sizes = Union[int, Sequence[int]]


def int_tuple(value: Any, count: int) -> tuple[int, ...]:
    """`count` Python ints, which is all that MindSpore's operators take."""
    if isinstance(value, int):
        return (int(value),) * count
    if not isinstance(value, (tuple, list)) and _is_one_number(value):
        return (int(value),) * count
    sizes = tuple([int(size) for size in value])
    if len(sizes) == 1:
        return sizes * count
    if len(sizes) != count:
        raise ValueError(f"Expected one size or {count}, got {value}")
    return sizes


def _is_one_number(value: object) -> bool:
    return not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def shape_tuple(shape: Sizes) -> tuple[int, ...]:
    """One number stands for a shape with one axis."""
    if isinstance(shape, (tuple, list)):
        return tuple([int(size) for size in shape])
    return int_tuple(shape, 1)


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
    if input.ndim == dims + 2:
        return input
    if input.ndim == dims + 1:
        return input.unsqueeze(0)
    raise ValueError(f"Expected an input of rank {dims + 1} or {dims + 2}, got shape {input.shape}")


def zeros_made_from(shape: tuple[int, ...], input: ms.Tensor, *weights: ms.Tensor | None) -> ms.Tensor:
    """What a layer computes from nothing. Its operands get zero gradients, where a kernel would give garbage."""
    output = ops.zeros(shape, input.dtype)
    for operand in (input, *weights):
        if operand is not None and 0 not in operand.shape:
            output = _with_zero_gradient(output, operand)
    return with_zero_gradient(output, input, *[weight for weight in weights if weight is not None])


def _with_zero_gradient(output: ms.Tensor, operand: ms.Tensor) -> ms.Tensor:
    nothing = (operand * 0).reshape(-1)[:1].to(output.dtype)
    padded = ops.cat([output.reshape(-1), nothing]) if 0 not in output.shape else nothing
    return padded[:-1].reshape(output.shape)


def filled_parameter(name: str, shape: tuple[int, ...], value: float, dtype: ms.Type | None) -> ms.Parameter:
    """Unlike MindSpore's initializers, this takes a size of 0."""
    values = ops.zeros(shape, dtype or ms.float32)
    if value and 0 not in shape:
        values = values + value
    return ms.Parameter(values, name)


class AnyWidth(nn.Cell):
    """For layers that may have a width of 0: MindSpore's checkpoints leave out such a bias, so loading does without."""

    def _load_from_state_dict(self, state_dict: dict[str, ms.Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name, parameter in self.parameters_and_names(expand=False):
            if 0 in parameter.shape:
                state_dict.setdefault(prefix + name, parameter)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
