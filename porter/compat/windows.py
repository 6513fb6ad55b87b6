"""Window functions for spectra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import mindspore as ms
import numpy as np

from .casting import dtype_of
from .creation import with_options


def _window(symmetric: Callable[[int], np.ndarray], length: int, periodic: bool, options: dict[str, Any]) -> ms.Tensor:
    """A periodic window is the symmetric one that is one longer, without its last value."""
    values = np.ones(length) if length < 2 else symmetric(length + bool(periodic))[:length]
    return with_options(ms.Tensor(values), {**options, "dtype": dtype_of(options.get("dtype"), ms.float32)})


def _cosines(length: int, weights: Sequence[float]) -> np.ndarray:
    angles = np.linspace(-np.pi, np.pi, length)
    return np.sum([weight * np.cos(order * angles) for order, weight in enumerate(weights)], 0)


def _offsets(length: int, center: float | None) -> np.ndarray:
    return np.arange(length) - ((length - 1) / 2 if center is None else center)


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> ms.Tensor:
    return _window(np.hanning, window_length, periodic, options)


def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> ms.Tensor:
    return _window(lambda length: _cosines(length, [alpha, beta]), window_length, periodic, options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> ms.Tensor:
    return _window(np.blackman, window_length, periodic, options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> ms.Tensor:
    return _window(np.bartlett, window_length, periodic, options)


def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> ms.Tensor:
    return _window(lambda length: np.kaiser(length, beta), window_length, periodic, options)


def signal_window(
    name: str, M: int, *, sym: bool = True, dtype: ms.Type | None = None, requires_grad: bool = False, **shape: Any
) -> ms.Tensor:
    """The windows of torch.signal.windows; `shape` holds each one's own parameters."""
    formulas: dict[str, Callable[[int], np.ndarray]] = {
        "general_cosine": lambda length: _cosines(length, shape["a"]),
        "cosine": lambda length: np.sin(np.pi * (np.arange(length) + 0.5) / length),
        "exponential": lambda length: np.exp(-np.abs(_offsets(length, shape.get("center"))) / shape["tau"]),
        "gaussian": lambda length: np.exp(-((_offsets(length, None) / shape["std"]) ** 2) / 2),
        "kaiser": lambda length: np.kaiser(length, shape["beta"]),
        "bartlett": np.bartlett,
    }
    return _window(formulas[name], M, not sym, {"dtype": dtype, "requires_grad": requires_grad})
