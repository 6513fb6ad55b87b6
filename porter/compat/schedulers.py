"""Learning-rate schedules. Their attributes have PyTorch's names, since those are the keys of a saved state."""

from __future__ import annotations

import math
import types
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any


def per_group(optimizer: Any, value: Any) -> list[Any]:
    if not isinstance(value, (list, tuple)):
        return [value] * len(optimizer.param_groups)
    if len(value) != len(optimizer.param_groups):
        raise ValueError(f"Expected {len(optimizer.param_groups)} values, one for each group, but got {len(value)}")
    return list(value)


def function_state(function: Any) -> dict[str, Any] | None:
    """A callable object's attributes are saved; a function is not."""
    if function is None or isinstance(function, types.FunctionType):
        return None
    return dict(vars(function))


class LRScheduler:
    """A schedule defines `get_lr`. It may define `_get_closed_form_lr`, which `step(epoch)` then uses."""

    _get_lr_called_within_step = False
    _is_initial = False

    def __init__(self, optimizer: Any, last_epoch: int = -1, verbose: Any = None) -> None:
        self.optimizer = optimizer
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError("param 'initial_lr' is not in param_groups; load the optimizer's state before resuming")
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _rates(self, factor: float = 1) -> list[float]:
        return [group["lr"] * factor for group in self.optimizer.param_groups]

    def _base_rates(self, factor: float) -> list[float]:
        return [base * factor for base in self.base_lrs]

    def _set_rates(self, rates: Iterable[Any]) -> None:
        self._last_lr = [float(rate) for rate in rates]
        if len(self._last_lr) != len(self.optimizer.param_groups):
            raise ValueError(f"Got {len(self._last_lr)} rates for {len(self.optimizer.param_groups)} parameter groups")
        for group, rate in zip(self.optimizer.param_groups, self._last_lr):
            group["lr"] = rate

    def _update_lr(self, epoch: Any = None) -> None:
        self._get_lr_called_within_step = True
        if epoch is None:
            self.last_epoch += 1
            self._set_rates(self.get_lr())
        else:
            self.last_epoch = epoch
            self._set_rates(getattr(self, "_get_closed_form_lr", self.get_lr)())
        self._get_lr_called_within_step = False

    def step(self, epoch: Any = None) -> None:
        self._step_count += 1
        self._update_lr(epoch)

    def get_lr(self) -> list[float]:
        raise NotImplementedError

    def get_last_lr(self) -> list[float]:
        return self._last_lr

    def state_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


