"""Whether two sources of random arrays have the same distribution."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from porter.runtime.tensors import Array

CERTAIN = 6  # standard errors: chance reaches this about twice in a billion comparisons
_NOTICEABLE = 0.1  # of a statistic's own scale; with many elements, far smaller gaps are certain and harmless
_SMALLEST_SAMPLE = 200  # fewer values say little about their mean and spread
_ROUNDING = 1e-6  # what two constant samples may differ by
_ZERO = 1e-9  # of the largest magnitude
_NO_SCATTER = 1e-8  # of the mean square: float32 rounding, squared and with a margin


class Moments(NamedTuple):
    """Means over one draw of a random array, some of them against a fixed draw of the original's."""

    scatter: float
    zeros_beside_zeros: float  # high where whole channels are dropped
    mean_square: float
    agreement: float
    mean: float


_TITLES = ("scatter", "share of zeros beside a zero", "mean square", "agreement with the original", "mean")


def moments(reference: Array, draw: Array) -> Moments:
    reference, draw = _finite_reals(reference), _finite_reals(draw)
    gap = draw - reference
    zeros = np.abs(draw) <= _ZERO * np.abs(draw).max(initial=0)
    size = max(draw.size, 1)
    return Moments(
        scatter=float(gap @ gap) / size,
        zeros_beside_zeros=float((zeros[1:] & zeros[:-1]).sum()) / size,
        mean_square=float(draw @ draw) / size,
        agreement=float(draw @ reference) / size,
        mean=float(draw.sum()) / size,
    )


def _finite_reals(array: Array) -> Array:
    return np.nan_to_num(array.reshape(-1).real.astype("float64"), posinf=0, neginf=0)


def gap_between_draws(expected: Sequence[Moments], actual: Sequence[Moments]) -> str:
    """How two series of draws differ, if they do so both certainly and noticeably."""
    expected_means, actual_means = np.mean(expected, axis=0), np.mean(actual, axis=0)
    variances = np.var(expected, axis=0, ddof=1) / len(expected) + np.var(actual, axis=0, ddof=1) / len(actual)
    larger = Moments(*np.maximum(expected_means, actual_means))
    power = larger.mean_square
    scales = Moments(
        scatter=larger.scatter if larger.scatter > _NO_SCATTER * power else math.inf,
        zeros_beside_zeros=0.5,  # a share lies between 0 and 1
        mean_square=power,
        agreement=power,
        mean=math.sqrt(power),
    )
    for index, title in enumerate(_TITLES):
        allowed = max(CERTAIN * math.sqrt(variances[index]), _NOTICEABLE * scales[index])
        if abs(actual_means[index] - expected_means[index]) > allowed:
            return f"its {title} is {actual_means[index]:.3g}, the original's {expected_means[index]:.3g}"
    return ""


def gap_between_samples(expected: Array, actual: Array) -> str:
    """How the means or spreads of two arrays of independent values differ, if they certainly do."""
    if expected.size < _SMALLEST_SAMPLE:
        return ""
    expected, actual = expected.astype("float64"), actual.astype("float64")
    standard_error = math.sqrt(2 / expected.size) * expected.std()  # of the difference of two means
    margin = CERTAIN * standard_error + _ROUNDING
    if abs(expected.mean() - actual.mean()) <= margin and abs(expected.std() - actual.std()) <= margin:
        return ""
    return f"{actual.mean():.3g} ± {actual.std():.3g}, not {expected.mean():.3g} ± {expected.std():.3g}"
