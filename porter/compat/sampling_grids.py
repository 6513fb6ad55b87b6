"""Sampling images at given coordinates. The backward pass of ops.grid_sample can crash the process on CPU."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import mindspore as ms
import numpy as np
from mindspore import ops

from .empty_tensors import constant_from, matmul


class _Tap(NamedTuple):
    """For each sampled point: a pixel that contributes to it, and its share."""

    pixel: ms.Tensor
    share: ms.Tensor
    is_outside: ms.Tensor


class _ImageAxis(NamedTuple):
    size: int
    padding_mode: str
    align_corners: bool

    def position_of(self, coordinate: ms.Tensor) -> ms.Tensor:
        """In pixels, from a coordinate between -1 and 1."""
        if self.align_corners:
            return (coordinate + 1) / 2 * (self.size - 1)
        return ((coordinate + 1) * self.size - 1) / 2

    def brought_inside(self, position: ms.Tensor) -> ms.Tensor:
        if self.padding_mode == "zeros":
            return position
        if self.padding_mode == "reflection":
            position = self._reflected(position)
        last = self.size - 1.0
        return position.masked_fill(position <= 0, 0.0).masked_fill(position >= last, last)

    def _reflected(self, position: ms.Tensor) -> ms.Tensor:
        start = 0.0 if self.align_corners else -0.5
        period = 2.0 * (self.size - 1 if self.align_corners else self.size)
        if period == 0:
            return position
        periods = ops.stop_gradient(((position - start) / period).round())
        return (position - start - period * periods).abs() + start

    def tap(self, pixel: ms.Tensor, share: ms.Tensor) -> _Tap:
        is_outside = (pixel < 0) | (pixel >= self.size)
        return _Tap(pixel.clamp(0, self.size - 1).long(), share, is_outside)

    def taps(self, coordinate: ms.Tensor, mode: str) -> list[_Tap]:
        position = self.position_of(coordinate)
        if mode == "bicubic":
            return self._cubic_taps(position)
        position = self.brought_inside(position)
        if mode == "nearest":
            return [self.tap(ops.stop_gradient(position.round()), ops.ones_like(position))]
        left = ops.stop_gradient(position.floor())
        past = position - left
        return [self.tap(left, 1 - past), self.tap(left + 1, past)]

    def _cubic_taps(self, position: ms.Tensor) -> list[_Tap]:
        left = ops.stop_gradient(position.floor())
        past = position - left
        shares = [_cubic_far(past + 1), _cubic_near(past), _cubic_near(1 - past), _cubic_far(2 - past)]
        pixels = [self.brought_inside(left + offset).round() for offset in (-1, 0, 1, 2)]
        return [self.tap(pixel, share) for pixel, share in zip(pixels, shares)]


def _cubic_near(distance: ms.Tensor) -> ms.Tensor:
    """The cubic filter with PyTorch's slope of -0.75, up to a distance of 1."""
    return (1.25 * distance - 2.25) * distance * distance + 1


def _cubic_far(distance: ms.Tensor) -> ms.Tensor:
    """The same, from 1 to 2."""
    return ((-0.75 * distance + 3.75) * distance - 6) * distance + 3


def _in_flat_image(taps: Sequence[_Tap], sizes: Sequence[int]) -> _Tap:
    """From one tap for each axis."""
    pixel, share, is_outside = taps[0]
    for size, tap in zip(sizes[1:], taps[1:]):
        pixel = pixel * size + tap.pixel
        share = share * tap.share
        is_outside = is_outside | tap.is_outside
    return _Tap(pixel, share, is_outside)


def grid_sample(
    input: ms.Tensor,
    grid: ms.Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> ms.Tensor:
    if mode not in ("bilinear", "nearest", "bicubic") or padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"grid_sample has no mode {mode!r} with padding_mode {padding_mode!r}")
    batch, channels, *sizes = input.shape
    if (grid.ndim, grid.shape[0], grid.shape[-1]) != (input.ndim, batch, len(sizes)):
        raise RuntimeError(f"A grid of shape {grid.shape} does not fit an input of shape {input.shape}")
    shape = (batch, channels, *grid.shape[1:-1])
    if 0 in shape:
        return constant_from(shape, 0, input.dtype, input, grid)
    coordinates = grid.reshape(batch, 1, -1, len(sizes)).unbind(-1)[::-1]  # a grid lists x first
    axes = [_ImageAxis(size, padding_mode, bool(align_corners)) for size in sizes]
    taps_by_axis = [axis.taps(coordinate, mode) for axis, coordinate in zip(axes, coordinates)]
    pixels = input.reshape(batch, channels, -1)
    output = 0
    for taps in itertools.product(*taps_by_axis):
        tap = _in_flat_image(taps, sizes)
        values = ops.gather_elements(pixels, 2, tap.pixel.tile((1, channels, 1)))
        output = output + values.masked_fill(tap.is_outside, 0.0) * tap.share
    return ops.reshape(output, shape)


def _pixel_centres(length: int, align_corners: bool) -> np.ndarray:
    if length == 1:
        return np.zeros(1)
    reach = 1 if align_corners else (length - 1) / length
    return np.linspace(-reach, reach, length)


def affine_grid(theta: ms.Tensor, size: Sequence[int], align_corners: bool | None = None) -> ms.Tensor:
    lengths = [int(length) for length in size[2:]]
    centres = np.meshgrid(*[_pixel_centres(length, bool(align_corners)) for length in lengths], indexing="ij")
    points = np.stack([*reversed(centres), np.ones(lengths)], -1).reshape(1, -1, len(lengths) + 1)
    grid = matmul(ms.tensor(points, theta.dtype), theta.swapaxes(1, 2))
    return grid.reshape(theta.shape[0], *lengths, len(lengths))
