"""Schedules that raise the learning rate again, and may move the momentum against it."""

from __future__ import annotations

import math
from typing import Any, Callable

from .schedulers import LRScheduler, function_state, per_group


class CosineAnnealingWarmRestarts(LRScheduler):
    def __init__(
        self, optimizer: Any, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1, verbose: Any = None
    ) -> None:
        if not all(isinstance(value, int) and value >= 1 for value in (T_0, T_mult)):
            raise ValueError(f"T_0 and T_mult must be positive integers, not {T_0} and {T_mult}")
        self.T_0 = T_0
        self.T_i = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = (1 + math.cos(math.pi * self.T_cur / self.T_i)) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """`T_i` is the length of the current cycle, and `T_cur` the place in it."""
        if epoch is None and self.last_epoch >= 0:
            self._advance()
            self._update_lr(self.last_epoch + 1)
        else:
            self._jump_to(epoch or 0)
            self._update_lr(math.floor(epoch or 0))

    def _advance(self) -> None:
        self.T_cur += 1
        if self.T_cur >= self.T_i:
            self.T_cur %= self.T_i
            self.T_i *= self.T_mult

    def _jump_to(self, epoch: float) -> None:
        if epoch < 0:
            raise ValueError(f"Expected a non-negative epoch, but got {epoch}")
        if self.T_mult == 1 or epoch < self.T_0:
            self.T_i = self.T_0
            self.T_cur = epoch % self.T_0
            return
        restarts = int(math.log(epoch / self.T_0 * (self.T_mult - 1) + 1, self.T_mult))  # from the geometric sum
        self.T_i = self.T_0 * self.T_mult**restarts
        self.T_cur = epoch - (self.T_i - self.T_0) / (self.T_mult - 1)


class _MomentumCycle(LRScheduler):
    def _set_momentum(self, group: dict[str, Any], momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum

    def _start_momentum(self, optimizer: Any, lowest: Any, highest: Any, last_epoch: int) -> None:
        self.use_beta1: bool = "betas" in optimizer.defaults
        if not self.use_beta1 and "momentum" not in optimizer.defaults:
            raise ValueError("cycle_momentum needs an optimizer with a momentum or betas")
        if last_epoch == -1:
            bounds = zip(per_group(optimizer, lowest), per_group(optimizer, highest))
            for group, (low, high) in zip(optimizer.param_groups, bounds):
                group.update(max_momentum=high, base_momentum=low)
                self._set_momentum(group, high)


class CyclicLR(_MomentumCycle):
    def __init__(
        self,
        optimizer: Any,
        base_lr: Any,
        max_lr: Any,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.8,
        max_momentum: Any = 0.9,
        last_epoch: int = -1,
        verbose: Any = None,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError("mode is invalid and scale_fn is None")
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, per_group(optimizer, base_lr)):
                group["lr"] = rate
        self.max_lrs = per_group(optimizer, max_lr)
        if step_size_down is None:
            step_size_down = step_size_up
        self.total_size = float(step_size_up + step_size_down)
        self.step_ratio = step_size_up / self.total_size
        self.mode = mode
        self.gamma = gamma
        self._scale_fn_custom = scale_fn
        self.cycle_momentum = cycle_momentum
        if scale_fn is None:
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.scale_mode = scale_mode
        if cycle_momentum:
            self.base_momentums = per_group(optimizer, base_momentum)
            self.max_momentums = per_group(optimizer, max_momentum)
            self._start_momentum(optimizer, base_momentum, max_momentum, last_epoch)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = per_group(optimizer, base_lr)

    def scale_fn(self, x: float) -> float:
        if self._scale_fn_custom:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return float(self.gamma**x)
        if self.mode == "triangular2":  # each cycle is half as high as the last
            return float(0.5 ** (x - 1))
        return 1.0

    def get_lr(self) -> list[float]:
        cycle = math.floor(1 + self.last_epoch / self.total_size)
        place = 1 + self.last_epoch / self.total_size - cycle
        is_rising = place <= self.step_ratio
        height = place / self.step_ratio if is_rising else (place - 1) / (self.step_ratio - 1)
        height *= self.scale_fn(cycle if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            for group, low, high in zip(self.optimizer.param_groups, self.base_momentums, self.max_momentums):
                self._set_momentum(group, high - (high - low) * height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs)]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_scale_fn_custom": function_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})
        if state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(state_dict["_scale_fn_custom"])


def _phase(end_step: float, rates: tuple[str, str], momenta: tuple[str, str]) -> dict[str, Any]:
    """Between which of a group's values the phase moves."""
    return {
        "end_step": end_step,
        "start_lr": f"{rates[0]}_lr",
        "end_lr": f"{rates[1]}_lr",
        "start_momentum": f"{momenta[0]}_momentum",
        "end_momentum": f"{momenta[1]}_momentum",
    }


class OneCycleLR(_MomentumCycle):
    def __init__(
        self,
        optimizer: Any,
        max_lr: Any,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.85,
        max_momentum: Any = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: Any = None,
    ) -> None:
        if total_steps is None:
            total_steps = (epochs or 0) * (steps_per_epoch or 0)
        self.total_steps = total_steps
        if self.total_steps <= 0:
            raise ValueError("You must define a positive total_steps, or epochs and steps_per_epoch")
        if not 0 <= pct_start <= 1 or anneal_strategy not in ("cos", "linear"):
            raise ValueError("pct_start must be between 0 and 1, and anneal_strategy 'cos' or 'linear'")
        peak = float(pct_start * self.total_steps) - 1
        last = self.total_steps - 1
        self._schedule_phases = [_phase(peak, ("initial", "max"), ("max", "base"))]
        if three_phase:
            self._schedule_phases.append(_phase(2 * peak, ("max", "initial"), ("base", "max")))
            self._schedule_phases.append(_phase(last, ("initial", "min"), ("max", "max")))
        else:
            self._schedule_phases.append(_phase(last, ("max", "min"), ("base", "max")))
        self._anneal_func_type = anneal_strategy
        self.cycle_momentum = cycle_momentum
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, per_group(optimizer, max_lr)):
                group.update(initial_lr=rate / div_factor, max_lr=rate, min_lr=rate / div_factor / final_div_factor)
        if cycle_momentum:
            self._start_momentum(optimizer, base_momentum, max_momentum, last_epoch)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"Tried to step {self.last_epoch} times, but total_steps is {self.total_steps}")
        start = 0.0
        for phase in self._schedule_phases:
            if self.last_epoch <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        done = (self.last_epoch - start) / (phase["end_step"] - start)
        left = (1 + math.cos(math.pi * done)) / 2 if self._anneal_func_type == "cos" else 1 - done

        def between(group: dict[str, Any], what: str) -> float:
            first = group[phase[f"start_{what}"]]
            final = group[phase[f"end_{what}"]]
            return float(final + (first - final) * left)

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, between(group, "momentum"))
        return [between(group, "lr") for group in self.optimizer.param_groups]
