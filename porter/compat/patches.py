"""Sliding patches of images."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .padding import pad
from .sizes import int_tuple, with_batch


def _patch_positions(size: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> ms.Tensor:
    """For each place in the kernel (rows) and each patch (columns), its position in the flat padded image."""
    rows, columns = (
        np.arange(k)[:, None] * d + np.arange(0, n + 2 * p - d * (k - 1), s)
        for n, k, d, p, s in zip(size, *(int_tuple(one, 2) for one in (kernel, dilation, padding, stride)))
    )
    if not (rows.size and columns.size):
        raise RuntimeError(f"A kernel of size {kernel} does not fit an image of size {size}")
    positions = rows[:, None, :, None] * (size[1] + 2 * int_tuple(padding, 2)[1]) + columns[None, :, None, :]
    return ms.tensor(positions.reshape(len(rows) * len(columns), -1))


def unfold_patches(input: ms.Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Any:
    positions, (top, left) = (
        _patch_positions(input.shape[-2:], kernel_size, dilation, padding, stride),
        int_tuple(padding, 2),
    )
    padded = pad(with_batch(input, 2), (left, left, top, top))
    patches = ops.gather(padded.reshape(*padded.shape[:2], -1), positions.reshape(-1), 2)
    return patches.reshape(*input.shape[:-3], -1, positions.shape[1])


def fold_patches(
    input: ms.Tensor, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> ms.Tensor:
    size, (top, left) = int_tuple(output_size, 2), int_tuple(padding, 2)
    positions = _patch_positions(size, kernel_size, dilation, padding, stride)
    if input.shape[-1] != positions.shape[1] or input.shape[-2] % positions.shape[0]:
        raise RuntimeError(f"An input of shape {input.shape} does not hold the patches of an image of size {size}")
    height, width = size[0] + 2 * top, size[1] + 2 * left
    sums = ops.unsorted_segment_sum(input.reshape(-1, positions.numel()).T, positions.reshape(-1), height * width)
    return pad(sums.T.reshape(*input.shape[:-2], -1, height, width), (-left, -left, -top, -top))


class Unfold(nn.Cell):
    """The stock layer of this name takes other arguments and orders its result differently."""

    def __init__(self, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return unfold_patches(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(nn.Cell):
    def __init__(
        self, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size = output_size, kernel_size
        self.dilation, self.padding, self.stride = dilation, padding, stride

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return fold_patches(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)
