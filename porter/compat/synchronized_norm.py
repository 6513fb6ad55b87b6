"""BatchNorm over the batches of all processes."""

from __future__ import annotations

import mindspore as ms
from mindspore import nn, ops

from .containers import add_module
from .distributed import ProcessGroup, get_world_size, group_name, has_process_group
from .internals import own_cells
from .layer_names import MINT_BATCH_NORMS, layer_paths
from .normalization import BATCH_NORMS, BatchNormBase, batch_norm, blend_statistic, per_channel


def _mean_over_processes(values: ms.Tensor, group: ProcessGroup | None) -> tuple[ms.Tensor, ms.Tensor]:
    """By channel, with the number of values. AllReduce sums the gradients too."""
    sums = values.sum((0, *range(2, values.ndim)))
    count = ops.ones((1,), values.dtype) * (values.numel() // values.shape[1])
    totals = ops.AllReduce(group=group_name(group))(ops.cat([sums, count]))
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
        process_group: ProcessGroup | None = None,
        device: object = None,
        dtype: ms.Type = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, dtype=dtype, bias=bias)
        self.process_group = process_group

    def _normalize(
        self, input: ms.Tensor, mean: ms.Tensor | None, variance: ms.Tensor | None, from_batch: bool, momentum: float
    ) -> ms.Tensor:
        if not (self.training and has_process_group() and get_world_size(self.process_group) > 1):
            return super()._normalize(input, mean, variance, from_batch, momentum)
        joint_mean, count = _mean_over_processes(input, self.process_group)
        squares = (input - per_channel(joint_mean, input)).square()
        joint_variance, _ = _mean_over_processes(squares, self.process_group)
        if mean is not None:
            blend_statistic(mean, joint_mean, momentum)
            blend_statistic(variance, joint_variance * count / (count - 1), momentum)
        return batch_norm(input, joint_mean, joint_variance, self.gamma, self.beta, False, momentum, self.eps)


def _synchronized(norm: nn.Cell, process_group: ProcessGroup | None) -> SyncBatchNorm:
    holder = norm.bn2d if isinstance(norm, nn.BatchNorm3d) else norm
    replacement = SyncBatchNorm(
        holder.num_features,
        holder.eps,
        holder.momentum,
        affine=getattr(holder, "affine", True),
        track_running_stats=not holder.use_batch_statistics,
        process_group=process_group,
    )
    for name in ("gamma", "beta", "moving_mean", "moving_variance"):
        setattr(replacement, name, getattr(holder, name))
    replacement.num_batches_tracked = getattr(norm, "num_batches_tracked", 0)
    return replacement.set_train(norm.training)


def _synchronized_mint(norm: nn.Cell, process_group: ProcessGroup | None) -> SyncBatchNorm:
    settings = (norm.num_features, norm.eps, norm.momentum, norm.affine, norm.track_running_stats)
    replacement = SyncBatchNorm(*settings, process_group)
    for name, path in layer_paths(replacement).items():
        if getattr(norm, name) is not None:
            setattr(replacement, path, getattr(norm, name))
    replacement.num_batches_tracked = int(norm.num_batches_tracked) if norm.track_running_stats else 0
    return replacement.set_train(norm.training)


def convert_sync_batchnorm(module: nn.Cell, process_group: ProcessGroup | None = None) -> nn.Cell:
    if isinstance(module, MINT_BATCH_NORMS):
        return _synchronized_mint(module, process_group)
    if isinstance(module, BATCH_NORMS):
        return _synchronized(module, process_group)
    for name, child in list(own_cells(module).items()):
        converted = None if child is None else convert_sync_batchnorm(child, process_group)
        if converted is not child:
            add_module(module, name, converted)
    return module
