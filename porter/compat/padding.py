"""Padding in every mode and at every rank."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .axes import with_length
from .compiled_layers import is_empty
from .empty_tensors import constant_from
from .sizes import int_tuple

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _by_axis(input: ms.Tensor, amounts: tuple[int, ...]) -> list[tuple[int, int, int]]:
    """Each axis, with the amounts before and after it. PyTorch lists the last axis first."""
    return [(input.ndim - 1 - at // 2, amounts[at], amounts[at + 1]) for at in range(0, len(amounts), 2)]


def _cropped(input: ms.Tensor, axis: int, before: int, after: int) -> ms.Tensor:
    """By the amounts that are negative."""
    if before >= 0 and after >= 0:
        return input
    start, end = max(-before, 0), input.shape[axis] + min(after, 0)
    return input[(slice(None),) * axis + (slice(start, end),)]


def _pad_empty(input: ms.Tensor, amounts: tuple[int, ...], value: float) -> ms.Tensor:
    shape = input.shape
    for axis, before, after in _by_axis(input, amounts):
        shape = with_length(shape, axis, before + shape[axis] + after)
    return constant_from(shape, value, input.dtype, input)


def _pad_constant(input: ms.Tensor, amounts: tuple[int, ...], value: float) -> ms.Tensor:
    """With a negative amount, ops.pad is right on its first call only."""
    added = tuple([max(amount, 0) for amount in amounts])
    output = ops.pad(input, added, value=value) if any(added) else ms.Tensor.copy(input)
    for axis, before, after in _by_axis(input, amounts):
        output = _cropped(output, axis, before, after)
    return output


def _pad_from_inside(input: ms.Tensor, axis: int, before: int, after: int, mode: str) -> ms.Tensor:
    if mode == "reflect" and max(before, after) >= input.shape[axis]:
        raise ValueError(f"Padding {before, after} must be less than the length of the axis, {input.shape[axis]}")
    if mode == "circular":  # it wraps what the cropping leaves
        input = _cropped(input, axis, before, after)
        before, after = max(before, 0), max(after, 0)
    positions = np.pad(np.arange(input.shape[axis]), (max(before, 0), max(after, 0)), _NUMPY_MODES[mode])
    positions = positions[max(-before, 0) : len(positions) + min(after, 0)]
    return ops.gather(input, ms.tensor(positions), axis)


def pad(input: ms.Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> ms.Tensor:
    amounts = tuple([int(amount) for amount in pad])
    if mode != "constant" and mode not in _NUMPY_MODES:
        raise NotImplementedError(f"Unrecognised padding mode {mode}")
    if is_empty(input):
        return _pad_empty(input, amounts, float(value or 0))
    if mode == "constant" or not any(amounts):
        return _pad_constant(input, amounts, float(value or 0))
    is_batch_of_lines_or_images = input.ndim in (3, 4) and len(amounts) == 2 * (input.ndim - 2)
    if mode != "circular" and is_batch_of_lines_or_images and input.dtype == ms.float32:
        return ops.pad(input, amounts, mode)
    for axis, before, after in _by_axis(input, amounts):
        if before or after:
            input = _pad_from_inside(input, axis, before, after, mode)
    return input


class _PadOptions:
    _dims: int
    _mode = "constant"

    def __init__(self, padding: int | Sequence[int], value: float = 0.0) -> None:
        nn.Cell.__init__(self)
        self.padding = tuple(padding) if isinstance(padding, (tuple, list)) else int_tuple(padding, 2 * self._dims)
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
    _dims = 1
    _mode = "reflect"


class ReflectionPad2d(_PadOptions, nn.ReflectionPad2d):
    _dims = 2
    _mode = "reflect"


class ReflectionPad3d(_PadOptions, nn.ReflectionPad3d):
    _dims = 3
    _mode = "reflect"


class ReplicationPad1d(_PadOptions, nn.ReplicationPad1d):
    _dims = 1
    _mode = "replicate"


class ReplicationPad2d(_PadOptions, nn.ReplicationPad2d):
    _dims = 2
    _mode = "replicate"


class ReplicationPad3d(_PadOptions, nn.ReplicationPad3d):
    _dims = 3
    _mode = "replicate"


class CircularPad1d(_PadOptions, nn.Cell):
    _dims = 1
    _mode = "circular"


class CircularPad2d(_PadOptions, nn.Cell):
    _dims = 2
    _mode = "circular"


class CircularPad3d(_PadOptions, nn.Cell):
    _dims = 3
    _mode = "circular"
