"""Sampling images at given coordinates. The backward pass of ops.grid_sample can crash the process on CPU."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import ops

from .empty_tensors import constant_from, matmul

# For each sampled point: a pixel that contributes to it, its share, and whether the pixel is outside.
_Tap = tuple[ms.Tensor, ms.Tensor, ms.Tensor]


def _brought_inside(position: ms.Tensor, size: int, padding_mode: str, align_corners: bool) -> ms.Tensor:
    if padding_mode == "zeros":
        return position
    if padding_mode == "reflection":
        position = _reflected(position, size, align_corners)
    last = size - 1.0
    return position.masked_fill(position <= 0, 0.0).masked_fill(position >= last, last)


def _reflected(position: ms.Tensor, size: int, align_corners: bool) -> ms.Tensor:
    start = 0.0 if align_corners else -0.5
    period = 2.0 * (size - 1 if align_corners else size)
    if period == 0:
        return position
    periods = ops.stop_gradient(((position - start) / period).round())
    return (position - start - period * periods).abs() + start


def _tap(pixel: ms.Tensor, share: ms.Tensor, size: int) -> _Tap:
    return pixel.clamp(0, size - 1).long(), share, ops.logical_or(pixel < 0, pixel >= size)


def _taps(coordinate: ms.Tensor, mode: str, size: int, padding_mode: str, align_corners: bool) -> list[_Tap]:
    """Along one axis, from a coordinate between -1 and 1."""
    position = (coordinate + 1) / 2 * (size - 1) if align_corners else ((coordinate + 1) * size - 1) / 2
    if mode != "bicubic":
        position = _brought_inside(position, size, padding_mode, align_corners)
    if mode == "nearest":
        return [_tap(ops.stop_gradient(position.round()), ops.ones_like(position), size)]
    left = ops.stop_gradient(position.floor())
    past = position - left
    if mode == "bilinear":
        return [_tap(left, 1 - past, size), _tap(left + 1, past, size)]
    shares = [_cubic_far(past + 1), _cubic_near(past), _cubic_near(1 - past), _cubic_far(2 - past)]
    pixels = [_brought_inside(left + offset, size, padding_mode, align_corners).round() for offset in (-1, 0, 1, 2)]
    return [_tap(pixel, share, size) for pixel, share in zip(pixels, shares)]


def _cubic_near(distance: ms.Tensor) -> ms.Tensor:
    """The cubic filter with PyTorch's slope of -0.75, up to a distance of 1."""
    return (1.25 * distance - 2.25) * distance * distance + 1


def _cubic_far(distance: ms.Tensor) -> ms.Tensor:
    """The same, from 1 to 2."""
    return ((-0.75 * distance + 3.75) * distance - 6) * distance + 3


def _with_next_axis(taps: list[_Tap], next_taps: list[_Tap], size: int) -> list[_Tap]:
    """Each pair of them, as a tap of the flat image."""
    joined = []
    for pixel, share, is_outside in taps:
        for next_pixel, next_share, is_next_outside in next_taps:
            joined.append((pixel * size + next_pixel, share * next_share, ops.logical_or(is_outside, is_next_outside)))
    return joined


def grid_sample(
    input: ms.Tensor,
    grid: ms.Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> ms.Tensor:
    if mode not in ("bilinear", "nearest", "bicubic") or padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"grid_sample has no mode {mode} with padding_mode {padding_mode}")
    batch, channels, sizes = input.shape[0], input.shape[1], input.shape[2:]
    if (grid.ndim, grid.shape[0], grid.shape[-1]) != (input.ndim, batch, len(sizes)):
        raise RuntimeError(f"A grid of shape {grid.shape} does not fit an input of shape {input.shape}")
    shape = (batch, channels, *grid.shape[1:-1])
    if 0 in shape:
        return constant_from(shape, 0, input.dtype, input, grid)
    coordinates = grid.reshape(batch, 1, -1, len(sizes)).unbind(-1)[::-1]  # a grid lists x first
    taps = _taps(coordinates[0], mode, sizes[0], padding_mode, bool(align_corners))
    for coordinate, size in zip(coordinates[1:], sizes[1:]):
        taps = _with_next_axis(taps, _taps(coordinate, mode, size, padding_mode, bool(align_corners)), size)
    pixels = input.reshape(batch, channels, -1)
    output = 0
    for pixel, share, is_outside in taps:
        values = ops.gather_elements(pixels, 2, pixel.tile((1, channels, 1)))
        output = output + values.masked_fill(is_outside, 0.0) * share
    return ops.reshape(output, shape)


def _pixel_centres(length: int, align_corners: bool) -> np.ndarray:
    if length == 1:
        return np.zeros(1)
    reach = 1 if align_corners else (length - 1) / length
    return np.linspace(-reach, reach, length)


@ms.constexpr
def _grid_points(lengths: tuple[int, ...], align_corners: bool, dtype: ms.Type) -> ms.Tensor:
    centres = np.meshgrid(*[_pixel_centres(length, align_corners) for length in lengths], indexing="ij")
    return ms.tensor(np.stack([*reversed(centres), np.ones(lengths)], -1).reshape(1, -1, len(lengths) + 1), dtype)


def affine_grid(theta: ms.Tensor, size: Sequence[int], align_corners: bool | None = None) -> ms.Tensor:
    lengths = tuple([int(length) for length in size[2:]])
    grid = matmul(_grid_points(lengths, bool(align_corners), theta.dtype), theta.swapaxes(1, 2))
    return grid.reshape(theta.shape[0], *lengths, len(lengths))
