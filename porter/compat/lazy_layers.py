"""Layers that learn their input's width from the first batch, or from a state dict."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn

from .convolution import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from .linear_layers import Linear
from .normalization import BatchNorm1d, BatchNorm2d, BatchNorm3d

_WIDTH_NAMES = ("in_features", "in_channels", "num_features")


class _Lazy(nn.Cell):
    """Starts with a width of 0. Its Parameters then grow in place, so an optimizer that holds them still works."""

    _becomes: type
    _input_axis = 1

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        self._other_arguments = (args, kwargs)
        self._has_width = False

    def has_uninitialized_params(self) -> bool:
        return not self._has_width

    def _take_width(self, width: int) -> None:
        args, kwargs = self._other_arguments
        full = self._becomes(width, *args, **kwargs)
        for (_, own), (_, grown) in zip(self.parameters_and_names(), full.parameters_and_names()):
            own.assign_value(ms.Tensor(grown.asnumpy()))
        for (_, own), (_, grown) in zip(self.cells_and_names(), full.cells_and_names()):
            vars(own).update({name: width for name in _WIDTH_NAMES if name in vars(grown)})
        self._has_width = True

    def _stored_width(self, shape: tuple[int, ...]) -> int:
        if len(shape) == 1 or getattr(self, "transposed", False):
            return shape[0]
        return shape[1] * getattr(self, "group", 1)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        keys = [prefix + name for name, _ in self.parameters_and_names() if prefix + name in state_dict]
        if keys and self.has_uninitialized_params():
            self._take_width(self._stored_width(state_dict[keys[0]].shape))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def construct(self, input: ms.Tensor, *args: Any, **kwargs: Any) -> ms.Tensor:
        if self.has_uninitialized_params():
            self._take_width(input.shape[self._input_axis])
        return super().construct(input, *args, **kwargs)


class LazyLinear(_Lazy, Linear):
    _becomes = Linear
    _input_axis = -1


class LazyConv1d(_Lazy, Conv1d):
    _becomes = Conv1d
    _input_axis = -2


class LazyConv2d(_Lazy, Conv2d):
    _becomes = Conv2d
    _input_axis = -3


class LazyConv3d(_Lazy, Conv3d):
    _becomes = Conv3d
    _input_axis = -4


class LazyConvTranspose1d(_Lazy, ConvTranspose1d):
    _becomes = ConvTranspose1d
    _input_axis = -2


class LazyConvTranspose2d(_Lazy, ConvTranspose2d):
    _becomes = ConvTranspose2d
    _input_axis = -3


class LazyConvTranspose3d(_Lazy, ConvTranspose3d):
    _becomes = ConvTranspose3d
    _input_axis = -4


class LazyBatchNorm1d(_Lazy, BatchNorm1d):
    _becomes = BatchNorm1d


class LazyBatchNorm2d(_Lazy, BatchNorm2d):
    _becomes = BatchNorm2d


class LazyBatchNorm3d(_Lazy, BatchNorm3d):
    _becomes = BatchNorm3d
