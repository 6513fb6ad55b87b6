"""BatchNorm over the batches of all processes."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .distributed import get_world_size, has_process_group
from .normalization import BatchNormBase, batch_norm, blend_statistic


def _mean_over_processes(values: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
    """By channel, with the number of values. AllReduce sums the gradients too."""
    count = ops.ones((1,), values.dtype) * (values.numel() // values.shape[1])
    totals = ops.AllReduce()(ops.cat([values.sum((0, *range(2, values.ndim))), count]))
    return totals[:-1] / totals[-1], ops.stop_gradient(totals[-1])


class SyncBatchNorm(BatchNormBase):
    """The stock layer runs on Ascend only, and only in a job of several processes."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if process_group is not None:
            raise NotImplementedError("SyncBatchNorm is ported for the group of all processes only")
        super().__init__(num_features, eps, momentum, affine, track_running_stats, dtype=dtype, bias=bias)
        self.process_group = None

    def _normalize(self, input: ms.Tensor, statistics: tuple[Any, Any], from_batch: bool, momentum: float) -> ms.Tensor:
        if not (self.training and has_process_group() and get_world_size() > 1):
            return super()._normalize(input, statistics, from_batch, momentum)
        mean, count = _mean_over_processes(input)
        variance, _ = _mean_over_processes((input - mean.reshape((-1,) + (1,) * (input.ndim - 2))).square())
        if statistics[0] is not None:
            blend_statistic(statistics[0], mean, momentum)
            blend_statistic(statistics[1], variance * count / (count - 1), momentum)
        return batch_norm(input, mean, variance, self.gamma, self.beta, False, momentum, self.eps)


def convert_sync_batchnorm(module: nn.Cell, process_group: Any = None) -> nn.Cell:
    if isinstance(module, (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, BatchNormBase)):
        old: Any = getattr(module, "bn2d", module)
        options = (getattr(old, "affine", True), not old.use_batch_statistics, process_group)
        new = SyncBatchNorm(old.num_features, old.eps, old.momentum, *options).set_train(module.training)
        for name in ("gamma", "beta", "moving_mean", "moving_variance"):
            setattr(new, name, getattr(old, name))
        return new
    for name, child in list(module._cells.items()):
        if child is not None:
            module._cells[name] = convert_sync_batchnorm(child, process_group)
    if isinstance(module, nn.SequentialCell):  # it runs a list of its own
        module.cell_list = list(module._cells.values())
    return module
