"""A gather over processes that gradients flow through."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import ops

from .distributed import all_gather, get_rank, get_world_size, reduced_over_processes
from .internals import AutogradFunction


class _Gather(AutogradFunction):
    @staticmethod
    def forward(ctx: Any, tensor: ms.Tensor, group: Any) -> ms.Tensor:
        ctx.group = group
        shares = [ops.zeros(tensor.shape, tensor.dtype) for _ in range(get_world_size(group))]
        all_gather(shares, ops.stop_gradient(tensor), group)
        return ops.stack(shares)

    @staticmethod
    def backward(ctx: Any, gradient: ms.Tensor) -> tuple[ms.Tensor, None]:
        """Every process's loss may use this one's share."""
        return reduced_over_processes(gradient, group=ctx.group)[get_rank(ctx.group)], None


def all_gather_with_gradient(tensor: ms.Tensor, group: Any = None) -> tuple[ms.Tensor, ...]:
    gathered = _Gather.apply(tensor, group)
    return tuple(gathered[rank] for rank in range(len(gathered)))
