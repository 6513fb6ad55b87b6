"""The generated values that layers are probed with. Both sides, on any machine, must draw the same ones."""

import math
import zlib
from functools import cache
from typing import Any

import numpy as np

from porter.verify.records import Probe

_POOL_SIZE = 1_000_003  # a prime, so that repeats do not line up with any axis
_SMALL = 2.0**-8  # where an epsilon of 1e-5 weighs as much as the variance


@cache
def _pool() -> Any:
    # Unlike Generator, RandomState promises the same stream in every NumPy version.
    return np.random.RandomState(0).standard_normal(_POOL_SIZE).astype("float32")


def normal(label: str, shape: tuple[int, ...]) -> Any:
    """Standard normal values that depend only on the label."""
    start, size = zlib.crc32(label.encode(errors="backslashreplace")) % _POOL_SIZE, math.prod(shape)
    if start + size <= _POOL_SIZE:
        return _pool()[start : start + size].reshape(shape).copy()
    return np.resize(np.roll(_pool(), -start), size).reshape(shape)


def generated(probe: Probe, label: str, shape: tuple[int, ...], positive: bool) -> Any:
    values = normal(label, shape).reshape(-1)
    if probe == "small":
        values *= _SMALL
    else:
        values[7::17] *= 4  # some values must reach the limits of a ReLU6 or a clamp
    return (np.abs(values) if positive else values).reshape(shape)


def is_float(array: Any) -> bool:
    return bool(array.dtype.kind == "f")


def looks_like_data(array: Any) -> bool:
    """False for masks, counts and positions held in floats, whose meaning random values would destroy."""
    return is_float(array) and bool(np.isfinite(array).all() and (array != np.round(array)).any())


def has_ties(array: Any) -> bool:
    if not is_float(array):
        return False
    sample = array.reshape(-1)[:: max(1, array.size // 1000)]
    return bool((array == 0).any() or np.unique(sample).size < sample.size)
