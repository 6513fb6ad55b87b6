"""Changing a tensor so that all its names see it. MindSpore's own in-place methods change nothing on CPU."""

from __future__ import annotations

import operator
from typing import Any, Callable

import mindspore as ms
from mindspore import ops

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+=": operator.iadd,
    "-=": operator.isub,
    "*=": operator.imul,
    "/=": operator.itruediv,
    "//=": operator.ifloordiv,
    "%=": operator.imod,
    "**=": operator.ipow,
    "&=": operator.iand,
    "|=": operator.ior,
    "^=": operator.ixor,
}


def _in_layout_of(tensor: ms.Tensor, value: ms.Tensor) -> ms.Tensor:
    """A Conv1d weight has one more axis than PyTorch's."""
    if value.ndim == 3 and tensor.shape == (*value.shape[:2], 1, value.shape[2]):
        return value.unsqueeze(2)
    return value


def _owns_its_memory(tensor: ms.Tensor) -> bool:
    return tensor.is_contiguous() and tensor.untyped_storage().nbytes() == tensor.nbytes


def assign(tensor: ms.Tensor, value: Any) -> ms.Tensor:
    """Write `value` into `tensor`, cast and broadcast."""
    if not isinstance(value, ms.Tensor):
        value = ms.tensor(value, tensor.dtype)
    if not tensor.numel():
        return tensor
    value = _in_layout_of(tensor, value).to(tensor.dtype)
    if value.shape != tensor.shape:
        value = value.broadcast_to(tensor.shape) if tensor.ndim else value.reshape(())
    if isinstance(tensor, ms.Parameter):
        ops.assign(tensor, ops.stop_gradient(value))
    elif tensor._requires_grad and tensor._is_leaf and _owns_its_memory(tensor):
        with ms._no_grad():  # PyTorch allows no other change of a leaf
            tensor.copy_(value.contiguous())
    elif tensor._requires_grad or value._requires_grad:
        tensor[...] = value  # `copy_` gives a wrong gradient if the tensor is a view, as many layers' outputs are
    elif _owns_its_memory(tensor):
        tensor.copy_(value.contiguous())
    else:
        untracked(tensor)[...] = value
    return tensor


class _Untracked:
    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __getitem__(self, index: Any) -> Any:
        return self.tensor[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        with ms._no_grad():
            self.tensor[index] = value


def untracked(tensor: Any) -> Any:
    """Assign to an index of this: while gradients are recorded, a write to `x.data[i]` does not reach `x`."""
    return _Untracked(tensor)


def update(target: Any, symbol: str, operand: Any) -> Any:
    """`target += operand` and its like; a tensor is changed, not replaced."""
    if not isinstance(target, ms.Tensor):
        return _OPERATORS[symbol](target, operand)
    old = target.copy()  # the backward pass may need these values
    return assign(target, _OPERATORS[symbol](old, old if operand is target else operand))


def set_data(tensor: ms.Tensor, value: ms.Tensor) -> None:
    """`tensor.data = value`."""
    value = ops.stop_gradient(_in_layout_of(tensor, value)).copy()
    if isinstance(tensor, ms.Parameter):
        tensor.set_data(value)
    else:
        tensor.assign_value(value)


def write_out(value: Any, out: Any) -> Any:
    """PyTorch's `out=`, which resizes its tensor to fit."""
    if out is None:
        return value
    if isinstance(out, (tuple, list)):
        return tuple(write_out(item, target) for item, target in zip(value, out))
    if out.shape == value.shape:
        return assign(out, value)
    out.assign_value(value.to(out.dtype).copy())
    return out


def in_place_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """An activation called with `inplace=True` on a tensor that is read again."""
    names = function.__code__.co_varnames[1 : function.__code__.co_argcount]

    def call(tensor: ms.Tensor, *args: Any, **kwargs: Any) -> ms.Tensor:
        if not {**dict(zip(names, args)), **kwargs}.get("inplace"):
            return function(tensor, *args, **kwargs)
        return assign(tensor, function(tensor.copy(), *args, **kwargs))

    return call


def _write_back(layer: Any, inputs: Any, output: ms.Tensor) -> ms.Tensor:
    # Computed again from a copy, since the backward pass may need the values that this overwrites.
    return assign(inputs[0], layer.construct(inputs[0].copy()))


def in_place_layer(layer: Any, inplace: bool = True) -> Any:
    """An activation layer with `inplace=True`, whose input is read again."""
    if inplace:
        layer.register_forward_hook(_write_back)
    return layer
