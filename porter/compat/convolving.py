"""Convolutions as functions, with all of PyTorch's options."""

from __future__ import annotations

from typing import Callable, Union

import mindspore as ms
from mindspore import mint, ops

from .compiled_layers import is_empty, runs_on_ascend
from .padding import pad
from .sizes import Sizes, int_tuple, with_batch, zeros_made_from

# Amounts, or "same" or "valid".
Padding = Union[Sizes, str]

# One number for each spatial axis.
_PerAxis = tuple[int, ...]


def padding_edges(padding: Padding, kernel: _PerAxis, dilation: _PerAxis) -> list[tuple[int, int]]:
    """What to add before and after each spatial axis."""
    if not isinstance(padding, str):
        return [(amount, amount) for amount in int_tuple(padding, len(kernel))]
    if padding == "valid":
        return [(0, 0) for _ in kernel]
    if padding != "same":
        raise ValueError(f"Invalid padding string '{padding}', should be 'same' or 'valid'")
    totals = [step * (size - 1) for size, step in zip(kernel, dilation)]
    return [(total // 2, total - total // 2) for total in totals]


def flat_edges(edges: list[tuple[int, int]]) -> tuple[int, ...]:
    amounts: tuple[int, ...] = ()
    for before_and_after in edges:
        amounts = amounts + before_and_after
    return amounts


def _as_image(tensor: ms.Tensor) -> ms.Tensor:
    """A 1-D convolution runs as a 2-D one of height 1. A Conv1d layer's weight has that axis already."""
    return tensor if tensor.ndim == 4 else tensor.unsqueeze(2)


def _finished(output: ms.Tensor, bias: ms.Tensor | None, input: ms.Tensor) -> ms.Tensor:
    """With the bias, in the dtype that autocast chose, and without a batch axis that the input did not have."""
    if bias is not None and 0 not in output.shape:
        output = output + bias.to(output.dtype).reshape((-1,) + (1,) * (output.ndim - 2))
    return output if output.ndim == input.ndim else output.squeeze(0)


def _by_group(convolve: Callable[..., ms.Tensor], input: ms.Tensor, weight: ms.Tensor, groups: int) -> ms.Tensor:
    """MindSpore's 3-D kernels have no groups on CPU."""
    if groups == 1:
        return convolve(input, weight)
    parts = zip(ops.chunk(input, groups, 1), ops.chunk(weight, groups, 0))
    return ops.cat([convolve(part, weights) for part, weights in parts], 1)


def _empty_shape(batch: ms.Tensor, channels: int, sizes: _PerAxis) -> tuple[int, ...]:
    """As in PyTorch, an input without channels gives an output without channels."""
    return (batch.shape[0], channels if batch.shape[1] else 0, *sizes)


def _convolved_sizes(
    sizes: _PerAxis, kernel: _PerAxis, stride: _PerAxis, dilation: _PerAxis, edges: list[tuple[int, int]]
) -> _PerAxis:
    axes = zip(sizes, kernel, stride, dilation, edges)
    return tuple([(size + sum(ends) - gap * (taps - 1) - 1) // step + 1 for size, taps, step, gap, ends in axes])


def _volumes_on_ascend(
    batch: ms.Tensor, weight: ms.Tensor, stride: _PerAxis, dilation: _PerAxis, edges: list[tuple[int, int]], groups: int
) -> ms.Tensor:
    """There the operator of `ops` takes only float16."""
    padding = tuple([before for before, _ in edges])
    if padding != tuple([after for _, after in edges]) or min(padding) < 0:
        batch, padding = pad(batch, flat_edges(edges[::-1])), (0, 0, 0)
    return mint.nn.functional.conv3d(batch, weight, None, stride, padding, dilation, groups)


def convolve(
    dims: int,
    input: ms.Tensor,
    weight: ms.Tensor,
    bias: ms.Tensor | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> ms.Tensor:
    batch = with_batch(input, dims)
    channels = weight.shape[0]
    kernel = weight.shape[-dims:]
    stride = int_tuple(stride, dims)
    dilation = int_tuple(dilation, dims)
    groups = int(groups)
    edges = padding_edges(padding, kernel, dilation)
    amounts = flat_edges(edges)
    if is_empty(batch) and 0 in batch.shape[:2]:
        sizes = _convolved_sizes(batch.shape[2:], kernel, stride, dilation, edges)
        output = zeros_made_from(_empty_shape(batch, channels, sizes), batch, weight, bias)
    elif dims == 1:
        operator = ops.Conv2D(channels, (1, *kernel), 1, "pad", (0, 0, *amounts), (1, *stride), (1, *dilation), groups)
        output = operator(_as_image(batch), _as_image(weight)).squeeze(2)
    elif dims == 2:
        output = ops.Conv2D(channels, kernel, 1, "pad", amounts, stride, dilation, groups)(batch, weight)
    elif runs_on_ascend():
        output = _volumes_on_ascend(batch, weight, stride, dilation, edges, groups)
    else:
        operator = ops.Conv3D(channels // groups, kernel, 1, "pad", amounts, stride, dilation)
        output = _by_group(operator, batch, weight, groups)
    return _finished(output, bias, input)


def spread_sizes(sizes: _PerAxis, kernel: _PerAxis, stride: _PerAxis, dilation: _PerAxis) -> _PerAxis:
    """What a transposed convolution without padding gives."""
    axes = zip(sizes, kernel, stride, dilation)
    return tuple([(size - 1) * step + gap * (taps - 1) + 1 for size, taps, step, gap in axes])


def _with_edges(sizes: _PerAxis, edges: list[tuple[int, int]]) -> _PerAxis:
    return tuple([size + before + after for size, (before, after) in zip(sizes, edges)])


def _transposed_2d(
    batch: ms.Tensor, weight: ms.Tensor, stride: _PerAxis, dilation: _PerAxis, edges: list[tuple[int, int]], groups: int
) -> ms.Tensor:
    kernel = weight.shape[2:]
    sizes = spread_sizes(batch.shape[2:], kernel, stride, dilation)
    leading = (batch.shape[0], weight.shape[1] * groups)
    (top, bottom), (left, right) = edges
    operator_can_crop = bottom - top < stride[0] and right - left < stride[1]
    crop = (-top, -top, -left, -left) if operator_can_crop else (0, 0, 0, 0)
    operator = ops.Conv2DTranspose(weight.shape[0], kernel, "pad", crop, stride=stride, dilation=dilation, group=groups)
    if operator_can_crop:
        return operator(batch, weight, leading + _with_edges(sizes, edges))
    return pad(operator(batch, weight, leading + sizes), (left, right, top, bottom))


def _spaced(tensor: ms.Tensor, axis: int, gaps: int) -> ms.Tensor:
    """With that many zeros between neighbours along the axis."""
    if not gaps:
        return tensor
    later_axes = (0, 0) * (tensor.ndim - 1 - axis)
    spaced = pad(tensor.unsqueeze(axis + 1), (*later_axes, 0, gaps)).flatten(start_dim=axis, end_dim=axis + 1)
    return spaced.narrow(axis, 0, spaced.shape[axis] - gaps)


def _transposed_on_ascend(
    batch: ms.Tensor, weight: ms.Tensor, stride: _PerAxis, dilation: _PerAxis, edges: list[tuple[int, int]], groups: int
) -> ms.Tensor:
    """There the operator refuses float32. This is a plain convolution of the spread input, with a mirrored kernel."""
    for axis in range(3):
        batch = _spaced(batch, axis + 2, stride[axis] - 1)
    kernel = weight.shape[2:]
    by_group = weight.reshape((groups, -1, weight.shape[1], *kernel)).swapaxes(1, 2)
    mirrored = ops.flip(by_group.reshape((groups * weight.shape[1], -1, *kernel)), (2, 3, 4))
    reaches = [gap * (taps - 1) for taps, gap in zip(kernel, dilation)]
    margins = [(reach + before, reach + after) for reach, (before, after) in zip(reaches, edges)]
    return _volumes_on_ascend(batch, mirrored, (1, 1, 1), dilation, margins, groups)


def _transposed_3d(
    batch: ms.Tensor, weight: ms.Tensor, stride: _PerAxis, dilation: _PerAxis, edges: list[tuple[int, int]], groups: int
) -> ms.Tensor:
    if batch.dtype != ms.float16 and runs_on_ascend():
        return _transposed_on_ascend(batch, weight, stride, dilation, edges, groups)
    weight = _spaced(weight, 2, dilation[0] - 1)  # the operator has no dilation in depth
    operator = ops.Conv3DTranspose(
        weight.shape[0] // groups,
        weight.shape[1],
        weight.shape[2:],
        pad_mode="pad",
        stride=stride,
        dilation=(1, *dilation[1:]),
    )
    return pad(_by_group(operator, batch, weight, groups), flat_edges(edges[::-1]))


def convolve_transposed(
    dims: int,
    input: ms.Tensor,
    weight: ms.Tensor,
    bias: ms.Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> ms.Tensor:
    batch = with_batch(input, dims)
    stride = int_tuple(stride, dims)
    dilation = int_tuple(dilation, dims)
    groups = int(groups)
    # Here padding takes away at both ends of an axis, and output_padding gives back at the far one.
    amounts = zip(int_tuple(padding, dims), int_tuple(output_padding, dims))
    edges = [(-cut, extra - cut) for cut, extra in amounts]
    if is_empty(batch) and 0 in batch.shape[:2]:
        sizes = _with_edges(spread_sizes(batch.shape[2:], weight.shape[-dims:], stride, dilation), edges)
        output = zeros_made_from(_empty_shape(batch, weight.shape[1] * groups, sizes), batch, weight, bias)
    elif dims == 1:
        images, kernels = _as_image(batch), _as_image(weight)
        output = _transposed_2d(images, kernels, (1, *stride), (1, *dilation), [(0, 0), *edges], groups).squeeze(2)
    elif dims == 2:
        output = _transposed_2d(batch, weight, stride, dilation, edges, groups)
    else:
        output = _transposed_3d(batch, weight, stride, dilation, edges, groups)
    return _finished(output, bias, input)


def conv1d(
    input: ms.Tensor,
    weight: ms.Tensor,
    bias: ms.Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> ms.Tensor:
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: ms.Tensor,
    weight: ms.Tensor,
    bias: ms.Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> ms.Tensor:
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: ms.Tensor,
    weight: ms.Tensor,
    bias: ms.Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> ms.Tensor:
    return convolve(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: ms.Tensor,
    weight: ms.Tensor,
    bias: ms.Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> ms.Tensor:
    return convolve_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: ms.Tensor,
    weight: ms.Tensor,
    bias: ms.Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> ms.Tensor:
    return convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    input: ms.Tensor,
    weight: ms.Tensor,
    bias: ms.Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> ms.Tensor:
    return convolve_transposed(3, input, weight, bias, stride, padding, output_padding, groups, dilation)
