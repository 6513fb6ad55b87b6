"""apex's fused layers, its wrappers for several devices, and its `amp` at full precision."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import mindspore as ms
from mindspore import nn
from ms_compat import DistributedDataParallel, LayerNorm, RMSNorm, get_rank, get_world_size, new_group


class FusedLayerNorm(LayerNorm):
    def __init__(
        self, normalized_shape: Any, eps: float = 1e-5, elementwise_affine: bool = True, memory_efficient: bool = False
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine)


class FusedRMSNorm(RMSNorm):
    def __init__(
        self, normalized_shape: Any, eps: float = 1e-5, elementwise_affine: bool = True, memory_efficient: bool = False
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine)


class ApexDataParallel(DistributedDataParallel):
    """Unlike PyTorch's, it leaves each process its own buffers, and allows for unused parameters."""

    def __init__(self, module: nn.Cell, *tuning: Any, gradient_average: bool = True, **options: Any) -> None:
        if not gradient_average:
            raise NotImplementedError("apex's DistributedDataParallel is ported for gradient_average=True only")
        super().__init__(module, broadcast_buffers=False, find_unused_parameters=True)


def create_syncbn_process_group(group_size: int) -> Any:
    if group_size == 0:
        return None
    first = get_rank() // group_size * group_size
    if first + group_size > get_world_size():
        raise ValueError(f"{get_world_size()} processes do not divide into groups of {group_size}")
    return new_group(range(first, first + group_size))


def amp_initialize(models: Any, optimizers: Any = None, *args: Any, **options: Any) -> Any:
    return models if optimizers is None else (models, optimizers)


@contextlib.contextmanager
def amp_scale_loss(loss: ms.Tensor, optimizers: Any, *args: Any, **options: Any) -> Iterator[ms.Tensor]:
    """At full precision, a loss needs no scale."""
    yield loss


def amp_master_params(optimizer: Any) -> Iterator[ms.Parameter]:
    for group in optimizer.param_groups:
        yield from group["params"]
