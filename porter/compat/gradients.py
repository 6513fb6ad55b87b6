"""The `.grad` of parameters: storing, clearing and clipping it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .cell_contents import parameters
from .grad_mode import no_grad
from .host_memory import host_arrays
from .internals import is_tracked
from .python_numbers import number_for
from .shared_memory import overwrite

_SMALL = 4096  # elements


def own_gradient(tensor: ms.Tensor, gradient: ms.Tensor, taken: set[int]) -> ms.Tensor:
    """A gradient that may be changed in place. MindSpore hands out views, and one memory for several."""
    if gradient.dtype != tensor.dtype:
        gradient = gradient.to(tensor.dtype)
    if gradient.shape != tensor.shape:
        gradient = gradient.reshape(tensor.shape)
    storage = gradient.untyped_storage()
    if storage.data_ptr() in taken or storage.nbytes() != gradient.nbytes or not gradient.is_contiguous():
        return gradient * 1
    taken.add(storage.data_ptr())
    return gradient


def change_gradient(tensor: ms.Tensor, values: ms.Tensor) -> None:
    """In place, as in PyTorch, since code may hold the gradient or a view of it. One with a history is replaced."""
    gradient = tensor.grad
    fits = (gradient.shape, gradient.dtype) == (values.shape, values.dtype) and gradient.numel()
    if fits and not is_tracked(gradient) and not is_tracked(values):
        overwrite(gradient, values)
    else:
        tensor.grad = values


def add_to_gradients(tensors: Sequence[ms.Tensor], additions: Sequence[ms.Tensor]) -> None:
    """Each tensor has a gradient already."""
    gradients = [tensor.grad for tensor in tensors]
    have_one_shape = [gradient.shape for gradient in gradients] == [addition.shape for addition in additions]
    arrays = host_arrays([*gradients, *additions]) if have_one_shape else None
    if arrays is None:
        for tensor, addition in zip(tensors, additions):
            change_gradient(tensor, tensor.grad + addition)
        return
    with np.errstate(all="ignore"):
        for total, more in zip(arrays, arrays[len(tensors) :]):
            total += more


def clear_gradients(tensors: Iterable[ms.Tensor], set_to_none: bool = True) -> None:
    for tensor in tensors:
        gradient = getattr(tensor, "grad", None)
        if set_to_none or gradient is None:
            tensor.grad = None
        else:
            change_gradient(tensor, ops.zeros_like(ops.stop_gradient(gradient)))


def zero_grad(cell: Any, *args: Any, **kwargs: Any) -> None:
    """What a library hands back in a model's place may be an optimizer."""
    cell = getattr(cell, "__self__", cell)  # which is the Cell behind a `super()`
    if isinstance(cell, nn.Cell):
        clear_gradients(parameters(cell), *args, **kwargs)
    else:
        cell.zero_grad(*args, **kwargs)


def _as_list(tensors: Any) -> list[ms.Tensor]:
    return [tensors] if isinstance(tensors, ms.Tensor) else list(tensors)


def _with_gradients(tensors: Any) -> list[ms.Tensor]:
    return [tensor for tensor in _as_list(tensors) if getattr(tensor, "grad", None) is not None]


def _at_least_float32(tensor: ms.Tensor) -> ms.Tensor:
    """Squares overflow in 16 bits."""
    return tensor.float() if tensor.itemsize < 4 else tensor


def _with_small_ones_joined(tensors: list[ms.Tensor]) -> list[ms.Tensor]:
    """Most of a model's tensors are biases and scales, on which an operator's call costs more than its work."""
    small: list[ms.Tensor] = []
    others: list[ms.Tensor] = []
    for tensor in tensors:
        is_small = tensor.dtype == ms.float32 and tensor.numel() <= _SMALL
        (small if is_small else others).append(tensor)
    return [ops.cat([tensor.reshape(-1) for tensor in small]), *others] if small else others