class _FunctionSchedule(LRScheduler):
    def __init__(self, optimizer: Any, lr_lambda: Any, last_epoch: int = -1, verbose: Any = None) -> None:
        self.lr_lambdas = per_group(optimizer, lr_lambda)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "lr_lambdas": list(map(function_state, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            if state:
                vars(function).update(state)


class LambdaLR(_FunctionSchedule):
    def get_lr(self) -> list[float]:
        return [base * float(factor(self.last_epoch)) for base, factor in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(_FunctionSchedule):
    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        return [rate * float(factor(self.last_epoch)) for rate, factor in zip(self._rates(), self.lr_lambdas)]


class StepLR(LRScheduler):
    def __init__(
        self, optimizer: Any, step_size: int, gamma: float = 0.1, last_epoch: int = -1, verbose: Any = None
    ) -> None:
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        is_due = self.last_epoch != 0 and self.last_epoch % self.step_size == 0
        return self._rates(self.gamma if is_due else 1)

    def _get_closed_form_lr(self) -> list[float]:
        return self._base_rates(self.gamma ** (self.last_epoch // self.step_size))


class MultiStepLR(LRScheduler):
    def __init__(
        self, optimizer: Any, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1, verbose: Any = None
    ) -> None:
        self.milestones = Counter(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(self.gamma ** self.milestones.get(self.last_epoch, 0))

    def _get_closed_form_lr(self) -> list[float]:
        passed = sum(count for epoch, count in self.milestones.items() if epoch <= self.last_epoch)
        return self._base_rates(self.gamma**passed)


class ConstantLR(LRScheduler):
    def __init__(
        self, optimizer: Any, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1, verbose: Any = None
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError("factor must be between 0 and 1")
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0:
            return self._rates(self.factor)
        return self._rates(1 / self.factor if self.last_epoch == self.total_iters else 1)

    def _get_closed_form_lr(self) -> list[float]:
        return self._base_rates(1 if self.last_epoch >= self.total_iters else self.factor)


class LinearLR(LRScheduler):
    def __init__(
        self,
        optimizer: Any,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
        verbose: Any = None,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError("start_factor must be above 0, and both factors between 0 and 1")
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * min(epoch / self.total_iters, 1)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0:
            return self._rates(self.start_factor)
        if self._is_initial or self.last_epoch > self.total_iters:
            return self._rates()
        return self._rates(self._factor(self.last_epoch) / self._factor(self.last_epoch - 1))

    def _get_closed_form_lr(self) -> list[float]:
        return self._base_rates(self._factor(self.last_epoch))


class ExponentialLR(LRScheduler):
    def __init__(self, optimizer: Any, gamma: float, last_epoch: int = -1, verbose: Any = None) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(1 if self._is_initial else self.gamma)

    def _get_closed_form_lr(self) -> list[float]:
        return self._base_rates(self.gamma**self.last_epoch)


class PolynomialLR(LRScheduler):
    def __init__(
        self, optimizer: Any, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1, verbose: Any = None
    ) -> None:
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        left = self.total_iters - self.last_epoch
        if self._is_initial or left < 0:
            return self._rates()
        return self._rates((left / (left + 1)) ** self.power)

    def _get_closed_form_lr(self) -> list[float]:
        return self._base_rates(max(1 - self.last_epoch / self.total_iters, 0) ** self.power)


class CosineAnnealingLR(LRScheduler):
    def __init__(
        self, optimizer: Any, T_max: int, eta_min: float = 0.0, last_epoch: int = -1, verbose: Any = None
    ) -> None:
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        if self._step_count == 1 and self.last_epoch > 0:
            return self._get_closed_form_lr()
        if (self.last_epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # up again from the floor
            rise = 1 - self._height(1)
            return [rate + (base - self.eta_min) * rise for rate, base in zip(self._rates(), self.base_lrs)]
        ratio = self._height(self.last_epoch) / self._height(self.last_epoch - 1)
        return [self.eta_min + (rate - self.eta_min) * ratio for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [self.eta_min + (base - self.eta_min) * self._height(self.last_epoch) for base in self.base_lrs]


class _Composite(LRScheduler):
    def __init__(self, optimizer: Any, schedulers: Sequence[Any]) -> None:
        if not schedulers or any(scheduler.optimizer is not optimizer for scheduler in schedulers):
            raise ValueError(f"{type(self).__name__} needs at least one scheduler, and all of the same optimizer")
        self.optimizer = optimizer
        self._schedulers = schedulers
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"]):
            scheduler.load_state_dict(state)


def _take_back_first_step(scheduler: Any) -> None:
    """Which each scheduler took as it was built."""
    if not hasattr(scheduler, "_schedulers"):
        scheduler.last_epoch -= 1
        return
    for inner in scheduler._schedulers:
        _take_back_first_step(inner)


class SequentialLR(_Composite):
    def __init__(
        self,
        optimizer: Any,
        schedulers: Sequence[Any],
        milestones: Sequence[int],
        last_epoch: int = -1,
        verbose: Any = None,
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError("SequentialLR needs one more scheduler than milestones")
        self._milestones = milestones
        self.last_epoch = last_epoch + 1
        self._set_rates(group["initial_lr"] for group in optimizer.param_groups)
        _take_back_first_step(self)
        schedulers[bisect_right(milestones, 0)]._initial_step()
        self._last_lr = self._rates()

    def step(self, epoch: None = None) -> None:
        self.last_epoch += 1
        scheduler = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            scheduler._update_lr(0)
        else:
            scheduler.step()
        self._last_lr = self._rates()


class ChainedScheduler(_Composite):
    def __init__(self, schedulers: Sequence[Any], optimizer: Any = None) -> None:
        super().__init__(optimizer or schedulers[0].optimizer, schedulers)

    def step(self, epoch: None = None) -> None:
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._rates()


class ReduceLROnPlateau(LRScheduler):
    def __init__(
        self,
        optimizer: Any,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Any = 0,
        eps: float = 1e-8,
        verbose: Any = None,
    ) -> None:
        if factor >= 1 or mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError("factor must be below 1, mode 'min' or 'max', and threshold_mode 'rel' or 'abs'")
        self.optimizer = optimizer
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.eps = eps
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.min_lrs = per_group(optimizer, min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = 0
        self._last_lr = self._rates()
        self._reset()

    def _reset(self) -> None:
        self.best = self.mode_worse
        self.cooldown_counter = 0
        self.num_bad_epochs = 0

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def _is_better(self, value: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return value < bar if self.mode == "min" else value > bar

    def _reduce_lr(self, epoch: int) -> None:
        if len(self.min_lrs) != len(self.optimizer.param_groups):
            floor = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            self.min_lrs = per_group(self.optimizer, floor)  # a group was added since
        lowered = map(max, self._rates(self.factor), self.min_lrs)
        self._set_rates([new if old - new > self.eps else old for old, new in zip(self._rates(), lowered)])

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(float(metrics), self.best):
            self.best = float(metrics)
            self.num_bad_epochs = 0
        if self.in_cooldown:
            self.cooldown_counter = self.cooldown_counter - 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter = self.cooldown
            self.num_bad_epochs = 0
        self._last_lr = self._rates()
