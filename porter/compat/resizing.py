"""Interpolation in every mode, at any scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Union

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .compiled_layers import is_empty, refuse_in_graph
from .empty_tensors import constant_from
from .sizes import int_tuple

_Size = Union[int, Sequence[int], None]
_Scale = Union[float, Sequence[float], None]

_RANKS_BY_MODE = {
    "linear": (3,),
    "bilinear": (4,),
    "bicubic": (4,),
    "trilinear": (5,),
    "nearest": (3, 4, 5),
    "nearest-exact": (3, 4, 5),
    "area": (3, 4, 5),
}
_MODES_WITH_CORNERS = ("linear", "bilinear", "bicubic", "trilinear")
# The free parameter of the cubic filter. With antialiasing, PyTorch takes Pillow's.
_CUBIC_SLOPE = -0.75
_ANTIALIASED_CUBIC_SLOPE = -0.5
_MOST_WEIGHT_BITS = 22  # after the point, so that a sum over bytes fits in 32


class _Resampling(NamedTuple):
    """Of one axis. `step` is the distance between two new positions, counted in old ones."""

    old: int
    new: int
    step: float
    mode: str
    align_corners: bool
    antialias: bool

    def nearest_positions(self, is_image: bool) -> np.ndarray:
        targets = np.arange(self.new)
        if self.mode == "nearest" and is_image and self.new in (self.old, 2 * self.old):  # whatever the step
            return targets * self.old // self.new
        offset = 0.5 if self.mode == "nearest-exact" else 0.0
        positions = (targets + offset).astype(np.float32) * np.float32(self.step)  # so that ties fall as in PyTorch
        return positions.astype(np.int64).clip(0, self.old - 1)

    def weights(self) -> np.ndarray:
        """The share of each old position (rows) in each new one (columns)."""
        sources = np.arange(self.old)[:, None]
        targets = np.arange(self.new)
        if self.mode == "area":
            starts = targets * self.old // self.new
            ends = np.ceil((targets + 1) * self.old / self.new)
            weights = (sources >= starts) & (sources < ends)
        elif self.antialias:
            step = self._effective_step()
            distances = (sources + 0.5 - (targets + 0.5) * step) / max(step, 1)
            weights = self._filter(distances, _ANTIALIASED_CUBIC_SLOPE)
        else:
            return self._weights_of_neighbours()
        return weights / weights.sum(0)

    def _effective_step(self) -> float:
        if not self.align_corners:
            return self.step
        return (self.old - 1) / (self.new - 1) if self.new > 1 else 0.0

    def _weights_of_neighbours(self) -> np.ndarray:
        targets = np.arange(self.new)
        step = self._effective_step()
        centres = targets * step if self.align_corners else (targets + 0.5) * step - 0.5
        weights = np.zeros((self.old, self.new))
        for offset in (-1, 0, 1, 2):
            neighbours = np.floor(centres).astype(int) + offset
            weights[neighbours.clip(0, self.old - 1), targets] += self._filter(centres - neighbours, _CUBIC_SLOPE)
        return weights

    def _filter(self, distances: np.ndarray, slope: float) -> np.ndarray:
        x = np.abs(distances)
        if self.mode != "bicubic":
            return np.maximum(1 - x, 0)
        near = ((slope + 2) * x - (slope + 3)) * x * x + 1
        far = (((x - 5) * x + 8) * x - 4) * slope
        return np.select([x <= 1, x < 2], [near, far])


@ms.constexpr
def _resampling_table(settings: tuple[Any, ...], is_image: bool, dtype: ms.Type) -> ms.Tensor | None:
    """The positions to take, or a matrix of weights; None if the axis stays as it is."""
    resampling = _Resampling(*settings)
    is_nearest = resampling.mode.startswith("nearest")
    heeds_step = is_nearest or resampling.mode == "bicubic"  # even where the length stays
    if resampling.new == resampling.old and (resampling.step == 1 or not heeds_step):
        return None
    return ms.tensor(resampling.nearest_positions(is_image)) if is_nearest else ms.tensor(resampling.weights(), dtype)


def _resampled(input: ms.Tensor, axis: int, table: ms.Tensor) -> ms.Tensor:
    if table.ndim == 1:
        return ops.gather(input, table, axis)
    return ops.matmul(input.swapaxes(axis, -1), table).swapaxes(axis, -1).to(input.dtype)  # also under autocast


def _resampled_image_bytes(input: ms.Tensor, settings: Sequence[tuple[Any, ...]]) -> ms.Tensor:
    refuse_in_graph("resample uint8 as PyTorch does. Cast it to float")
    vertical, horizontal = _Resampling(*settings[0]), _Resampling(*settings[1])
    return ms.Tensor(_resampled_bytes(_resampled_bytes(input.asnumpy(), 3, horizontal), 2, vertical).copy())


def _resampled_bytes(pixels: np.ndarray, axis: int, resampling: _Resampling) -> np.ndarray:
    """PyTorch computes with 16-bit weights for uint8, and rounds after each axis."""
    if resampling.new == resampling.old:
        return pixels
    weights = resampling.weights()
    precision = max(bits for bits in range(_MOST_WEIGHT_BITS + 1) if int(weights.max() * 2**bits + 0.5) < 2**15)
    whole_weights = np.trunc(weights * 2**precision + np.copysign(0.5, weights)).astype(np.int32)
    is_unused = whole_weights == 0
    taps = np.argsort(is_unused, axis=0, kind="stable")[: (~is_unused).sum(0).max()]  # a few old positions for each new
    rows = np.ascontiguousarray(np.moveaxis(pixels, axis, 0))
    total = np.full((resampling.new, *rows.shape[1:]), 1 << (precision - 1), np.int32)  # a half, for rounding
    for sources in taps:
        total += rows[sources] * whole_weights[sources, np.arange(resampling.new)].reshape(-1, 1, 1, 1)
    return np.moveaxis((total >> precision).clip(0, 255).astype(np.uint8), 0, axis)


def _sizes_and_steps(
    old: tuple[int, ...], size: _Size, scale_factor: _Scale, recompute_scale_factor: bool | None
) -> tuple[tuple[int, ...], list[float]]:
    if scale_factor is None:
        new = int_tuple(size, len(old))
        return new, [before / after for before, after in zip(old, new)]
    factors: Sequence[Any] = scale_factor if isinstance(scale_factor, (tuple, list)) else [scale_factor] * len(old)
    new = tuple([math.floor(length * float(factor)) for length, factor in zip(old, factors)])
    if recompute_scale_factor:
        return _sizes_and_steps(old, new, None, None)
    return new, [1 / float(factor) for factor in factors]


@ms.constexpr
def _resampling_plan(
    old: tuple[int, ...], size: _Size, scale_factor: _Scale, recompute: bool | None, options: tuple[str, bool, bool]
) -> tuple[tuple[int, ...], tuple[tuple[Any, ...], ...], bool]:
    """The new sizes, each axis's `_Resampling` as a plain tuple, and whether the sizes alone give the steps."""
    new, steps = _sizes_and_steps(old, size, scale_factor, recompute)
    settings = tuple((before, after, step, *options) for before, after, step in zip(old, new, steps))
    return new, settings, steps == [before / after for before, after in zip(old, new)]


