"""Dropout at any rank and any probability."""

from __future__ import annotations

import mindspore as ms
from mindspore import mint, nn, ops

from .compiled_layers import runs_on_ascend

# What SELU tends to for very negative inputs.
_SELU_LIMIT = -1.7580993408473766


def _check_probability(p: float) -> None:
    if p < 0 or p > 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


def _is_active(input: ms.Tensor, p: float, training: bool) -> bool:
    _check_probability(p)
    return training and p > 0 and 0 not in input.shape


def dropout(input: ms.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ms.Tensor:
    if not _is_active(input, p, training):
        return input
    if p == 1:
        return input * 0
    if runs_on_ascend():  # where no seed repeats the masks of ops.dropout
        return mint.nn.functional.dropout(input, float(p))
    return ops.dropout(input, float(p))


def _one_per_channel(input: ms.Tensor, leading_axes: int) -> tuple[int, ...]:
    return input.shape[:leading_axes] + (1,) * (input.ndim - leading_axes)


def _drop_channels(input: ms.Tensor, p: float, training: bool, leading_axes: int) -> ms.Tensor:
    if not _is_active(input, p, training):
        return input
    return input * dropout(ops.ones(_one_per_channel(input, leading_axes), input.dtype), p)


def dropout1d(input: ms.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ms.Tensor:
    return _drop_channels(input, p, training, input.ndim - 1)


def dropout2d(input: ms.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ms.Tensor:
    return _drop_channels(input, p, training, 2)


def dropout3d(input: ms.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ms.Tensor:
    has_batch = input.ndim == 5
    return _drop_channels(input, p, training, 2 if has_batch else 1)


def _drop_to_saturation(input: ms.Tensor, p: float, training: bool, shape: tuple[int, ...]) -> ms.Tensor:
    """Dropped values become SELU's lower limit, and mean and variance are restored."""
    if not _is_active(input, p, training) or p == 1:
        return dropout(input, p, training)
    kept = (ops.rand(shape) >= p).to(input.dtype)
    centred = input * kept + _SELU_LIMIT * (1 - kept - p)
    variance = (1 - p) * (1 + p * _SELU_LIMIT**2)
    return centred / variance**0.5


def alpha_dropout(input: ms.Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> ms.Tensor:
    return _drop_to_saturation(input, p, training, input.shape)


def feature_alpha_dropout(input: ms.Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> ms.Tensor:
    return _drop_to_saturation(input, p, training, _one_per_channel(input, 2))


class _DropoutOptions(nn.Cell):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        nn.Cell.__init__(self)
        _check_probability(p)
        self.p = p
        self.inplace = inplace
        self.training = True  # as a new Module is

    def extend_repr(self) -> str:
        return f"p={self.p}"


class Dropout(_DropoutOptions, nn.Dropout):
    """Draws from the global random stream. A stock layer has one of its own, which no seed resets."""

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return dropout(input, self.p, self.training)


class Dropout1d(_DropoutOptions, nn.Dropout1d):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return dropout1d(input, self.p, self.training)


class Dropout2d(_DropoutOptions, nn.Dropout2d):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return dropout2d(input, self.p, self.training)


class Dropout3d(_DropoutOptions, nn.Dropout3d):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return dropout3d(input, self.p, self.training)


class AlphaDropout(_DropoutOptions):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(_DropoutOptions):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return feature_alpha_dropout(input, self.p, self.training)
