"""einops stays the stock package; this gives it a back end for MindSpore, and its layers as Cells."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import mindspore as ms
from mindspore import nn, ops
from ms_compat import cat, einsum, stack

_REDUCTIONS = {"min": ops.amin, "max": ops.amax, "sum": ops.sum, "mean": ops.mean, "any": ops.any, "all": ops.all}


@functools.cache
def add_einops_backend() -> type:
    """einops finds its back ends among the subclasses of its base class; the cache keeps this one alive."""
    from einops._backends import AbstractBackend

    class MindSporeBackend(AbstractBackend):
        framework_name = "mindspore"

        def is_appropriate_type(self, tensor: object) -> bool:
            return isinstance(tensor, ms.Tensor)

        def is_float_type(self, x: ms.Tensor) -> bool:
            return x.is_floating_point()

        def to_numpy(self, x: ms.Tensor) -> Any:
            return x.asnumpy()

        def transpose(self, x: ms.Tensor, axes: Sequence[int]) -> ms.Tensor:
            return ops.permute(x, tuple(axes))

        def reshape(self, x: ms.Tensor, shape: Sequence[int]) -> ms.Tensor:
            return ops.reshape(x, tuple(int(size) for size in shape))

        def reduce(self, x: ms.Tensor, operation: str, axes: Sequence[int]) -> ms.Tensor:
            if operation != "prod":
                return _REDUCTIONS[operation](x, tuple(axes))
            for axis in sorted(axes, reverse=True):
                x = x.prod(axis)
            return x

        def add_axis(self, x: ms.Tensor, new_position: int) -> ms.Tensor:
            return x.unsqueeze(new_position)

        def tile(self, x: ms.Tensor, repeats: Sequence[int]) -> ms.Tensor:
            return ops.tile(x, tuple(int(count) for count in repeats))

        def stack_on_zeroth_dimension(self, tensors: Sequence[ms.Tensor]) -> ms.Tensor:
            return stack(list(tensors))

        def concat(self, tensors: Sequence[ms.Tensor], axis: int) -> ms.Tensor:
            return cat(list(tensors), axis)

        def einsum(self, pattern: str, *tensors: ms.Tensor) -> ms.Tensor:
            return einsum(pattern, *tensors)

    return MindSporeBackend


class Rearrange(nn.Cell):
    def __init__(self, pattern: str, **axes_lengths: int) -> None:
        super().__init__()
        self.pattern = pattern
        self.axes_lengths = axes_lengths

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        import einops

        add_einops_backend()
        return einops.rearrange(input, self.pattern, **self.axes_lengths)


class Reduce(nn.Cell):
    def __init__(self, pattern: str, reduction: str, **axes_lengths: int) -> None:
        super().__init__()
        self.pattern = pattern
        self.reduction = reduction
        self.axes_lengths = axes_lengths

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        import einops

        add_einops_backend()
        return einops.reduce(input, self.pattern, self.reduction, **self.axes_lengths)
