"""Pooling to a given size, whatever the size of the input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Optional, Union

import mindspore as ms
from mindspore import nn, ops

from .pooling import Pooled
from .sizes import with_batch, zeros_made_from

# None keeps the input's size on that axis.
_OutputSize = Union[int, Sequence[Optional[int]], None]


def _output_size(input: ms.Tensor, output_size: _OutputSize, dims: int) -> tuple[int, ...]:
    sizes: Sequence[Any] = output_size if isinstance(output_size, (tuple, list)) else (output_size,) * dims
    if len(sizes) != dims:
        raise ValueError(f"Expected {dims} output sizes, got {output_size}")
    return tuple([old if new is None else int(new) for new, old in zip(sizes, input.shape[-dims:])])


def _adaptive_avg_pool(dims: int, input: ms.Tensor, output_size: _OutputSize) -> ms.Tensor:
    size = _output_size(input, output_size, dims)
    shape = input.shape[:-dims] + size
    if 0 in shape:
        return zeros_made_from(shape, input)
    if dims == 1:
        return ops.adaptive_avg_pool2d(input.unsqueeze(-2), (1, size[0])).squeeze(-2)
    if dims == 2:
        return ops.adaptive_avg_pool2d(input, size)
    return ops.adaptive_avg_pool3d(input, size)


def _adaptive_max_pool(dims: int, input: ms.Tensor, output_size: _OutputSize, return_indices: bool) -> Pooled:
    size = _output_size(input, output_size, dims)
    shape = input.shape[:-dims] + size
    batch = with_batch(input, dims)
    if 0 in shape:
        values, indices = zeros_made_from(shape, input), ops.zeros(shape, ms.int64)
    elif dims == 1:
        values, indices = ops.adaptive_max_pool2d(batch.unsqueeze(2), (1, size[0]), True)
    elif dims == 2:
        values, indices = ops.adaptive_max_pool2d(batch, size, True)
    else:
        values, indices = ops.adaptive_max_pool3d(batch, size, True)
    if return_indices:
        return values.reshape(shape), indices.reshape(shape).long()
    return values.reshape(shape)


def adaptive_avg_pool1d(input: ms.Tensor, output_size: _OutputSize) -> ms.Tensor:
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: ms.Tensor, output_size: _OutputSize) -> ms.Tensor:
    return _adaptive_avg_pool(2, input, output_size)


def adaptive_avg_pool3d(input: ms.Tensor, output_size: _OutputSize) -> ms.Tensor:
    return _adaptive_avg_pool(3, input, output_size)


def adaptive_max_pool1d(input: ms.Tensor, output_size: _OutputSize, return_indices: bool = False) -> Pooled:
    return _adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(input: ms.Tensor, output_size: _OutputSize, return_indices: bool = False) -> Pooled:
    return _adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_max_pool3d(input: ms.Tensor, output_size: _OutputSize, return_indices: bool = False) -> Pooled:
    return _adaptive_max_pool(3, input, output_size, return_indices)


class _AdaptiveOptions(nn.Cell):
    def __init__(self, output_size: _OutputSize, return_indices: bool = False) -> None:
        nn.Cell.__init__(self)
        self.output_size = output_size
        self.return_indices = return_indices


class AdaptiveAvgPool1d(_AdaptiveOptions, nn.AdaptiveAvgPool1d):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptiveOptions, nn.AdaptiveAvgPool2d):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptiveOptions, nn.AdaptiveAvgPool3d):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return adaptive_avg_pool3d(input, self.output_size)


class AdaptiveMaxPool1d(_AdaptiveOptions, nn.AdaptiveMaxPool1d):
    def construct(self, input: ms.Tensor) -> Pooled:
        return adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveOptions, nn.AdaptiveMaxPool2d):
    def construct(self, input: ms.Tensor) -> Pooled:
        return adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptiveOptions, nn.AdaptiveMaxPool3d):
    def construct(self, input: ms.Tensor) -> Pooled:
        return adaptive_max_pool3d(input, self.output_size, self.return_indices)
