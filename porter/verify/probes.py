"""The generated values that layers are probed with. Both sides, on any machine, must draw the same ones.

Recordings depend on every number here.
"""

import math
import zlib
from functools import cache

import numpy as np

from porter.runtime.tensors import Array, Shape
from porter.verify.records import Probe

_POOL_SIZE = 1_000_003  # a prime, so that repeats do not line up with any axis
_FOLDED_SIZE = 262_139  # a prime too; a folded gradient takes 1 MiB
_SMALL = 2.0**-8  # where an epsilon of 1e-5 weighs as much as the variance
_OUTLIERS = slice(7, None, 17)  # a few values, at a prime distance, must reach the limits of a ReLU6 or a clamp
_OUTLIER_FACTOR = 4
_SAMPLE_FOR_TIES = 1000
_MOST_VALUES_OF_A_MASK = 3


@cache
def _pool() -> Array:
    # Unlike Generator, RandomState promises the same stream in every NumPy version.
    return np.random.RandomState(0).standard_normal(_POOL_SIZE).astype("float32")


def normal(label: str, shape: Shape) -> Array:
    """Standard normal values that depend only on the label."""
    start = zlib.crc32(label.encode(errors="backslashreplace")) % _POOL_SIZE
    size = math.prod(shape)
    if start + size <= _POOL_SIZE:
        return _pool()[start : start + size].reshape(shape).copy()
    return np.resize(np.roll(_pool(), -start), size).reshape(shape)


def generated(probe: Probe, label: str, shape: Shape, positive: bool) -> Array:
    values = normal(label, shape).reshape(-1)
    if probe == "small":
        values *= _SMALL
    else:
        values[_OUTLIERS] *= _OUTLIER_FACTOR
    if positive:
        values = np.abs(values)
    return values.reshape(shape)


def folded(gradient: Array) -> Array:
    """A large gradient, added up into fewer elements. Each still counts, so one wrong row shows."""
    if gradient.size <= _FOLDED_SIZE:
        return gradient
    flat, total = gradient.reshape(-1), np.zeros(_FOLDED_SIZE)
    for start in range(0, flat.size, _FOLDED_SIZE):
        block = flat[start : start + _FOLDED_SIZE]
        total[: block.size] += block
    return total.astype("float32")


def looks_like_data(floats: Array) -> bool:
    """False for masks, counts and positions held in floats, whose meaning random values would destroy."""
    return bool(np.isfinite(floats).all() and (floats != np.round(floats)).any())


def looks_like_an_image(floats: Array) -> bool:
    """Perhaps whole numbers, but too many different ones for a mask."""
    return bool(np.isfinite(floats).all() and np.unique(floats).size > _MOST_VALUES_OF_A_MASK)


def has_ties(floats: Array) -> bool:
    sample = floats.reshape(-1)[:: max(1, floats.size // _SAMPLE_FOR_TIES)]
    return bool((floats == 0).any() or np.unique(sample).size < sample.size)
