"""Resizing one axis of an image as PyTorch does: each new pixel is a weighted sum of a few old ones."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np


class Taps(NamedTuple):
    """Both have a row for each new pixel."""

    positions: np.ndarray
    weights: np.ndarray


def _triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(0, 1 - abs(distance))


def _cubic(distance: np.ndarray, sharpness: float = -0.5) -> np.ndarray:
    """Keys' kernel. PyTorch takes Pillow's -0.5 with antialiasing, and OpenCV's -0.75 without."""
    x = abs(distance)
    near = ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1
    far = (((x - 5) * x + 8) * x - 4) * sharpness
    return np.select([x < 1, x < 2], [near, far])


def _lanczos(distance: np.ndarray) -> np.ndarray:
    return np.where(abs(distance) < 3, np.sinc(distance) * np.sinc(distance / 3), 0)


# Each filter, with how many pixels it reaches to either side.
_FILTERS = {"bilinear": (_triangle, 1), "bicubic": (_cubic, 2), "lanczos": (_lanczos, 3)}


def resampling_taps(before: int, after: int, mode: str, antialias: bool) -> Taps:
    # PyTorch finds the pixels in float32, and at a tie another precision would take the neighbour.
    scale = np.float32(before / after)
    places = np.arange(after, dtype=np.float32)[:, None]
    centres = (places + 0.5) * scale
    if mode == "nearest":
        return Taps((places * scale).astype(int), np.ones((after, 1)))
    if mode == "nearest-exact":
        return Taps(centres.astype(int), np.ones((after, 1)))
    if mode not in _FILTERS or (mode == "lanczos" and not antialias):
        raise NotImplementedError(f"A tensor cannot be resized with {mode} and antialias={antialias}.")
    kernel, reach = _FILTERS[mode]
    if antialias:
        return _antialiased_taps(before, centres, kernel, reach, stretch=max(scale, 1))
    origins = centres - 0.5 if mode == "bicubic" else np.maximum(centres - 0.5, 0)
    positions = np.floor(origins).astype(int) + np.arange(1 - reach, 1 + reach)
    weights = _cubic(positions - origins, -0.75) if mode == "bicubic" else kernel(positions - origins)
    return Taps(positions.clip(0, before - 1), weights)


def _antialiased_taps(
    before: int, centres: np.ndarray, kernel: Callable[[np.ndarray], np.ndarray], reach: int, stretch: float
) -> Taps:
    starts = np.maximum((centres - reach * stretch).astype(float) + 0.5, 0).astype(int)
    stops = np.minimum((centres + reach * stretch).astype(float) + 0.5, before).astype(int)
    # A window at the border is shorter than the others: its last pixel fills the row, and shares its weight out.
    positions = np.minimum(starts + np.arange((stops - starts).max()), stops - 1)
    is_last = positions == stops - 1
    weights = kernel((positions + 0.5 - centres) / stretch) / np.where(is_last, is_last.sum(1, keepdims=True), 1)
    return Taps(positions, weights / weights.sum(1, keepdims=True))