def interpolate(
    input: ms.Tensor,
    size: _Size = None,
    scale_factor: _Scale = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> ms.Tensor:
    if (size is None) == (scale_factor is None):
        raise ValueError("Exactly one of size and scale_factor should be defined")
    if input.ndim not in _RANKS_BY_MODE.get(mode, ()):
        raise NotImplementedError(f"Mode {mode!r} does not take an input of shape {input.shape}")
    if align_corners is not None and mode not in _MODES_WITH_CORNERS:
        raise ValueError(f"align_corners cannot be set with mode {mode!r}")
    old = input.shape[2:]
    options = (mode, bool(align_corners), antialias)
    new, settings, follows_sizes = _resampling_plan(old, size, scale_factor, recompute_scale_factor, options)
    if is_empty(input):
        return constant_from((*input.shape[:2], *new), 0, input.dtype, input)
    if input.dtype == ms.uint8 and mode in ("bilinear", "bicubic"):
        return _resampled_image_bytes(input, settings)
    has_kernel = input.ndim == 4 and mode in ("nearest", "bilinear") and not antialias and input.dtype != ms.float64
    if has_kernel and new != old and follows_sizes:
        return ops.interpolate(input, new, mode=mode, align_corners=bool(align_corners) or None)
    output, is_changed = input, False
    for axis, of_axis in enumerate(settings, 2):
        table = _resampling_table(of_axis, input.ndim == 4, input.dtype)
        if table is not None:
            output, is_changed = _resampled(output, axis, table), True
    return output.contiguous() if is_changed else ms.Tensor.copy(input)


def upsample_bilinear(input: ms.Tensor, size: _Size = None, scale_factor: _Scale = None) -> ms.Tensor:
    return interpolate(input, size, scale_factor, "bilinear", True)


class Upsample(nn.Upsample):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )


class UpsamplingNearest2d(Upsample):
    def __init__(self, size: _Size = None, scale_factor: _Scale = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    def __init__(self, size: _Size = None, scale_factor: _Scale = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)
