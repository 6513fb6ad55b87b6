"""Complex numbers, windows and short-time Fourier transforms."""

from __future__ import annotations

import operator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .axes import axes_of
from .casting import dtype_of, floating
from .creation import with_options
from .scattering import index_add
from .tensor_shapes import broadcast_tensors, roll, sliding_windows


def real(input: ms.Tensor) -> ms.Tensor:
    return ops.real(input) if input.is_complex() else input


def make_complex(real: ms.Tensor, imag: ms.Tensor) -> ms.Tensor:
    return ops.Complex()(*broadcast_tensors(real, imag))


def view_as_complex(input: ms.Tensor) -> ms.Tensor:
    return make_complex(input[..., 0], input[..., 1])


def view_as_real(input: ms.Tensor) -> ms.Tensor:
    return ops.stack([ops.real(input), ops.imag(input)], -1)


def angle(input: ms.Tensor) -> ms.Tensor:
    return ops.angle(input) if input.is_complex() else ops.atan2(ops.zeros_like(floating(input)), floating(input) + 0.0)


def _parts(value: Any) -> tuple[Any, Any]:
    if isinstance(value, ms.Tensor):
        return (ops.real(value), ops.imag(value)) if value.is_complex() else (floating(value), 0)
    return value.real, value.imag


def _is_complex(value: Any) -> bool:
    return value.is_complex() if isinstance(value, ms.Tensor) else isinstance(value, complex)


def complex_arithmetic(left: Any, symbol: str, right: Any) -> Any:
    """MindSpore's operators take no Python complex, and their gradients for complex tensors raise or are wrong."""
    if not any(isinstance(side, ms.Tensor) for side in (left, right)) or not (_is_complex(left) or _is_complex(right)):
        return getattr(operator, {"+": "add", "-": "sub", "*": "mul", "/": "truediv"}[symbol])(left, right)
    (a, b), (c, d) = _parts(left), _parts(right)
    if symbol == "*":
        parts = a * c - b * d, a * d + b * c
    elif symbol == "/":
        parts = (a * c + b * d) / (c * c + d * d), (b * c - a * d) / (c * c + d * d)
    else:
        parts = (a + c, b + d) if symbol == "+" else (a - c, b - d)
    zeros = sum(ops.zeros_like(part) for part in parts if isinstance(part, ms.Tensor))
    return make_complex(parts[0] + zeros, parts[1] + zeros)


