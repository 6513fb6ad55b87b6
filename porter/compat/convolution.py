"""Convolutions with all of PyTorch's options."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops
from mindspore.nn.layer.conv import _Conv

from .initializers import reset_weight_and_bias
from .padding import pad
from .sizes import int_tuple, with_batch


def _edges(padding: Any, kernel: tuple[int, ...], dilation: tuple[int, ...]) -> list[tuple[int, int]]:
    """What to add before and after each spatial axis."""
    if not isinstance(padding, str):
        return [(amount, amount) for amount in int_tuple(padding, len(kernel))]
    if padding not in ("same", "valid"):
        raise ValueError(f"Invalid padding string {padding!r}, should be 'same' or 'valid'")
    totals = [step * (size - 1) * (padding == "same") for size, step in zip(kernel, dilation)]
    return [(total // 2, total - total // 2) for total in totals]


def _finished(output: ms.Tensor, bias: Any, input: ms.Tensor) -> ms.Tensor:
    if bias is not None:
        output = output + bias.reshape((-1,) + (1,) * (output.ndim - 2))
    return output if output.ndim == input.ndim else output.squeeze(0)


def _by_group(convolve: Any, input: ms.Tensor, weight: ms.Tensor, groups: int) -> ms.Tensor:
    """MindSpore's 3-D kernels have no groups on CPU."""
    if groups == 1:
        return convolve(input, weight)
    return ops.cat([convolve(*part) for part in zip(input.chunk(groups, 1), weight.chunk(groups, 0))], 1)


