"""Convolution layers with all of PyTorch's options."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
from mindspore import mint, nn

from .compiled_layers import weight_for_call
from .convolving import Padding, convolve, convolve_transposed, flat_edges, padding_edges, spread_sizes
from .initializers import reset_weight_and_bias
from .internals import StockConv
from .padding import pad
from .sizes import AnyWidth, Sizes, filled_parameter, int_tuple


class ConvOptions(AnyWidth):
    """PyTorch's arguments and attributes, which are read again at each call.

    The methods with a leading underscore have PyTorch's names, since subclasses call them.
    """

    _dims: int
    transposed = False
    weight_recipe = None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"padding_mode must be zeros, reflect, replicate or circular, not {padding_mode!r}")
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{in_channels} and {out_channels} channels cannot be split into {groups} groups")
        nn.Cell.__init__(self)
        self.in_channels = int(in_channels)
        self.out_channels = int(out_channels)
        self.group = int(groups)
        self.kernel_size = int_tuple(kernel_size, self._dims)
        self.stride = int_tuple(stride, self._dims)
        self.dilation = int_tuple(dilation, self._dims)
        self.padding = padding if isinstance(padding, str) else int_tuple(padding, self._dims)
        self.output_padding = (0,) * self._dims
        self.padding_mode = padding_mode
        self.fix_padding()
        self.weight = filled_parameter("weight", self._weight_shape(), 0, dtype)
        self.bias = filled_parameter("bias", (self.out_channels,), 0, dtype) if bias else None
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        # A stock 1-D layer's weight has an axis of height 1, and checkpoints must fit both.
        height = (1,) if isinstance(self, (nn.Conv1d, nn.Conv1dTranspose)) else ()
        if self.transposed:
            return (self.in_channels, self.out_channels // self.group, *height, *self.kernel_size)
        return (self.out_channels, self.in_channels // self.group, *height, *self.kernel_size)

    @property
    def groups(self) -> int:
        return self.group

    @groups.setter
    def groups(self, value: int) -> None:
        self.group = value

    def fix_padding(self) -> None:
        """As in PyTorch, the other padding modes keep the amounts that the layer was built with."""
        edges = padding_edges(self.padding, self.kernel_size, int_tuple(self.dilation, self._dims))
        self._reversed_padding_repeated_twice = flat_edges(edges[::-1])

    def reset_parameters(self) -> None:
        reset_weight_and_bias(self)

    def extend_repr(self) -> str:
        window = f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"
        return f"{self.in_channels}, {self.out_channels}, {window}, groups={self.group}"

    def _conv_forward(self, input: ms.Tensor, weight: ms.Tensor, bias: ms.Tensor | None) -> ms.Tensor:
        if self.padding_mode == "zeros":
            return convolve(self._dims, input, weight, bias, self.stride, self.padding, self.dilation, self.group)
        padded = pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        return convolve(self._dims, padded, weight, bias, self.stride, 0, self.dilation, self.group)

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return self._conv_forward(input, weight_for_call(self, input), self.bias)


class TransposedOptions(ConvOptions):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError('Only "zeros" padding mode is supported for a transposed convolution')
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, dtype=dtype)
        self.output_padding = int_tuple(output_padding, self._dims)

    def _output_padding(
        self,
        input: ms.Tensor,
        output_size: Sequence[int] | None,
        stride: Sizes,
        padding: Padding,
        kernel_size: Sizes,
        num_spatial_dims: int,
        dilation: Sizes | None = None,
    ) -> tuple[int, ...]:
        if output_size is None:
            return self.output_padding
        dims = num_spatial_dims
        stride = int_tuple(stride, dims)
        spread = spread_sizes(input.shape[-dims:], int_tuple(kernel_size, dims), stride, int_tuple(dilation or 1, dims))
        smallest = [size - 2 * cut for size, cut in zip(spread, int_tuple(padding, dims))]
        extra = tuple([int(wanted) - size for wanted, size in zip(output_size[-dims:], smallest)])
        for amount, step in zip(extra, stride):
            if not 0 <= amount < step:
                raise ValueError(f"An input of shape {input.shape} cannot give an output of size {output_size}")
        return extra

    def construct(self, input: ms.Tensor, output_size: Sequence[int] | None = None) -> ms.Tensor:
        padding = int_tuple(self.padding, self._dims)
        extra = self._output_padding(
            input, output_size, self.stride, padding, self.kernel_size, self._dims, self.dilation
        )
        weight = weight_for_call(self, input)
        return convolve_transposed(
            self._dims, input, weight, self.bias, self.stride, padding, extra, self.group, self.dilation
        )


class ConvBase(ConvOptions):
    """For subclasses of torch's private base; its weight has PyTorch's rank, also in 1-D."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sequence[int],
        stride: Sizes,
        padding: Padding,
        dilation: Sizes,
        transposed: bool,
        output_padding: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        self._dims = len(kernel_size)
        self.transposed = transposed
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode, dtype=dtype
        )
        self.output_padding = int_tuple(output_padding, self._dims)


CONVOLUTIONS = (StockConv, ConvBase, mint.nn.Conv1d, mint.nn.Conv2d, mint.nn.Conv3d, mint.nn.ConvTranspose2d)


class Conv1d(ConvOptions, nn.Conv1d):
    _dims = 1


class Conv2d(ConvOptions, nn.Conv2d):
    _dims = 2


class Conv3d(ConvOptions, nn.Conv3d):
    _dims = 3


class ConvTranspose1d(TransposedOptions, nn.Conv1dTranspose):
    _dims = 1


class ConvTranspose2d(TransposedOptions, nn.Conv2dTranspose):
    _dims = 2


class ConvTranspose3d(TransposedOptions, nn.Conv3dTranspose):
    _dims = 3
