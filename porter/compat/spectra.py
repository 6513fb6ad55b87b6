"""Fourier transforms, where MindSpore's are missing or have a wrong gradient."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import ops

from .axes import Axes, axes_of
from .complex_numbers import complex_arithmetic, make_complex, real, view_as_real
from .padding import pad
from .scattering import index_add
from .tensor_shapes import roll, sliding_windows

_LEAST_OVERLAP = 1e-11  # PyTorch's own bound


def fftshift(input: ms.Tensor, dim: Axes = None) -> ms.Tensor:
    axes = axes_of(input, dim)
    return roll(input, [input.shape[axis] // 2 for axis in axes], axes)


def ifftshift(input: ms.Tensor, dim: Axes = None) -> ms.Tensor:
    axes = axes_of(input, dim)
    return roll(input, [-(input.shape[axis] // 2) for axis in axes], axes)


def hfftn(input: ms.Tensor, s: Sequence[int] | None = None, dim: Axes = None, norm: str | None = None) -> ms.Tensor:
    """On CPU, ops.hfft and ops.hfftn are wrong on every second call."""
    conjugate = make_complex(ops.real(input), -ops.imag(input)) if input.is_complex() else input
    opposite_norm = {"forward": "backward", "ortho": "ortho"}.get(norm or "backward", "forward")
    return ops.irfftn(conjugate, s, dim, opposite_norm)


def ihfftn(input: ms.Tensor, s: Sequence[int] | None = None, dim: Axes = None, norm: str | None = None) -> ms.Tensor:
    """The gradients of ops.ihfft and ops.ihfftn are wrong."""
    whole = ops.ifftn(input, s, dim, norm)
    last = axes_of(input, dim)[-1]
    half = whole.shape[last] // 2 + 1
    return make_complex(ops.real(whole).narrow(last, 0, half), ops.imag(whole).narrow(last, 0, half))


def _centred_window(window: ms.Tensor | None, win_length: int | None, n_fft: int, signal: ms.Tensor) -> ms.Tensor:
    if window is None:
        window = ops.ones(int(win_length or n_fft), real(signal).dtype)
    margin = int(n_fft) - window.shape[0]
    return pad(window, (margin // 2, margin - margin // 2)) if margin else window


def _padded_signal(signal: ms.Tensor, amount: int, pad_mode: str) -> ms.Tensor:
    """By indexing, which also takes complex tensors. Position 0 holds the zero that constant padding uses."""
    mode = {"replicate": "edge", "circular": "wrap"}.get(pad_mode, pad_mode)
    positions = np.pad(np.arange(1, signal.shape[-1] + 1), amount, mode)
    with_zero = ops.cat([ops.zeros_like(signal[..., :1]), signal], -1)
    return ops.gather(with_zero, ms.Tensor(positions), -1)


def stft(
    input: ms.Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: ms.Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> ms.Tensor:
    weights = _centred_window(window, win_length, n_fft, input)
    is_complex = input.is_complex() or weights.is_complex()
    if onesided is None:
        onesided = not is_complex
    if return_complex is None:
        return_complex = is_complex
    signal = _padded_signal(input, n_fft // 2, pad_mode) if center else input
    frames = complex_arithmetic(sliding_windows(signal, -1, n_fft, hop_length or n_fft // 4), "*", weights)
    transform = ops.rfft if onesided else ops.fft
    spectrum = transform(frames, norm="ortho" if normalized else None).swapaxes(-2, -1)
    return spectrum if return_complex else view_as_real(spectrum)


def istft(
    input: ms.Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: ms.Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> ms.Tensor:
    n_fft = int(n_fft)
    weights = _centred_window(window, win_length, n_fft, input)
    hop = int(hop_length or n_fft // 4)
    frame_count = input.shape[-1]
    positions = ms.Tensor((np.arange(frame_count)[:, None] * hop + np.arange(n_fft)).reshape(-1))
    covered = n_fft + hop * (frame_count - 1)
    start = n_fft // 2 if center else 0
    end = covered - start if length is None else start + int(length)

    def overlapped(frames: ms.Tensor) -> ms.Tensor:
        silence = frames.new_zeros((*frames.shape[:-2], max(covered, end)))
        return index_add(silence, -1, positions, (frames * weights).flatten(-2))[..., start:end]

    envelope = overlapped(weights.broadcast_to((frame_count, n_fft)))
    if float(envelope[: covered - start].abs().min()) < _LEAST_OVERLAP:
        raise RuntimeError("istft: the overlapped windows are zero somewhere")
    envelope = envelope.masked_fill(envelope == 0, 1)  # past the last frame
    spectra = input.swapaxes(-2, -1)
    norm = "ortho" if normalized else None
    if not return_complex:
        return overlapped(ops.irfft(spectra[..., : n_fft // 2 + 1], n_fft, norm=norm)) / envelope
    frames = ops.ifft(spectra, n_fft, norm=norm)
    return make_complex(overlapped(ops.real(frames)) / envelope, overlapped(ops.imag(frames)) / envelope)