def _convolve(
    dims: int, input: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> ms.Tensor:
    batch, kernel = with_batch(input, dims), weight.shape[-dims:]
    stride, dilation, groups = int_tuple(stride, dims), int_tuple(dilation, dims), int(groups)
    edges: tuple[int, ...] = sum(_edges(padding, kernel, dilation), ())
    if dims == 3:
        convolve = ops.Conv3D(weight.shape[0] // groups, kernel, 1, "pad", edges, stride, dilation)
        return _finished(_by_group(convolve, batch, weight, groups), bias, input)
    if dims == 1:  # a Conv1d layer's weight has rank 4 already
        batch, weight = batch.unsqueeze(2), weight if weight.ndim == 4 else weight.unsqueeze(2)
        kernel, stride, dilation, edges = (1, *kernel), (1, *stride), (1, *dilation), (0, 0, *edges)
    output = ops.Conv2D(weight.shape[0], kernel, 1, "pad", edges, stride, dilation, groups)(batch, weight)
    return _finished(output.squeeze(2) if dims == 1 else output, bias, input)


def _spread(sizes: Any, kernel: Any, stride: Any, dilation: Any) -> tuple[int, ...]:
    """The size of a transposed convolution without padding."""
    return tuple((n - 1) * s + d * (k - 1) + 1 for n, k, s, d in zip(sizes, kernel, stride, dilation))


def _convolve_transposed(
    dims: int, input: Any, weight: Any, bias: Any, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any
) -> ms.Tensor:
    batch, kernel = with_batch(input, dims), weight.shape[-dims:]
    stride, dilation, groups = int_tuple(stride, dims), int_tuple(dilation, dims), int(groups)
    crop = [(-amount, more - amount) for amount, more in zip(int_tuple(padding, dims), int_tuple(extra, dims))]
    if dims == 1:
        batch, weight = batch.unsqueeze(2), weight if weight.ndim == 4 else weight.unsqueeze(2)
        kernel, stride, dilation, crop = (1, *kernel), (1, *stride), (1, *dilation), [(0, 0), *crop]
    if dims == 3 and dilation[0] > 1:  # the operator has no dilation in depth, so the kernel gets gaps
        weight = pad(weight.unsqueeze(3), (0, 0, 0, 0, 0, dilation[0] - 1)).flatten(start_dim=2, end_dim=3)
        weight = weight[:, :, : 1 - dilation[0]]
        kernel, dilation = weight.shape[2:], (1, *dilation[1:])
    if dims == 3:
        channels = (weight.shape[0] // groups, weight.shape[1])
        convolve = ops.Conv3DTranspose(*channels, kernel, pad_mode="pad", stride=stride, dilation=dilation)
        output = _by_group(convolve, batch, weight, groups)
    else:
        sizes, edges = _spread(batch.shape[2:], kernel, stride, dilation), (0, 0, 0, 0)
        if all(after - before < step for (before, after), step in zip(crop, stride)):  # the operator can crop this
            sizes = tuple(size + sum(ends) for size, ends in zip(sizes, crop))
            edges, crop = (-crop[0][0], -crop[0][0], -crop[1][0], -crop[1][0]), []
        convolve = ops.Conv2DTranspose(
            weight.shape[0], kernel, "pad", edges, stride=stride, dilation=dilation, group=groups
        )
        output = convolve(batch, weight, (batch.shape[0], weight.shape[1] * groups, *sizes))
    output = pad(output, sum(reversed(crop), ())) if crop else output
    return _finished(output.squeeze(2) if dims == 1 else output, bias, input)


def conv1d(
    input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> ms.Tensor:
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> ms.Tensor:
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> ms.Tensor:
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> ms.Tensor:
    return _convolve_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> ms.Tensor:
    return _convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> ms.Tensor:
    return _convolve_transposed(3, input, weight, bias, stride, padding, output_padding, groups, dilation)


class _ConvOptions:
    """PyTorch's arguments and attributes, which are read again at each call."""

    _dims: int
    transposed = False
    weight: Any
    bias: Any

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"padding_mode must be zeros, reflect, replicate or circular, not {padding_mode!r}")
        kernel = int_tuple(kernel_size, self._dims)
        stock: Any = super()
        stock.__init__(
            int(in_channels),
            int(out_channels),
            kernel if self._dims > 1 else kernel[0],
            has_bias=bool(bias),
            dtype=dtype or ms.float32,
            group=int(groups),
        )
        self.kernel_size, self.padding_mode = kernel, padding_mode
        self.stride, self.dilation = int_tuple(stride, self._dims), int_tuple(dilation, self._dims)
        self.padding = padding if isinstance(padding, str) else int_tuple(padding, self._dims)
        self.output_padding = (0,) * self._dims
        self._fix_padding()
        self.reset_parameters()

    @property
    def groups(self) -> int:
        return self.group

    @groups.setter
    def groups(self, value: int) -> None:
        self.group = value

    def _fix_padding(self) -> None:
        """As in PyTorch, the other padding modes keep the amounts that the layer was built with."""
        edges = _edges(self.padding, self.kernel_size, int_tuple(self.dilation, self._dims))
        self._reversed_padding_repeated_twice = sum(reversed(edges), ())

    def reset_parameters(self) -> None:
        reset_weight_and_bias(self)

    def _conv_forward(self, input: ms.Tensor, weight: ms.Tensor, bias: Any) -> ms.Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            input, padding = pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        return _convolve(self._dims, input, weight, bias, self.stride, padding, self.dilation, self.group)

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _TransposedOptions(_ConvOptions):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError('Only "zeros" padding mode is supported for a transposed convolution')
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, dtype=dtype)
        self.output_padding = int_tuple(output_padding, self._dims)

    def _output_padding(
        self,
        input: ms.Tensor,
        output_size: Any,
        stride: Any,
        padding: Any,
        kernel_size: Any,
        num_spatial_dims: int,
        dilation: Any = None,
    ) -> tuple[int, ...]:
        if output_size is None:
            return self.output_padding
        full = _spread(input.shape[-num_spatial_dims:], kernel_size, stride, dilation or (1,) * num_spatial_dims)
        extra = tuple(
            int(size) - most + 2 * cut for size, most, cut in zip(output_size[-num_spatial_dims:], full, padding)
        )
        if not all(0 <= more < step for more, step in zip(extra, stride)):
            raise ValueError(f"An input of shape {input.shape} cannot give an output of size {output_size}")
        return extra

    def construct(self, input: ms.Tensor, output_size: Any = None) -> ms.Tensor:
        stride, padding, dilation = self.stride, self.padding, self.dilation
        extra = self._output_padding(input, output_size, stride, padding, self.kernel_size, self._dims, dilation)
        return _convolve_transposed(
            self._dims, input, self.weight, self.bias, stride, padding, extra, self.group, dilation
        )


class ConvBase(_ConvOptions, nn.Cell):
    """For subclasses of torch's private base; its weight has PyTorch's rank, also in 1-D."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        transposed: bool,
        output_padding: Any,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        nn.Cell.__init__(self)
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.dilation, self.group = stride, padding, dilation, groups
        self.transposed, self.output_padding, self.padding_mode = transposed, output_padding, padding_mode
        self._dims = len(kernel_size)
        channels = (in_channels, out_channels // groups) if transposed else (out_channels, in_channels // groups)
        self.weight = ms.Parameter(ops.zeros((*channels, *kernel_size), dtype or ms.float32), "weight")
        self.bias = ms.Parameter(ops.zeros(out_channels, dtype or ms.float32), "bias") if bias else None
        self._fix_padding()
        self.reset_parameters()


CONVOLUTIONS = (_Conv, ConvBase)


class Conv1d(_ConvOptions, nn.Conv1d):
    _dims = 1


class Conv2d(_ConvOptions, nn.Conv2d):
    _dims = 2


class Conv3d(_ConvOptions, nn.Conv3d):
    _dims = 3


class ConvTranspose1d(_TransposedOptions, nn.Conv1dTranspose):
    _dims = 1


class ConvTranspose2d(_TransposedOptions, nn.Conv2dTranspose):
    _dims = 2


class ConvTranspose3d(_TransposedOptions, nn.Conv3dTranspose):
    _dims = 3