def _sum_of_squares(tensors: list[ms.Tensor]) -> ms.Tensor:
    if arrays := host_arrays(tensors):
        with np.errstate(all="ignore"):
            return ms.Tensor(np.sum([np.square(array).sum() for array in arrays]))
    squares = [(tensor * tensor).sum() for tensor in _with_small_ones_joined(tensors)]
    is_one_dtype = len({square.dtype for square in squares}) == 1
    return ops.stack(squares).sum() if is_one_dtype else sum(squares)


def _joint_norm(tensors: list[ms.Tensor], order: float) -> ms.Tensor:
    if order == 2:
        return _sum_of_squares(tensors) ** 0.5
    if order != math.inf:
        powers = sum((tensor.abs() ** order).sum() for tensor in tensors)
        return powers ** number_for(powers, 1 / order)
    largest = ops.stack([tensor.abs().max() for tensor in tensors]).max()
    total = sum(tensor.sum() for tensor in tensors)  # MindSpore's max drops a NaN, which the sum brings back
    return ops.where(ops.isnan(total) & ops.isfinite(largest), total, largest)


@no_grad()
def get_total_norm(
    tensors: Any, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> ms.Tensor:
    filled = [_at_least_float32(tensor) for tensor in _as_list(tensors) if tensor.numel()]
    if not filled:
        return ms.tensor(0.0)
    order = float(norm_type)
    total = _joint_norm(filled, order)
    if error_if_nonfinite and not math.isfinite(float(total)):
        raise RuntimeError(f"The total norm of order {order} of the gradients is non-finite, so it cannot be clipped")
    return total


def _clipping_factor(max_norm: float, total_norm: ms.Tensor) -> ms.Tensor:
    guard = number_for(total_norm, 1e-6)  # PyTorch's own, against a norm of 0
    ratio = number_for(total_norm, float(max_norm)) / (total_norm + guard)
    return ratio.masked_fill(ratio > 1, 1.0)  # unlike clamp, this keeps a NaN


def _scaled(gradients: Sequence[ms.Tensor], factor: ms.Tensor) -> Sequence[ms.Tensor]:
    """Even by a factor of 1: to know the factor, the host would have to wait for the device."""
    return [gradient * factor.to(gradient.dtype) if gradient.numel() else gradient for gradient in gradients]


def clip_by_norm(
    grads: Sequence[ms.Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Sequence[ms.Tensor]:
    """The gradients, scaled down to a joint norm of `max_norm`. MindSpore deprecates its `ops.clip_by_norm`."""
    return _scaled(grads, _clipping_factor(max_norm, get_total_norm(grads, norm_type, error_if_nonfinite)))


def clip_by_value(grads: Sequence[ms.Tensor], clip_value: float, foreach: bool | None = None) -> Sequence[ms.Tensor]:
    """Unlike MindSpore's own, this keeps a NaN, so that a diverged run shows."""
    return [ops.where(ops.isnan(grad), grad, grad.clamp(-float(clip_value), float(clip_value))) for grad in grads]


@no_grad()
def clip_grads_with_norm_(parameters: Any, max_norm: float, total_norm: ms.Tensor, foreach: bool | None = None) -> None:
    tensors = _with_gradients(parameters)
    gradients = [tensor.grad for tensor in tensors]
    factor = _clipping_factor(max_norm, total_norm)
    if arrays := host_arrays(gradients):
        number = np.float32(float(factor))
        with np.errstate(all="ignore"):
            for array in arrays:
                array *= number
        return
    for tensor, gradient in zip(tensors, _scaled(gradients, factor)):
        if gradient is not tensor.grad:
            change_gradient(tensor, gradient)


def clip_grad_norm_(
    parameters: Any,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> ms.Tensor:
    tensors = _with_gradients(parameters)
    total_norm = get_total_norm([tensor.grad for tensor in tensors], norm_type, error_if_nonfinite)
    clip_grads_with_norm_(tensors, max_norm, total_norm)
    return total_norm


@no_grad()
def clip_grad_value_(parameters: Any, clip_value: float, foreach: bool | None = None) -> None:
    for tensor in _with_gradients(parameters):
        change_gradient(tensor, clip_by_value([tensor.grad], clip_value)[0])
