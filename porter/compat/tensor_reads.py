"""Indexing and reading tensors where MindSpore's plain form is wrong or raises."""

from __future__ import annotations

import string
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .compiled_layers import is_compiling, refuse_in_graph
from .empty_tensors import constant_from
from .indices import chosen_positions, first_axes, gives_view, index_parts, integers_first
from .internals import grad_mode, is_tracked
from .shared_memory import with_history


class _Indexable:
    def __init__(self, tensor: ms.Tensor) -> None:
        self.tensor = tensor

    def __getitem__(self, index: Any) -> ms.Tensor:
        tensor, parts = self.tensor, index_parts(index)
        result = _read(tensor, parts)
        if result.numel() or not (is_tracked(tensor) and grad_mode()):
            return result
        return constant_from(result.shape, 0, tensor.dtype, tensor)  # MindSpore's own has no gradient, or raises


def _read(tensor: ms.Tensor, parts: list[Any]) -> ms.Tensor:
    if not gives_view(parts):
        return _selected(tensor, parts)
    if _steps_inner_axis(parts, tensor.ndim) and is_tracked(tensor) and grad_mode():
        return _stepped_view(tensor, parts)
    return tensor[tuple(parts)]


def _selected(tensor: ms.Tensor, parts: list[Any]) -> ms.Tensor:
    """Indexing by masks and index tensors."""
    if any(isinstance(part, slice) and part.step not in (None, 1) for part in parts):
        return _gathered(tensor, parts)
    if any(type(part) is int for part in parts):
        integers, parts = integers_first(parts, tensor.ndim)
        tensor = tensor[integers]
    for place, axis in enumerate(first_axes(parts, tensor.ndim)):
        part = parts[place]
        if isinstance(part, ms.Tensor) and part.dtype == ms.int64 and part.numel():
            parts[place] = ops.where(part < 0, part + tensor.shape[axis], part)
    return tensor[parts[0] if len(parts) == 1 else tuple(parts)]


def _steps_inner_axis(parts: list[Any], rank: int) -> bool:
    stepping = [isinstance(part, slice) and part.step not in (None, 1) for part in parts]
    return any(steps and axis < rank - 1 for steps, axis in zip(stepping, first_axes(parts, rank)))


def _gathered(tensor: ms.Tensor, parts: list[Any]) -> ms.Tensor:
    positions = chosen_positions(tensor.shape, parts)
    if not positions.size:
        return ops.zeros(positions.shape, tensor.dtype)
    return ops.gather(tensor.reshape(-1), ms.Tensor(positions.reshape(-1)), 0).reshape(positions.shape)


def _stepped_view(tensor: ms.Tensor, parts: list[Any]) -> ms.Tensor:
    """The view's memory, with the gradient of a gather along each inner axis that has a step."""
    view, rest = ops.stop_gradient(tensor)[tuple(parts)], list(parts)
    if not view.numel():
        return view
    for place, axis in enumerate(first_axes(parts, tensor.ndim)):
        part = parts[place]
        if isinstance(part, slice) and part.step not in (None, 1) and axis < tensor.ndim - 1:
            rows = np.arange(*part.indices(tensor.shape[axis]))
            tensor, rest[place] = ops.gather(tensor, ms.Tensor(rows), axis), slice(None)
    return with_history(view, tensor[tuple(rest)])


def indexable(value: Any, compiles: bool = True) -> Any:
    """Index this instead: MindSpore rejects NumPy's indices, gives a negative index no gradient, and fails in the
    backward pass of a step on an inner axis. A graph gets its own indexing, unless that could put the axes
    in another order."""
    if is_compiling():
        if not compiles:
            refuse_in_graph("index by an integer and a tensor with a slice between them. Apply the integer first")
        return value
    return _Indexable(value) if isinstance(value, ms.Tensor) else value


def from_array(value: Any) -> Any:
    """A NumPy operand, as something that MindSpore's operators take."""
    if isinstance(value, np.generic):
        return value.item()
    return ms.Tensor(value) if isinstance(value, np.ndarray) else value


def plain_number(value: Any) -> Any:
    return value.item() if isinstance(value, ms.Tensor) else value


class _NumberFormatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return format(plain_number(value) if format_spec else value, format_spec)


def formatted(pattern: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`pattern.format(...)`, in which a field such as `{meter.avg:.3f}` may be a tensor."""
    if type(pattern) is str:
        return _NumberFormatter().vformat(pattern, args, kwargs)
    return pattern.format(*args, **kwargs)
