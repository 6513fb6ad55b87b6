"""torchvision's deformable convolution: each tap of the kernel reads the image at a learned offset."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import ops

from .image_functions import image_pair


def _sampled(images: ms.Tensor, rows: ms.Tensor, columns: ms.Tensor) -> ms.Tensor:
    """(images, channels, places) from `rows` and `columns` of shape (images, 1, places). Outside is zero."""
    count, channels, height, width = images.shape
    pixels = images.reshape(count, channels, -1)
    top, left = ops.stop_gradient(rows.floor()), ops.stop_gradient(columns.floor())
    total = 0
    for row, row_weight in ((top, top + 1 - rows), (top + 1, rows - top)):
        for column, column_weight in ((left, left + 1 - columns), (left + 1, columns - left)):
            is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            index = row.clamp(0, height - 1).long() * width + column.clamp(0, width - 1).long()
            read = ops.gather_elements(pixels, 2, index.broadcast_to((count, channels, -1)))
            total = total + read * (row_weight * column_weight * is_inside.to(images.dtype))
    return total


def _tap_places(outputs: int, kernel: int, stride: int, padding: int, dilation: int) -> np.ndarray:
    """Along one axis, before the offsets: (taps, outputs)."""
    return np.arange(kernel)[:, None] * dilation + np.arange(outputs) * stride - padding


def deform_conv2d(
    input: ms.Tensor,
    offset: ms.Tensor,
    weight: ms.Tensor,
    bias: ms.Tensor | None = None,
    stride: int | Sequence[int] = (1, 1),
    padding: int | Sequence[int] = (0, 0),
    dilation: int | Sequence[int] = (1, 1),
    mask: ms.Tensor | None = None,
) -> ms.Tensor:
    batch, channels, height, width = input.shape
    out_channels, group_channels, kernel_height, kernel_width = weight.shape
    out_height, out_width = offset.shape[2:]
    offset_groups = offset.shape[1] // (2 * kernel_height * kernel_width)
    vertical, horizontal = zip(weight.shape[2:], image_pair(stride), image_pair(padding), image_pair(dilation))
    expected = tuple(
        (size + 2 * pad - spread * (kernel - 1) - 1) // step + 1
        for size, (kernel, step, pad, spread) in ((height, vertical), (width, horizontal))
    )
    if (out_height, out_width) != expected:
        raise RuntimeError(f"The offset has the size {(out_height, out_width)}, and the output {expected}.")

    shifts = offset.reshape(batch * offset_groups, kernel_height, kernel_width, 2, out_height, out_width)
    shifts_down, shifts_across = ops.split(shifts, 1, 3)
    rows = shifts_down + ms.Tensor(_tap_places(out_height, *vertical)[:, None, None, :, None], offset.dtype)
    columns = shifts_across + ms.Tensor(_tap_places(out_width, *horizontal)[:, None, None, :], offset.dtype)
    images = input.reshape(batch * offset_groups, -1, height, width)
    one_row_each = (batch * offset_groups, 1, -1)
    taps = _sampled(images, rows.reshape(one_row_each), columns.reshape(one_row_each))
    if mask is not None:
        taps = taps * mask.reshape(one_row_each)

    groups = channels // group_channels
    kernels = weight.reshape(groups, out_channels // groups, -1)
    output = ops.matmul(kernels, taps.reshape(batch, groups, -1, out_height * out_width))
    output = output.reshape(batch, out_channels, out_height, out_width)
    return output if bias is None else output + bias.reshape(-1, 1, 1)
