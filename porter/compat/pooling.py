"""Pooling over windows of a fixed size, with all of PyTorch's options."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Union

import mindspore as ms
from mindspore import mint, nn, ops

from .compiled_layers import runs_on_ascend
from .sizes import Sizes, int_tuple, with_batch, zeros_made_from

# The values, with their indices if those are asked for.
Pooled = Union[ms.Tensor, tuple[ms.Tensor, ms.Tensor]]

_ThreeAxes = tuple[int, ...]


def _three_axes(value: Sizes, dims: int, neutral: int) -> _ThreeAxes:
    """Every pool runs as a 3-D one, whose operators alone have all the options."""
    return (neutral,) * (3 - dims) + int_tuple(value, dims)


def _window(
    dims: int, kernel_size: Sizes, stride: Sizes | None, padding: Sizes
) -> tuple[_ThreeAxes, _ThreeAxes, _ThreeAxes]:
    if stride is None or (isinstance(stride, (tuple, list)) and not stride):
        stride = kernel_size
    return _three_axes(kernel_size, dims, 1), _three_axes(stride, dims, 1), _three_axes(padding, dims, 0)


def _as_volumes(input: ms.Tensor, dims: int) -> ms.Tensor:
    """An empty batch, which the operators refuse, becomes one blank sample: that gives the size of the result."""
    sizes = (1,) * (3 - dims) + input.shape[-dims:]
    leading = with_batch(input, dims).shape[:2]
    if 0 in leading:
        return ops.zeros((1, 1, *sizes), input.dtype)
    return input.reshape(leading + sizes)


def _from_volumes(volumes: ms.Tensor, input: ms.Tensor, dims: int) -> ms.Tensor:
    shape = input.shape[:-dims] + volumes.shape[-dims:]
    if 0 in shape:
        return zeros_made_from(shape, input).to(volumes.dtype)
    return volumes.reshape(shape)


def _max_pool(
    dims: int,
    input: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    return_indices: bool,
) -> Pooled:
    kernel, steps, edges = _window(dims, kernel_size, stride, padding)
    operator = ops.MaxPool3DWithArgmax(kernel, steps, edges, _three_axes(dilation, dims, 1), bool(ceil_mode))
    values, indices = operator(_as_volumes(input, dims))
    if return_indices:
        return _from_volumes(values, input, dims), _from_volumes(indices, input, dims)
    return _from_volumes(values, input, dims)


def _avg_pool(
    dims: int,
    input: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> ms.Tensor:
    kernel, steps, (depth, height, width) = _window(dims, kernel_size, stride, padding)
    if dims < 3 and runs_on_ascend():  # the 910B refuses padded images in the operator for volumes
        images = _as_volumes(input, dims).squeeze(2)
        options = (bool(ceil_mode), bool(count_include_pad), int(divisor) if divisor else None)
        pooled = mint.nn.functional.avg_pool2d(images, kernel[1:], steps[1:], (height, width), *options)
        return _from_volumes(pooled, input, dims)
    edges = (depth, depth, height, height, width, width)
    operator = ops.AvgPool3D(kernel, steps, "pad", edges, bool(ceil_mode), bool(count_include_pad), int(divisor or 0))
    return _from_volumes(operator(_as_volumes(input, dims)), input, dims)


def _lp_pool(
    dims: int, input: ms.Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None, ceil_mode: bool
) -> ms.Tensor:
    if norm_type == math.inf:
        return _max_pool(dims, input.abs(), kernel_size, stride, 0, 1, ceil_mode, False)
    if norm_type == -math.inf:
        negated: ms.Tensor = _max_pool(dims, -input.abs(), kernel_size, stride, 0, 1, ceil_mode, False)
        return -negated
    mean = _avg_pool(dims, input**norm_type, kernel_size, stride, 0, ceil_mode, True, None)
    mean = ops.sign(mean) * ops.relu(mean.abs())  # the same values, with a gradient of 0 at 0
    return (mean * math.prod(int_tuple(kernel_size, dims))) ** (1 / norm_type)


def _max_unpool(
    dims: int,
    input: ms.Tensor,
    indices: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    output_size: Sequence[int] | None,
) -> ms.Tensor:
    if output_size is None:
        kernel, steps, edges = _window(dims, kernel_size, stride, padding)
        axes = zip(input.shape[-dims:], kernel[-dims:], steps[-dims:], edges[-dims:])
        output_size = [(size - 1) * step + taps - 2 * edge for size, taps, step, edge in axes]
    sizes = int_tuple(output_size[-dims:], dims)
    shape = input.shape[:-dims] + sizes
    if 0 in shape:
        return zeros_made_from(shape, input)
    if indices.max() >= math.prod(sizes):
        raise ValueError(f"Found an invalid max index for an output of size {sizes}")
    values = input.reshape(-1, math.prod(input.shape[-dims:]))
    blank = ops.zeros((values.shape[0], math.prod(sizes)), input.dtype)
    return ops.tensor_scatter_elements(blank, indices.reshape(values.shape), values, 1).reshape(shape)


def max_pool1d(
    input: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Pooled:
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Pooled:
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Pooled:
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> ms.Tensor:
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> ms.Tensor:
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> ms.Tensor:
    return _avg_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def lp_pool1d(
    input: ms.Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> ms.Tensor:
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    input: ms.Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> ms.Tensor:
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: ms.Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> ms.Tensor:
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)


def max_unpool1d(
    input: ms.Tensor,
    indices: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> ms.Tensor:
    return _max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


def max_unpool2d(
    input: ms.Tensor,
    indices: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> ms.Tensor:
    return _max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: ms.Tensor,
    indices: ms.Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> ms.Tensor:
    return _max_unpool(3, input, indices, kernel_size, stride, padding, output_size)


class _PoolOptions(nn.Cell):
    _dims: int

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        nn.Cell.__init__(self)
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _MaxPoolOptions(_PoolOptions):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.dilation = dilation
        self.return_indices = return_indices
        self.ceil_mode = ceil_mode

    def construct(self, input: ms.Tensor) -> Pooled:
        window = (self.kernel_size, self.stride, self.padding, self.dilation)
        return _max_pool(self._dims, input, *window, self.ceil_mode, self.return_indices)


class _AvgPoolOptions(_PoolOptions):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.ceil_mode = ceil_mode
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override
        if self._dims == 1:  # the one pool whose sizes PyTorch makes tuples
            self.kernel_size = int_tuple(self.kernel_size, 1)
            self.stride = int_tuple(self.stride, 1)
            self.padding = int_tuple(padding, 1)

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        window = (self.kernel_size, self.stride, self.padding)
        return _avg_pool(self._dims, input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class _LPPoolOptions(_PoolOptions):
    def __init__(
        self, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__(kernel_size, stride)
        self.norm_type = norm_type
        self.ceil_mode = ceil_mode

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return _lp_pool(self._dims, input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)


class _UnpoolOptions(_PoolOptions):
    def construct(self, input: ms.Tensor, indices: ms.Tensor, output_size: Sequence[int] | None = None) -> ms.Tensor:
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


class LPPool3d(_LPPoolOptions):
    _dims = 3


class MaxUnpool1d(_UnpoolOptions, nn.MaxUnpool1d):
    _dims = 1


class MaxUnpool2d(_UnpoolOptions, nn.MaxUnpool2d):
    _dims = 2


class MaxUnpool3d(_UnpoolOptions, nn.MaxUnpool3d):
    _dims = 3
