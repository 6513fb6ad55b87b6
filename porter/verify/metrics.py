"""How far apart two tensors are."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

_BLOCK = 1 << 18  # elements compared at a time, which bounds the temporaries
_FOLDED_SIZE = 262_139  # a prime
_CERTAIN = 6  # standard errors
_NOTICEABLE = 0.1


@dataclass
class Difference:
    """`error` is the largest (|port - original| - atol) / (|original| + the original's root mean square)."""

    error: float = 0.0
    maximum: float = 0.0
    mean: float = 0.0
    cosine: float = 1.0
    scale: float = 0.0  # the original's root mean square
    relative_l2: float = 0.0
    problem: str = ""  # shape, dtype or nonfinite
    detail: str = ""


def compare(expected: Any, actual: Any, atol: float = 0.0) -> Difference:
    if expected.shape != actual.shape:
        return Difference(math.inf, problem="shape", detail=f"has shape {actual.shape}, the original {expected.shape}")
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    if not (np.isfinite(expected).all() and np.isfinite(actual).all()):
        finite = np.isfinite(expected) & np.isfinite(actual)
        if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
            detail = f"has {_nonfinite(actual)}, the original {_nonfinite(expected)}"
            return Difference(math.inf, problem="nonfinite", detail=detail)
        expected, actual = expected[finite], actual[finite]
    if not expected.size:
        return Difference()
    with np.errstate(all="ignore"):
        return _measure(expected, actual, atol)


def _nonfinite(array: Any) -> str:
    return f"{np.isnan(array).sum()} NaN and {np.isinf(array).sum()} Inf"


def _blocks(array: Any) -> Any:
    for start in range(0, array.size, _BLOCK):
        block = array[start : start + _BLOCK]
        yield block.astype("complex128").view("float64") if block.dtype.kind == "c" else block.astype("float64")


def _measure(expected: Any, actual: Any, atol: float) -> Difference:
    if (expected.dtype.kind == "c") != (actual.dtype.kind == "c"):
        expected, actual = expected.astype("complex128"), actual.astype("complex128")
    squares = sum(float(block @ block) for block in _blocks(expected))
    scale = math.sqrt(squares / expected.size)
    typical = _typical(expected, scale)
    error = maximum = total = product = actual_squares = gap_squares = 0.0
    for wanted, got in zip(_blocks(expected), _blocks(actual), strict=True):
        gap = np.abs(got - wanted)
        maximum, total = max(maximum, float(gap.max())), total + float(gap.sum())
        product, actual_squares = product + float(wanted @ got), actual_squares + float(got @ got)
        gap_squares += float(gap @ gap)
        error = max(error, float(((gap - atol) / (np.abs(wanted) + (typical or 1.0))).max()))
    if expected.dtype.kind in "biu" and maximum > atol:
        error = max(error, 1.0)  # indices and counts are right or wrong
    lengths = math.sqrt(squares) * math.sqrt(actual_squares)
    cosine = min(product / lengths, 1.0) if lengths else float(maximum == 0)
    relative = math.sqrt(gap_squares / squares) if squares else float(maximum > 0)
    return Difference(error, maximum, total / expected.size, cosine, scale, relative)


def _typical(expected: Any, scale: float) -> float:
    """The root mean square, leaving out a mask's stand-ins for minus infinity, which would hide every error."""
    if scale < 100 or expected.dtype.kind != "f":
        return scale
    rest = expected[expected > -5e3].astype("float64")
    is_masked = rest.size and float(np.abs(rest).max()) < 5e2
    return math.sqrt(float(rest @ rest) / rest.size) if is_masked else scale


def folded(gradient: Any) -> Any:
    """A large gradient, added up into fewer elements. Each still counts, so one wrong row shows."""
    if gradient.size <= _FOLDED_SIZE:
        return gradient
    flat, total = gradient.reshape(-1), np.zeros(_FOLDED_SIZE)
    for start in range(0, flat.size, _FOLDED_SIZE):
        block = flat[start : start + _FOLDED_SIZE]
        total[: block.size] += block
    return total.astype("float32")


def moments(reference: Any, draw: Any) -> list[float]:
    """Statistics of one draw of a random tensor, against a draw of the original's."""
    reference, draw = (
        np.nan_to_num(a.reshape(-1).real.astype("float64"), posinf=0, neginf=0) for a in (reference, draw)
    )
    gap, size = draw - reference, max(draw.size, 1)
    zeros = np.abs(draw) <= 1e-9 * np.abs(draw).max(initial=0)  # in runs, where whole channels are dropped
    sums = (gap @ gap, (zeros[1:] & zeros[:-1]).sum(), draw @ draw, draw @ reference, draw.sum())
    return [float(total) / size for total in sums]


def distribution_gap(expected: list[list[float]], actual: list[list[float]]) -> str:
    """How two samples of `moments` differ, if they do so both certainly and noticeably."""
    first, second = np.array(expected), np.array(actual)
    scatter, _, power, _, _ = np.maximum(first.mean(0), second.mean(0))
    standard_error = np.sqrt(first.var(0, ddof=1) / len(first) + second.var(0, ddof=1) / len(second))
    scales = (scatter, 0.5, power, power, math.sqrt(power))
    names = ("scatter", "share of zeros beside a zero", "mean square", "agreement with the original", "mean")
    for name, scale, wanted, got, spread in zip(
        names, scales, first.mean(0), second.mean(0), standard_error, strict=True
    ):
        if (scale is not scatter or scatter > 1e-8 * power) and abs(got - wanted) > max(
            _CERTAIN * spread, _NOTICEABLE * scale
        ):
            return f"its {name} is {got:.3g}, the original's {wanted:.3g}"
    return ""
