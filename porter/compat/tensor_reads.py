"""Indexing and reading tensors where MindSpore's plain form is wrong or raises."""

from __future__ import annotations

import string
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops


def _axes_taken(part: Any) -> int:
    if isinstance(part, ms.Tensor) and part.dtype == ms.bool_:
        return int(part.ndim)
    return int(part is not None and part is not ...)


class _Indexable:
    def __init__(self, tensor: ms.Tensor) -> None:
        self.tensor = tensor

    def __getitem__(self, index: Any) -> ms.Tensor:
        tensor, parts, axis = self.tensor, list(index) if isinstance(index, tuple) else [index], 0
        for place, part in enumerate(parts):
            if part is ...:
                axis += tensor.ndim - sum(map(_axes_taken, parts))
            elif isinstance(part, slice) and part.step not in (None, 1) and axis < tensor.ndim - 1:
                rows = np.arange(*part.indices(tensor.shape[axis]))
                if rows.size:
                    tensor, parts[place] = ops.gather(tensor, ms.Tensor(rows), axis), slice(None)
            elif isinstance(part, ms.Tensor) and part.dtype in (ms.int32, ms.int64) and part.numel():
                parts[place] = ops.where(part < 0, part + tensor.shape[axis], part)
            axis += _axes_taken(part)
        return tensor[tuple(parts) if isinstance(index, tuple) else parts[0]]

    def __setitem__(self, index: Any, value: Any) -> None:
        """For slices and integers only."""
        tensor = self.tensor
        if not (tensor._requires_grad or getattr(value, "_requires_grad", False)):
            tensor[index] = value
            return
        places = np.arange(tensor.numel()).reshape(tensor.shape)[index]
        values = (ops.zeros(places.shape, tensor.dtype) + value).to(tensor.dtype).reshape(-1)
        flat = ops.tensor_scatter_elements(tensor.copy().reshape(-1), ms.Tensor(places.reshape(-1)), values)
        tensor[...] = flat.reshape(tensor.shape)


def indexable(value: Any) -> Any:
    """Index this instead: a step on an inner axis fails in backward, and a negative index gets no gradient."""
    return _Indexable(value) if isinstance(value, ms.Tensor) else value


def sum_of_selection(tensor: Any) -> Any:
    """MindSpore's sum of an empty tensor is garbage."""
    if isinstance(tensor, ms.Tensor) and not tensor.numel():
        return ops.zeros((), tensor.dtype if tensor.is_floating_point() else ms.int64)
    return tensor.sum()


def mean_of_selection(tensor: Any) -> Any:
    """MindSpore's mean of an empty tensor is garbage."""
    if isinstance(tensor, ms.Tensor) and not tensor.numel():
        return ms.tensor(float("nan"), tensor.dtype)
    return tensor.mean()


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
    return (
        _NumberFormatter().vformat(pattern, args, kwargs) if type(pattern) is str else pattern.format(*args, **kwargs)
    )
