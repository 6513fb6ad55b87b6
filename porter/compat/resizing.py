"""Interpolation in every mode, at any scale."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .sizes import int_tuple

_RANKS = {"linear": (3,), "bilinear": (4,), "bicubic": (4,), "trilinear": (5,)}
_RANKS_WITHOUT_CORNERS = dict.fromkeys(("nearest", "nearest-exact", "area"), (3, 4, 5))


def _filter(distance: Any, cubic: bool, a: float) -> Any:
    x = np.abs(distance)
    if not cubic:
        return np.maximum(1 - x, 0)
    return np.where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, np.where(x < 2, (((x - 5) * x + 8) * x - 4) * a, 0))


def _weights(old: int, new: int, step: float, mode: str, align_corners: bool, antialias: bool) -> Any:
    """The share of each old position (rows) in each new one (columns)."""
    source, target, cubic = np.arange(old)[:, None], np.arange(new), mode == "bicubic"
    if align_corners:
        step = (old - 1) / (new - 1) if new > 1 else 0.0
    if mode == "area":
        weights = (source >= target * old // new) & (source < -(-(target + 1) * old // new))
        return weights / weights.sum(0)
    if antialias:
        weights = _filter((source + 0.5 - (target + 0.5) * step) / max(step, 1), cubic, -0.5)
        return weights / weights.sum(0)
    centres = target * step if align_corners else (target + 0.5) * step - 0.5
    weights = np.zeros((old, new))
    for offset in range(-1, 3):
        taps = np.floor(centres).astype(int) + offset
        weights[taps.clip(0, old - 1), target] += _filter(centres - taps, cubic, -0.75)
    return weights


def _resize_axis(input: ms.Tensor, axis: int, new: int, step: float, mode: str, *options: bool) -> ms.Tensor:
    old = input.shape[axis]
    if mode.startswith("nearest"):  # in float32, so that ties fall as in PyTorch
        positions = (np.arange(new) + 0.5 * (mode != "nearest")).astype("f4") * np.float32(step)
        if mode == "nearest" and input.ndim == 4 and new in (old, 2 * old):
            positions = np.arange(new) * old // new
        return ops.gather(input, ms.tensor(positions.astype("i8").clip(0, old - 1)), axis)
    weights = ms.tensor(_weights(old, new, step, mode, *options), input.dtype)
    return ops.matmul(input.swapaxes(axis, -1), weights).swapaxes(axis, -1)


def interpolate(
    input: ms.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> ms.Tensor:
    if (size is None) == (scale_factor is None):
        raise ValueError("Exactly one of size and scale_factor should be defined")
    if input.ndim not in {**_RANKS, **_RANKS_WITHOUT_CORNERS}.get(mode, ()):
        raise NotImplementedError(f"Mode {mode!r} does not take an input of shape {input.shape}")
    if align_corners is not None and mode not in _RANKS:
        raise ValueError(f"align_corners cannot be set with mode {mode!r}")
    old = input.shape[2:]
    if size is None:
        factors = scale_factor if isinstance(scale_factor, (tuple, list)) else (scale_factor,) * len(old)
        size = [math.floor(length * float(factor)) for length, factor in zip(old, factors)]
    new = int_tuple(size, len(old))
    steps = ratios = [before / after for before, after in zip(old, new)]
    if scale_factor is not None and not recompute_scale_factor:
        steps = [1 / float(factor) for factor in factors]
    if steps == ratios and input.ndim == 4 and mode in ("nearest", "bilinear") and not antialias:
        return ops.interpolate(input, new, mode=mode, align_corners=bool(align_corners) or None)
    for axis, (length, step) in enumerate(zip(new, steps), 2):
        if length != input.shape[axis] or (step != 1 and mode in ("bicubic", "nearest", "nearest-exact")):
            input = _resize_axis(input, axis, length, step, mode, bool(align_corners), antialias)
    return input.contiguous() if new != old else ms.Tensor.copy(input)


def upsample_bilinear(input: ms.Tensor, size: Any = None, scale_factor: Any = None) -> ms.Tensor:
    return interpolate(input, size, scale_factor, "bilinear", True)


class Upsample(nn.Upsample):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        options = (self.mode, self.align_corners, self.recompute_scale_factor)
        return interpolate(input, self.size, self.scale_factor, *options)


class UpsamplingNearest2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)
