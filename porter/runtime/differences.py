"""How far apart two arrays are."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from porter.runtime.tensors import Array

Problem = Literal["shape", "dtype", "nonfinite"]

_BLOCK = 1 << 18  # elements compared at a time, which bounds the float64 temporaries to a few MiB

# An attention mask adds -1e4 or less in place of minus infinity, to values that are hundreds at most.
_MASK_VALUES_BELOW = -5e3
_LARGEST_BESIDE_A_MASK = 5e2
_SMALLEST_SCALE_WITH_A_MASK = 100


@dataclass
class Difference:
    """`error` is the largest (|actual - expected| - atol) / (|expected| + the expected root mean square)."""

    error: float = 0.0
    maximum: float = 0.0
    mean: float = 0.0
    cosine: float = 1.0
    scale: float = 0.0  # the expected root mean square
    relative_l2: float = 0.0
    problem: Problem | None = None  # what no tolerance excuses
    detail: str = ""


def compare(expected: Array, actual: Array, atol: float = 0.0) -> Difference:
    """Element by element, with every figure that a report shows."""
    if expected.shape != actual.shape:
        return Difference(math.inf, problem="shape", detail=f"has shape {actual.shape}, the original {expected.shape}")
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    if not (np.isfinite(expected).all() and np.isfinite(actual).all()):
        finite = np.isfinite(expected) & np.isfinite(actual)
        if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
            detail = f"has {_count_nonfinite(actual)}, the original {_count_nonfinite(expected)}"
            return Difference(math.inf, problem="nonfinite", detail=detail)
        expected, actual = expected[finite], actual[finite]
    if not expected.size:
        return Difference()
    with np.errstate(all="ignore"):
        return _measure(expected, actual, atol)


def peak(array: Array) -> float:
    """The largest finite magnitude."""
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def norm(array: Array) -> float:
    """The length of the finite part."""
    return float(np.linalg.norm(np.nan_to_num(array, posinf=0, neginf=0)))


def gaps(expected: Array, actual: Array) -> Array:
    """The distances of the elements that differ. NaN equals NaN, and is infinitely far from any number."""
    expected, actual = np.broadcast_arrays(np.atleast_1d(expected), np.atleast_1d(actual))
    differing = (expected != actual) & ~(np.isnan(expected) & np.isnan(actual))
    wide = np.result_type(expected, actual, np.float64)
    with np.errstate(all="ignore"):
        distances = np.abs(expected[differing].astype(wide) - actual[differing].astype(wide))
    if expected.dtype.kind in "iu" and actual.dtype.kind in "iu":
        return np.maximum(distances, 1)  # float64 cannot tell the largest integers from their neighbours
    return np.where(np.isnan(distances), math.inf, distances)


def largest_gap(expected: Array, actual: Array) -> float:
    return float(gaps(expected, actual).max(initial=0))


def relative_distance(expected: Array, actual: Array, scale: float) -> float:
    """The length of the difference, in units of `scale`."""
    distance = float(np.linalg.norm(gaps(expected, actual)))
    if distance == 0:
        return 0.0
    if not scale or not math.isfinite(distance) or math.isnan(scale):
        return math.inf
    return distance / scale


def _count_nonfinite(array: Array) -> str:
    return f"{np.isnan(array).sum()} NaN and {np.isinf(array).sum()} Inf"


def _blocks(array: Array) -> Iterator[Array]:
    """In float64; a complex number counts as two real ones."""
    for start in range(0, array.size, _BLOCK):
        block = array[start : start + _BLOCK]
        if block.dtype.kind == "c":
            yield block.astype("complex128").view("float64")
        else:
            yield block.astype("float64")


def _measure(expected: Array, actual: Array, atol: float) -> Difference:
    if (expected.dtype.kind == "c") != (actual.dtype.kind == "c"):
        expected, actual = expected.astype("complex128"), actual.astype("complex128")
    expected_squares = sum(float(block @ block) for block in _blocks(expected))
    found = Difference(scale=math.sqrt(expected_squares / expected.size))
    typical = _typical_size(expected, found.scale) or 1.0
    product = actual_squares = gap_squares = 0.0
    for expected_block, actual_block in zip(_blocks(expected), _blocks(actual), strict=True):
        gap = np.abs(actual_block - expected_block)
        scaled = (gap - atol) / (np.abs(expected_block) + typical)
        found.error = max(found.error, float(scaled.max()))
        found.maximum = max(found.maximum, float(gap.max()))
        found.mean += float(gap.sum()) / expected.size
        product += float(expected_block @ actual_block)
        actual_squares += float(actual_block @ actual_block)
        gap_squares += float(gap @ gap)
    if expected.dtype.kind in "biu" and found.maximum > atol:
        found.error = max(found.error, 1.0)  # indices and counts are right or wrong
    lengths = math.sqrt(expected_squares) * math.sqrt(actual_squares)
    is_equal = found.maximum == 0
    found.cosine = min(product / lengths, 1.0) if lengths else float(is_equal)
    found.relative_l2 = math.sqrt(gap_squares / expected_squares) if expected_squares else float(not is_equal)
    return found


def _typical_size(expected: Array, scale: float) -> float:
    """The root mean square, leaving out a mask's stand-ins for minus infinity, which would hide every error."""
    if scale < _SMALLEST_SCALE_WITH_A_MASK or expected.dtype.kind != "f":
        return scale
    rest = expected[expected > _MASK_VALUES_BELOW].astype("float64")
    if not rest.size or peak(rest) >= _LARGEST_BESIDE_A_MASK:
        return scale
    return math.sqrt(float(rest @ rest) / rest.size)
