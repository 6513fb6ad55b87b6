"""Moving averages of a model's weights, as in torch.optim.swa_utils."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, Callable

import mindspore as ms
from mindspore import nn, ops

from .cell_contents import buffers, modules, parameters
from .copies import deepcopy
from .grad_mode import no_grad
from .in_place import assign
from .layer_names import MINT_BATCH_NORMS, layer_parameter
from .schedulers import LRScheduler, per_group


def get_swa_avg_fn() -> Callable[..., ms.Tensor]:
    return lambda average, current, count: average + (current - average) / (int(count) + 1)


def get_ema_avg_fn(decay: float = 0.999) -> Callable[..., ms.Tensor]:
    if not 0 <= decay <= 1:
        raise ValueError(f"Invalid decay value {decay}; it must be between 0 and 1")
    return lambda average, current, count: average * float(decay) + current * (1 - float(decay))


def _for_lists(average_one: Callable[..., ms.Tensor]) -> Callable[..., None]:
    @no_grad()
    def update(averages: Sequence[ms.Tensor], currents: Sequence[ms.Tensor], count: Any) -> None:
        for average, current in zip(averages, currents):
            assign(average, average_one(average, current, count))

    return update


def get_swa_multi_avg_fn() -> Callable[..., None]:
    return _for_lists(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> Callable[..., None]:
    return _for_lists(get_ema_avg_fn(decay))


def _copy_each(targets: Iterable[ms.Tensor], sources: Iterable[ms.Tensor]) -> None:
    for target, source in zip(targets, sources):
        assign(target, source)


class AveragedModel(nn.Cell):
    def __init__(
        self,
        model: nn.Cell,
        device: Any = None,
        avg_fn: Callable[..., ms.Tensor] | None = None,
        multi_avg_fn: Callable[..., None] | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        self.training = True
        self.module = deepcopy(model)
        self.register_buffer("n_averaged", ms.tensor(0))
        self.avg_fn = avg_fn
        self.multi_avg_fn = multi_avg_fn
        self.use_buffers = use_buffers

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: nn.Cell) -> None:
        averages = list(parameters(self.module))
        currents = list(parameters(model))
        if self.use_buffers:
            averages += buffers(self.module)
            currents += buffers(model)
        else:
            _copy_each(buffers(self.module), buffers(model))
        if int(self.n_averaged):
            update = self.multi_avg_fn or _for_lists(self.avg_fn or get_swa_avg_fn())
            update(averages, currents, self.n_averaged)
        else:
            _copy_each(averages, currents)
        assign(self.n_averaged, self.n_averaged + 1)


@no_grad()
def update_bn(loader: Iterable[Any], model: nn.Cell, device: Any = None) -> None:
    """Set each BatchNorm's statistics to their mean over the batches. A Cell's momentum is fixed once it is built,
    so each batch's statistics are taken from its input."""
    kinds = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, *MINT_BATCH_NORMS)
    seen: dict[Any, list[Any]] = {layer: [] for layer in modules(model) if isinstance(layer, kinds)}
    if not seen:
        return

    def observe(layer: nn.Cell, inputs: Any) -> None:
        by_channel = inputs[0].swapaxes(0, 1).reshape(inputs[0].shape[1], -1)
        unbiased_variance = ops.var(by_channel, 1, 1)
        seen[layer].append((by_channel.mean(1), unbiased_variance))

    hooks = [layer.register_forward_pre_hook(observe) for layer in seen]
    was_training = model.training
    model.set_train(True)
    try:
        for batch in loader:
            model(batch[0] if isinstance(batch, (list, tuple)) else batch)
    finally:
        model.set_train(was_training)
        for hook in hooks:
            hook.remove()
    for layer, batches in seen.items():
        if layer_parameter(layer, "running_mean") is None:
            continue
        means, variances = zip(*batches or [(0.0, 1.0)])  # with no batch, those of a new layer
        assign(layer_parameter(layer, "running_mean"), sum(means) / len(means))
        assign(layer_parameter(layer, "running_var"), sum(variances) / len(variances))


class SWALR(LRScheduler):
    def __init__(
        self, optimizer: Any, swa_lr: Any, anneal_epochs: int = 10, anneal_strategy: str = "cos", last_epoch: int = -1
    ) -> None:
        if anneal_strategy not in ("cos", "linear") or anneal_epochs < 0:
            raise ValueError("anneal_strategy must be 'cos' or 'linear', and anneal_epochs at least 0")
        for group, rate in zip(optimizer.param_groups, per_group(optimizer, swa_lr)):
            group["swa_lr"] = rate
        self._anneal_strategy = anneal_strategy
        self.anneal_epochs = anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _distance_left(self, step: int) -> float:
        done = max(0, min(1, step / self.anneal_epochs)) if self.anneal_epochs else 1
        return (1 + math.cos(math.pi * done)) / 2 if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[float]:
        before = self._distance_left(self._step_count - 2)
        ratio = self._distance_left(self._step_count - 1) / before if before else 0
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * ratio for group in self.optimizer.param_groups]