def fftshift(input: ms.Tensor, dim: Any = None) -> ms.Tensor:
    axes = axes_of(input, dim)
    return roll(input, [input.shape[axis] // 2 for axis in axes], axes)


def ifftshift(input: ms.Tensor, dim: Any = None) -> ms.Tensor:
    axes = axes_of(input, dim)
    return roll(input, [-(input.shape[axis] // 2) for axis in axes], axes)


def ihfftn(input: ms.Tensor, s: Any = None, dim: Any = None, norm: Any = None) -> ms.Tensor:
    """The gradients of ops.ihfft and ops.ihfftn are wrong."""
    whole, last = ops.ifftn(input, s, dim, norm), axes_of(input, dim)[-1]
    return make_complex(*(part.narrow(last, 0, whole.shape[last] // 2 + 1) for part in _parts(whole)))


def _window(values: Any, length: int, periodic: bool, options: dict[str, Any]) -> ms.Tensor:
    """`values` gives the symmetric window of a length."""
    array = np.ones(length) if length < 2 else values(length + bool(periodic))[:length]
    return with_options(ms.Tensor(array), {**options, "dtype": dtype_of(options.get("dtype"), ms.float32)})


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> ms.Tensor:
    return _window(np.hanning, window_length, periodic, options)


def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> ms.Tensor:
    return _window(lambda n: alpha - beta * (1 - 2 * np.hanning(n)), window_length, periodic, options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> ms.Tensor:
    return _window(np.blackman, window_length, periodic, options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> ms.Tensor:
    return _window(np.bartlett, window_length, periodic, options)


def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> ms.Tensor:
    return _window(lambda n: np.kaiser(n, beta), window_length, periodic, options)


def signal_window(
    name: str, M: int, *, sym: bool = True, dtype: Any = None, requires_grad: bool = False, **shape: Any
) -> ms.Tensor:
    """The windows of torch.signal.windows; `shape` holds each one's own parameters."""

    def cosines(length: int, weights: Any) -> Any:
        angles = np.linspace(-np.pi, np.pi, length)
        return sum(weight * np.cos(order * angles) for order, weight in enumerate(weights))

    def offsets(length: int) -> Any:
        return np.arange(length) - ((length - 1) / 2 if shape.get("center") is None else shape["center"])

    formulas = {
        "general_cosine": lambda n: cosines(n, shape["a"]),
        "cosine": lambda n: np.sin(np.pi * (np.arange(n) + 0.5) / n),
        "exponential": lambda n: np.exp(-np.abs(offsets(n)) / shape["tau"]),
        "gaussian": lambda n: np.exp(-((offsets(n) / shape["std"]) ** 2) / 2),
        "kaiser": lambda n: np.kaiser(n, shape["beta"]),
        "bartlett": np.bartlett,
    }
    return _window(formulas[name], M, not sym, {"dtype": dtype, "requires_grad": requires_grad})


def _centred_window(window: Any, win_length: Any, n_fft: int, like: ms.Tensor) -> ms.Tensor:
    window = ops.ones(win_length or n_fft, real(like).dtype) if window is None else window
    margin = n_fft - window.shape[0]
    return ops.pad(window, (margin // 2, margin - margin // 2)) if margin else window


def stft(
    input: ms.Tensor,
    n_fft: int,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: Any = None,
    return_complex: Any = None,
) -> ms.Tensor:
    window = _centred_window(window, win_length, n_fft, input)
    is_complex = input.is_complex() or window.is_complex()
    if center:
        mode = {"replicate": "edge", "circular": "wrap"}.get(pad_mode, pad_mode)
        places = np.pad(np.arange(1, input.shape[-1] + 1), n_fft // 2, mode)  # 0 is the constant
        input = ops.gather(ops.cat([ops.zeros_like(input[..., :1]), input], -1), ms.Tensor(places), -1)
    frames = complex_arithmetic(sliding_windows(input, -1, n_fft, hop_length or n_fft // 4), "*", window)
    transform = ops.rfft if (not is_complex if onesided is None else onesided) else ops.fft
    spectrum = transform(frames, norm="ortho" if normalized else None).swapaxes(-2, -1)
    return spectrum if return_complex or (return_complex is None and is_complex) else view_as_real(spectrum)


def istft(
    input: ms.Tensor,
    n_fft: int,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    normalized: bool = False,
    onesided: Any = None,
    length: Any = None,
    return_complex: bool = False,
) -> ms.Tensor:
    window, hop = _centred_window(window, win_length, n_fft, input), hop_length or n_fft // 4
    places = ms.Tensor((np.arange(input.shape[-1])[:, None] * hop + np.arange(n_fft)).reshape(-1))
    total, start = n_fft + hop * (input.shape[-1] - 1), n_fft // 2 if center else 0
    end = total - start if length is None else start + length

    def overlapped(frames: ms.Tensor) -> ms.Tensor:
        signal = frames.new_zeros((*frames.shape[:-2], max(total, end)))
        return index_add(signal, -1, places, (frames * window).flatten(-2))[..., start:end]

    envelope = overlapped(window.broadcast_to((input.shape[-1], n_fft)))
    if float(envelope[: total - start].abs().min()) < 1e-11:
        raise RuntimeError("istft: the overlapped windows are zero somewhere")
    envelope = envelope.masked_fill(envelope == 0, 1)
    spectra, norm = input.swapaxes(-2, -1), "ortho" if normalized else None
    if return_complex:
        frames = ops.ifft(spectra, n_fft, norm=norm)
        return make_complex(overlapped(ops.real(frames)) / envelope, overlapped(ops.imag(frames)) / envelope)
    return overlapped(ops.irfft(spectra[..., : n_fft // 2 + 1], n_fft, norm=norm)) / envelope
