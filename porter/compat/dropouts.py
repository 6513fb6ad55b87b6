"""Dropout at any rank and any probability."""

from __future__ import annotations

import mindspore as ms
from mindspore import nn, ops


def _is_active(p: float, training: bool) -> bool:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")
    return bool(training and p)


def dropout(input: ms.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ms.Tensor:
    if not _is_active(p, training):
        return input
    return input * 0 if p == 1 else ops.dropout(input, float(p))


def _drop_channels(input: ms.Tensor, p: float, training: bool, leading: int) -> ms.Tensor:
    if not _is_active(p, training):
        return input
    return input * dropout(ops.ones(input.shape[:leading] + (1,) * (input.ndim - leading), input.dtype), p)


def dropout1d(input: ms.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ms.Tensor:
    return _drop_channels(input, p, training, input.ndim - 1)


def dropout2d(input: ms.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ms.Tensor:
    return _drop_channels(input, p, training, 2)


def dropout3d(input: ms.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ms.Tensor:
    return _drop_channels(input, p, training, 2 if input.ndim == 5 else 1)


def _drop_to_saturation(input: ms.Tensor, p: float, training: bool, shape: tuple[int, ...]) -> ms.Tensor:
    """Dropped values become SELU's lower limit, and mean and variance are restored."""
    if not _is_active(p, training) or p == 1:
        return dropout(input, p, training)
    limit, kept = -1.7580993408473766, (ops.rand(shape) >= p).to(input.dtype)
    return (input * kept + limit * (1 - kept - p)) * ((1 - p) * (1 + p * limit**2)) ** -0.5


def alpha_dropout(input: ms.Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> ms.Tensor:
    return _drop_to_saturation(input, p, training, input.shape)


def feature_alpha_dropout(input: ms.Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> ms.Tensor:
    return _drop_to_saturation(input, p, training, input.shape[:2] + (1,) * (input.ndim - 2))


class _DropoutOptions:
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        nn.Cell.__init__(self)
        _is_active(p, training=False)
        self.p, self.inplace = p, inplace

    def extend_repr(self) -> str:
        return f"p={self.p}"


class Dropout(_DropoutOptions, nn.Dropout):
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


class AlphaDropout(_DropoutOptions, nn.Cell):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(_DropoutOptions, nn.Cell):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return feature_alpha_dropout(input, self.p, self.training)
