"""Pooling over windows of a fixed size, with all of PyTorch's options."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .sizes import int_tuple, with_batch


def _window(dims: int, kernel_size: Any, stride: Any, padding: Any) -> list[tuple[int, ...]]:
    """Kernel, stride and padding for the 3-D operators, which alone have every option."""
    stride = kernel_size if stride is None or (isinstance(stride, (tuple, list)) and not stride) else stride
    parts = ((1, kernel_size), (1, stride), (0, padding))
    return [(neutral,) * (3 - dims) + int_tuple(value, dims) for neutral, value in parts]


def _as_volume(input: ms.Tensor, dims: int) -> ms.Tensor:
    return input.reshape(with_batch(input, dims).shape[:2] + (1,) * (3 - dims) + input.shape[-dims:])


def _max_pool(
    dims: int, input: Any, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, indices: bool
) -> Any:
    steps = (1,) * (3 - dims) + int_tuple(dilation, dims)
    pool = ops.MaxPool3DWithArgmax(*_window(dims, kernel_size, stride, padding), steps, bool(ceil_mode))
    results = [one.reshape(input.shape[:-dims] + one.shape[-dims:]) for one in pool(_as_volume(input, dims))]
    return tuple(results) if indices else results[0]


def _avg_pool(
    dims: int, input: Any, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool, count_pad: bool, divisor: Any
) -> ms.Tensor:
    kernel, stride, padding = _window(dims, kernel_size, stride, padding)
    edges = tuple(amount for amount in padding for _ in range(2))
    pool = ops.AvgPool3D(kernel, stride, "pad", edges, bool(ceil_mode), bool(count_pad), int(divisor or 0))
    output = pool(_as_volume(input, dims))
    return output.reshape(input.shape[:-dims] + output.shape[-dims:])


def _lp_pool(dims: int, input: Any, norm_type: float, kernel_size: Any, stride: Any, ceil_mode: bool) -> ms.Tensor:
    if math.isinf(norm_type):
        sign = math.copysign(1, norm_type)
        return sign * _max_pool(dims, sign * input.abs(), kernel_size, stride, 0, 1, ceil_mode, False)
    mean = _avg_pool(dims, input**norm_type, kernel_size, stride, 0, ceil_mode, True, None)
    return (ops.sign(mean) * ops.relu(mean.abs()) * math.prod(int_tuple(kernel_size, dims))) ** (1 / norm_type)


def _max_unpool(dims: int, input: Any, indices: Any, kernel_size: Any, stride: Any, padding: Any, size: Any) -> Any:
    if size is None:
        window = [part[-dims:] for part in _window(dims, kernel_size, stride, padding)]
        size = [(n - 1) * s + k - 2 * p for n, k, s, p in zip(input.shape[-dims:], *window)]
    size, values = int_tuple(size[-dims:], dims), input.reshape(-1, math.prod(input.shape[-dims:]))
    if int(indices.max()) >= math.prod(size):
        raise ValueError(f"Found an invalid max index for an output of size {size}")
    output = ops.zeros((values.shape[0], math.prod(size)), input.dtype)
    return ops.tensor_scatter_elements(output, indices.reshape(values.shape), values, 1).reshape(
        input.shape[:-dims] + size
    )


def max_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> ms.Tensor:
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> ms.Tensor:
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> ms.Tensor:
    return _avg_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def lp_pool1d(input: Any, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Any:
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(input: Any, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Any:
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(input: Any, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Any:
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)


def max_unpool1d(
    input: Any, indices: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None
) -> Any:
    return _max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


def max_unpool2d(
    input: Any, indices: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None
) -> Any:
    return _max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: Any, indices: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None
) -> Any:
    return _max_unpool(3, input, indices, kernel_size, stride, padding, output_size)


class _PoolOptions:
    _dims: int

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        nn.Cell.__init__(self)
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _MaxPoolOptions(_PoolOptions):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.dilation, self.return_indices, self.ceil_mode = dilation, return_indices, ceil_mode

    def construct(self, input: ms.Tensor) -> Any:
        window = (self.kernel_size, self.stride, self.padding, self.dilation)
        return _max_pool(self._dims, input, *window, self.ceil_mode, self.return_indices)


class _AvgPoolOptions(_PoolOptions):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override
        if self._dims == 1:
            self.kernel_size, self.stride = int_tuple(self.kernel_size, 1), int_tuple(self.stride, 1)
            self.padding = int_tuple(padding, 1)

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        window = (self.kernel_size, self.stride, self.padding)
        return _avg_pool(self._dims, input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class _LPPoolOptions(_PoolOptions):
    def __init__(self, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> None:
        super().__init__(kernel_size, stride)
        self.norm_type, self.ceil_mode = norm_type, ceil_mode

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return _lp_pool(self._dims, input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)


class _UnpoolOptions(_PoolOptions):
    def construct(self, input: ms.Tensor, indices: ms.Tensor, output_size: Any = None) -> ms.Tensor:
        return _max_unpool(self._dims, input, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxPool1d(_MaxPoolOptions, nn.MaxPool1d):
    _dims = 1


class MaxPool2d(_MaxPoolOptions, nn.MaxPool2d):
    _dims = 2


class MaxPool3d(_MaxPoolOptions, nn.MaxPool3d):
    _dims = 3


class AvgPool1d(_AvgPoolOptions, nn.AvgPool1d):
    _dims = 1


class AvgPool2d(_AvgPoolOptions, nn.AvgPool2d):
    _dims = 2


class AvgPool3d(_AvgPoolOptions, nn.AvgPool3d):
    _dims = 3


class LPPool1d(_LPPoolOptions, nn.LPPool1d):
    _dims = 1


class LPPool2d(_LPPoolOptions, nn.LPPool2d):
    _dims = 2


class LPPool3d(_LPPoolOptions, nn.Cell):
    _dims = 3


class MaxUnpool1d(_UnpoolOptions, nn.MaxUnpool1d):
    _dims = 1


class MaxUnpool2d(_UnpoolOptions, nn.MaxUnpool2d):
    _dims = 2


class MaxUnpool3d(_UnpoolOptions, nn.MaxUnpool3d):
    _dims = 3
