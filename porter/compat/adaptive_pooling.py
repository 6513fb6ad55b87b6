"""Pooling to a given size, whatever the size of the input."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .sizes import with_batch


def _output_size(input: ms.Tensor, output_size: Any, dims: int) -> tuple[int, ...]:
    sizes = output_size if isinstance(output_size, (tuple, list)) else (output_size,) * dims
    if len(sizes) != dims:
        raise ValueError(f"Expected {dims} output sizes, got {output_size}")
    return tuple(old if new is None else int(new) for new, old in zip(sizes, input.shape[-dims:]))


def adaptive_avg_pool1d(input: ms.Tensor, output_size: Any) -> ms.Tensor:
    return ops.adaptive_avg_pool2d(input.unsqueeze(-2), (1, *_output_size(input, output_size, 1))).squeeze(-2)


def adaptive_avg_pool2d(input: ms.Tensor, output_size: Any) -> ms.Tensor:
    return ops.adaptive_avg_pool2d(input, _output_size(input, output_size, 2))


def adaptive_avg_pool3d(input: ms.Tensor, output_size: Any) -> ms.Tensor:
    return ops.adaptive_avg_pool3d(input, _output_size(input, output_size, 3))


def _adaptive_max_pool(dims: int, input: ms.Tensor, output_size: Any, return_indices: bool) -> Any:
    size, batch = _output_size(input, output_size, dims), with_batch(input, dims)
    if dims == 3:
        results = ops.adaptive_max_pool3d(batch, size, True)
    else:
        results = ops.adaptive_max_pool2d(batch.unsqueeze(2) if dims == 1 else batch, (1, *size)[-2:], True)
    values, indices = (result.reshape(input.shape[:-dims] + size) for result in results)
    return (values, indices.long()) if return_indices else values


def adaptive_max_pool1d(input: ms.Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return _adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(input: ms.Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return _adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_max_pool3d(input: ms.Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return _adaptive_max_pool(3, input, output_size, return_indices)


class _AdaptiveOptions:
    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        nn.Cell.__init__(self)
        self.output_size, self.return_indices = output_size, return_indices


class AdaptiveAvgPool1d(_AdaptiveOptions, nn.AdaptiveAvgPool1d):
    def construct(self, input: ms.Tensor) -> Any:
        return adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptiveOptions, nn.AdaptiveAvgPool2d):
    def construct(self, input: ms.Tensor) -> Any:
        return adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptiveOptions, nn.AdaptiveAvgPool3d):
    def construct(self, input: ms.Tensor) -> Any:
        return adaptive_avg_pool3d(input, self.output_size)


class AdaptiveMaxPool1d(_AdaptiveOptions, nn.AdaptiveMaxPool1d):
    def construct(self, input: ms.Tensor) -> Any:
        return adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveOptions, nn.AdaptiveMaxPool2d):
    def construct(self, input: ms.Tensor) -> Any:
        return adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptiveOptions, nn.AdaptiveMaxPool3d):
    def construct(self, input: ms.Tensor) -> Any:
        return adaptive_max_pool3d(input, self.output_size, self.return_indices)
