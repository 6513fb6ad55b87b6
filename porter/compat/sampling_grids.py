"""Sampling images at given coordinates. The backward pass of ops.grid_sample can crash the process on CPU."""

from __future__ import annotations

import itertools
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops


def _brought_inside(position: ms.Tensor, size: int, padding_mode: str, align_corners: bool) -> ms.Tensor:
    if padding_mode == "zeros":
        return position
    low, span = (0.0, size - 1.0) if align_corners else (-0.5, float(size))
    if padding_mode == "reflection" and span:
        position = (position - low - 2 * span * ops.stop_gradient(((position - low) / (2 * span)).round())).abs() + low
    return position.masked_fill(position <= 0, 0.0).masked_fill(position >= size - 1, size - 1.0)


def _taps(coordinate: ms.Tensor, size: int, mode: str, padding_mode: str, align_corners: bool) -> list[tuple[Any, Any]]:
    """Along one axis: each pixel that contributes, and its share."""
    position = (coordinate + 1) / 2 * (size - 1) if align_corners else ((coordinate + 1) * size - 1) / 2
    if mode != "bicubic":
        position = _brought_inside(position, size, padding_mode, align_corners)
    first = ops.stop_gradient(position.round() if mode == "nearest" else position.floor())
    past = position - first
    if mode == "bicubic":
        near = [(1.25 * x - 2.25) * x * x + 1 for x in (past, 1 - past)]
        far = [((-0.75 * x + 3.75) * x - 6) * x + 3 for x in (past + 1, 2 - past)]
        pixels = [_brought_inside(first + step, size, padding_mode, align_corners).round() for step in range(-1, 3)]
        taps = list(zip(pixels, (far[0], *near, far[1])))
    else:
        taps = [(first, ops.ones_like(first))] if mode == "nearest" else [(first, 1 - past), (first + 1, past)]
    return [(at.clamp(0, size - 1).long(), share * ((at >= 0) & (at < size))) for at, share in taps]


def grid_sample(
    input: ms.Tensor,
    grid: ms.Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> ms.Tensor:
    if mode not in ("bilinear", "nearest", "bicubic") or padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"grid_sample has no mode {mode!r} with padding_mode {padding_mode!r}")
    sizes = input.shape[2:]
    if (grid.ndim, grid.shape[0], grid.shape[-1]) != (input.ndim, input.shape[0], len(sizes)):
        raise RuntimeError(f"A grid of shape {grid.shape} does not fit an input of shape {input.shape}")
    coordinates = grid.reshape(grid.shape[0], 1, -1, len(sizes)).unbind(-1)[::-1]
    by_axis = [_taps(along, size, mode, padding_mode, bool(align_corners)) for along, size in zip(coordinates, sizes)]
    pixels, output = input.reshape(*input.shape[:2], -1), 0
    for taps in itertools.product(*by_axis):
        index, share = taps[0]
        for size, (at, weight) in zip(sizes[1:], taps[1:]):
            index, share = index * size + at, share * weight
        output = output + ops.gather_elements(pixels, 2, index.tile((1, input.shape[1], 1))) * share
    return ops.reshape(output, (*input.shape[:2], *grid.shape[1:-1]))


def affine_grid(theta: ms.Tensor, size: Any, align_corners: bool | None = None) -> ms.Tensor:
    lengths = [int(length) for length in size[2:]]
    axes = [np.linspace(-1, 1, n) * (n > 1) * (1 if align_corners else (n - 1) / n) for n in lengths]
    points = np.stack([*reversed(np.meshgrid(*axes, indexing="ij")), np.ones(lengths)], -1)
    grid = ops.matmul(ms.tensor(points.reshape(1, -1, len(lengths) + 1), theta.dtype), theta.swapaxes(1, 2))
    return grid.reshape(theta.shape[0], *lengths, len(lengths))
