"""Padding in every mode and at every rank."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .sizes import int_tuple

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _pad_constant(input: ms.Tensor, amounts: tuple[int, ...], value: float) -> ms.Tensor:
    """With a negative amount, ops.pad is right on its first call only."""
    added = tuple(max(amount, 0) for amount in amounts)
    output = ops.pad(input, added, value=value) if any(added) else ms.Tensor.copy(input)
    for step, (before, after) in enumerate(zip(amounts[::2], amounts[1::2])):
        if before < 0 or after < 0:
            axis, start = input.ndim - 1 - step, max(-before, 0)
            output = output[(slice(None),) * axis + (slice(start, output.shape[axis] + min(after, 0)),)]
    return output


def pad(input: ms.Tensor, pad: Any, mode: str = "constant", value: Any = None) -> ms.Tensor:
    amounts = tuple(int(amount) for amount in pad)
    if mode == "constant":
        return _pad_constant(input, amounts, float(value or 0))
    if mode not in _NUMPY_MODES:
        raise NotImplementedError(f"Unrecognised padding mode {mode}")
    if mode != "circular" and len(amounts) == 2 * (input.ndim - 2) <= 4 and input.dtype == ms.float32:
        return ops.pad(input, amounts, mode)
    for step, (before, after) in enumerate(zip(amounts[::2], amounts[1::2])):
        axis = input.ndim - 1 - step
        if mode == "reflect" and max(before, after) >= input.shape[axis]:
            raise ValueError(f"Padding {amounts} must be less than the size of the input, {input.shape}")
        if mode == "circular" and min(before, after) < 0:  # it wraps what the cropping leaves
            input = _pad_constant(input, (0, 0) * step + (min(before, 0), min(after, 0)), 0.0)
            before, after = max(before, 0), max(after, 0)
        if before or after:
            index = np.pad(np.arange(input.shape[axis]), (max(before, 0), max(after, 0)), _NUMPY_MODES[mode])
            input = ops.gather(input, ms.tensor(index[max(-before, 0) : len(index) + min(after, 0)]), axis)
    return input


class _PadOptions:
    _dims: int
    _mode = "constant"

    def __init__(self, padding: Any, value: float = 0.0) -> None:
        nn.Cell.__init__(self)
        is_sequence = isinstance(padding, (tuple, list))
        self.padding = tuple(padding) if is_sequence else int_tuple(padding, 2 * self._dims)
        self.value = value

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return pad(input, self.padding, self._mode, self.value)


class ConstantPad1d(_PadOptions, nn.ConstantPad1d):
    _dims = 1


class ConstantPad2d(_PadOptions, nn.ConstantPad2d):
    _dims = 2


class ConstantPad3d(_PadOptions, nn.ConstantPad3d):
    _dims = 3


class ZeroPad1d(_PadOptions, nn.Cell):
    _dims = 1


class ZeroPad2d(_PadOptions, nn.ZeroPad2d):
    _dims = 2


class ZeroPad3d(_PadOptions, nn.Cell):
    _dims = 3


class ReflectionPad1d(_PadOptions, nn.ReflectionPad1d):
    _dims, _mode = 1, "reflect"


class ReflectionPad2d(_PadOptions, nn.ReflectionPad2d):
    _dims, _mode = 2, "reflect"


class ReflectionPad3d(_PadOptions, nn.ReflectionPad3d):
    _dims, _mode = 3, "reflect"


class ReplicationPad1d(_PadOptions, nn.ReplicationPad1d):
    _dims, _mode = 1, "replicate"


class ReplicationPad2d(_PadOptions, nn.ReplicationPad2d):
    _dims, _mode = 2, "replicate"


class ReplicationPad3d(_PadOptions, nn.ReplicationPad3d):
    _dims, _mode = 3, "replicate"


class CircularPad1d(_PadOptions, nn.Cell):
    _dims, _mode = 1, "circular"


class CircularPad2d(_PadOptions, nn.Cell):
    _dims, _mode = 2, "circular"


class CircularPad3d(_PadOptions, nn.Cell):
    _dims, _mode = 3, "circular"
