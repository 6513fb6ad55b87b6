"""Sliding patches of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Union

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .compiled_layers import is_empty
from .empty_tensors import constant_from
from .padding import pad
from .sizes import int_tuple, with_batch

_Pair = Union[int, Sequence[int]]


class _Patching(NamedTuple):
    """Each field is a pair, for the height and the width."""

    size: tuple[int, ...]
    kernel: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...]
    stride: tuple[int, ...]

    def padded_length(self, axis: int) -> int:
        return self.size[axis] + 2 * self.padding[axis]

    def coordinates(self, axis: int) -> np.ndarray:
        """Along one axis, for each place in the kernel (rows) and each patch (columns)."""
        offsets = np.arange(self.kernel[axis]) * self.dilation[axis]
        starts = np.arange(0, self.padded_length(axis) - offsets[-1], self.stride[axis])
        if starts.size == 0:
            raise RuntimeError(f"A kernel of size {self.kernel} does not fit an image of size {self.size}")
        return offsets[:, None] + starts

    def positions(self) -> np.ndarray:
        """The same in the flat padded image."""
        rows = self.coordinates(0)[:, None, :, None]
        columns = self.coordinates(1)[None, :, None, :]
        return (rows * self.padded_length(1) + columns).reshape(self.kernel[0] * self.kernel[1], -1)


@ms.constexpr
def _patch_plan(*pairs: _Pair) -> tuple[ms.Tensor, tuple[int, ...], tuple[int, int]]:
    """The positions of the patches' pixels, the amounts of padding, and the padded size."""
    patching = _Patching(*[int_tuple(pair, 2) for pair in pairs])
    top, left = patching.padding
    return (
        ms.tensor(patching.positions()),
        (left, left, top, top),
        (patching.padded_length(0), patching.padded_length(1)),
    )


def unfold_patches(
    input: ms.Tensor, kernel_size: _Pair, dilation: _Pair = 1, padding: _Pair = 0, stride: _Pair = 1
) -> ms.Tensor:
    images = with_batch(input, 2)
    positions, amounts, _ = _patch_plan(input.shape[-2:], kernel_size, dilation, padding, stride)
    kernel_area, patch_count = positions.shape
    shape = (*input.shape[:-3], images.shape[1] * kernel_area, patch_count)
    if is_empty(input):
        return constant_from(shape, 0, input.dtype, input)
    pixels = pad(images, amounts).flatten(2)
    return ops.gather(pixels, positions.reshape(-1), 2).reshape(shape)


def fold_patches(
    input: ms.Tensor, output_size: _Pair, kernel_size: _Pair, dilation: _Pair = 1, padding: _Pair = 0, stride: _Pair = 1
) -> ms.Tensor:
    size = int_tuple(output_size, 2)
    positions, amounts, (height, width) = _patch_plan(size, kernel_size, dilation, padding, stride)
    kernel_area, patch_count = positions.shape
    if input.shape[-1] != patch_count or input.shape[-2] % kernel_area:
        raise RuntimeError(f"An input of shape {input.shape} does not hold the patches of a {size} image")
    leading = (*input.shape[:-2], input.shape[-2] // kernel_area)
    if is_empty(input):
        return constant_from((*leading, *size), 0, input.dtype, input)
    by_position = input.reshape(-1, kernel_area * patch_count).T
    sums = ops.unsorted_segment_sum(by_position, positions.reshape(-1), height * width)
    return pad(sums.T.reshape(*leading, height, width), [-amount for amount in amounts])


class Unfold(nn.Cell):
    """The stock layer of this name takes other arguments and orders its result differently."""

    def __init__(self, kernel_size: _Pair, dilation: _Pair = 1, padding: _Pair = 0, stride: _Pair = 1) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return unfold_patches(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(nn.Cell):
    def __init__(
        self, output_size: _Pair, kernel_size: _Pair, dilation: _Pair = 1, padding: _Pair = 0, stride: _Pair = 1
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return fold_patches(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)
