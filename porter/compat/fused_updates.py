"""Kernels that update a tensor in place, as an optimizer's and a batch norm's do. Given a view, they update a copy."""

from __future__ import annotations

import functools
from typing import Any

import mindspore as ms
from mindspore import ops

from .shared_memory import owns_its_memory


@functools.lru_cache(maxsize=64)
def kernel_number(number: float) -> ms.Tensor:
    """A fused kernel would make a tensor of each number for each parameter, which doubles its time on small ones."""
    return ms.Tensor(number, ms.float32)


@functools.cache
def momentum_kernel() -> Any:
    """One kernel in place of four. Its Nesterov variant is not PyTorch's on CPU."""
    return ops.ApplyMomentum()


def kernels_reach(tensor: ms.Tensor) -> bool:
    """Nothing but a step of size 0 tells that a float32 tensor is a reshaped view."""
    address = tensor.untyped_storage().data_ptr()
    if getattr(tensor, "kernels_reach_at", (None, False))[0] != address:
        zero = kernel_number(0.0)
        result = momentum_kernel()(tensor, ops.zeros_like(tensor), zero, ops.zeros_like(tensor), zero)
        tensor.kernels_reach_at = address, result.untyped_storage().data_ptr() == address
    return bool(tensor.kernels_reach_at[1])


def as_statistic(value: Any) -> Any:
    """The tensor itself if a batch norm can update it, and otherwise a copy."""
    if not isinstance(value, ms.Tensor) or isinstance(value, ms.Parameter) or value.dtype != ms.float32:
        return value
    return value if owns_its_memory(value) and kernels_reach(ops.stop_gradient(value)) else value.copy()
