"""Moving averages of a model's weights, as in torch.optim.swa_utils."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, Callable

import mindspore as ms
from mindspore import nn, ops

from .cell_contents import buffers, modules, parameters
from .cell_state import deepcopy
from .grad_mode import no_grad
from .in_place import assign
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
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: nn.Cell) -> None:
        averages, currents = ([*parameters(m), *(buffers(m) if self.use_buffers else ())] for m in (self.module, model))
        copied = [] if self.use_buffers else list(zip(buffers(self.module), buffers(model)))
        if int(self.n_averaged):
            (self.multi_avg_fn or _for_lists(self.avg_fn or get_swa_avg_fn()))(averages, currents, self.n_averaged)
        else:
            copied += zip(averages, currents)
        for average, current in copied:
            assign(average, current)
        assign(self.n_averaged, self.n_averaged + 1)


@no_grad()
def update_bn(loader: Iterable[Any], model: nn.Cell, device: Any = None) -> None:
    """Set each BatchNorm's statistics to their mean over the batches. A Cell's momentum is fixed once it is built,
    so each batch's statistics are taken from its input."""
    kinds = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
    seen: dict[Any, list[Any]] = {layer: [] for layer in modules(model) if isinstance(layer, kinds)}
    if not seen:
        return

    def observe(layer: nn.Cell, inputs: Any) -> None:
        values = inputs[0].swapaxes(0, 1).reshape(inputs[0].shape[1], -1)
        seen[layer].append((values.mean(1), ops.var(values, 1, 1)))

    hooks, was_training = [layer.register_forward_pre_hook(observe) for layer in seen], model.training
    model.set_train(True)
    try:
        for batch in loader:
            model(batch[0] if isinstance(batch, (list, tuple)) else batch)
    finally:
        model.set_train(was_training)
        for hook in hooks:
            hook.remove()
    for layer, batches in seen.items():
        holder = layer.bn2d if isinstance(layer, nn.BatchNorm3d) else layer
        means, variances = zip(*batches or [(0.0, 1.0)])
        assign(holder.moving_mean, sum(means) / len(means))
        assign(holder.moving_variance, sum(variances) / len(variances))


class SWALR(LRScheduler):
    def __init__(
        self, optimizer: Any, swa_lr: Any, anneal_epochs: int = 10, anneal_strategy: str = "cos", last_epoch: int = -1
    ) -> None:
        if anneal_strategy not in ("cos", "linear") or anneal_epochs < 0:
            raise ValueError("anneal_strategy must be 'cos' or 'linear', and anneal_epochs at least 0")
        for group, rate in zip(optimizer.param_groups, per_group(optimizer, swa_lr)):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _distance_left(self, step: int) -> float:
        done = max(0, min(1, step / self.anneal_epochs)) if self.anneal_epochs else 1
        return (1 + math.cos(math.pi * done)) / 2 if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[float]:
        before = self._distance_left(self._step_count - 2)
        ratio = self._distance_left(self._step_count - 1) / before if before else 0
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * ratio for group in self.optimizer.param_groups]
