"""Adam and its variants, step for step as in PyTorch."""

from __future__ import annotations

import functools
import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .fused_updates import kernel_number, kernels_reach
from .optimizer import (
    Optimizer,
    averaged,
    checked_options,
    count_step,
    decayed,
    descend,
    plus,
    times,
)


@functools.cache
def _adam_kernel() -> Any:
    return ops.AdamWeightDecay()


def _suits_kernel(param: ms.Tensor, state: dict[str, Any]) -> bool:
    changed = [param, *(state[name] for name in ("exp_avg", "exp_avg_sq") if name in state)]
    return all(tensor.dtype == ms.float32 and tensor.ndim and kernels_reach(tensor) for tensor in changed)


def _fused_step(param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    """One kernel in place of twelve. It has no bias correction, so that is folded into the rate, eps and decay."""
    beta1, beta2 = (float(np.float32(beta)) for beta in group["betas"])  # as the kernel sees them
    correction2 = math.sqrt(1 - beta2 ** state["step"])
    correction = correction2 / (1 - beta1 ** state["step"])
    if group["decoupled_weight_decay"]:
        decay = float(group["weight_decay"]) / correction
    else:
        decay = 0.0
        grad = decayed(grad, param, group)
    for name in ("exp_avg", "exp_avg_sq"):
        if name not in state:
            state[name] = ops.zeros_like(param)
        if state[name].shape != param.shape:
            raise ValueError(f"{name} has shape {state[name].shape}, and its parameter {param.shape}")
    rate = float(group["lr"]) * correction
    eps = float(group["eps"]) * correction2
    numbers = map(kernel_number, (rate, beta1, beta2, eps, decay))
    _adam_kernel()(param, state["exp_avg"], state["exp_avg_sq"], *numbers, grad)


def _spread(square: ms.Tensor, step: float, group: dict[str, Any]) -> ms.Tensor:
    """The root of the averaged square, corrected for the average's start at zero."""
    return plus(times(square.sqrt(), (1 - float(group["betas"][1]) ** step) ** -0.5), group["eps"])


class Adam(Optimizer):
    _scalar_state = ("step",)

    def __init__(
        self,
        params: Any,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        step = count_step(state)
        beta1, beta2 = map(float, group["betas"])
        if not group["amsgrad"] and _suits_kernel(param, state):
            _fused_step(param, grad, state, group)
            return
        grad = decayed(grad, param, group)
        mean = averaged(state, "exp_avg", grad, beta1)
        square = averaged(state, "exp_avg_sq", grad * grad, beta2)
        if group["amsgrad"]:
            square = state["max_exp_avg_sq"] = ops.maximum(state.get("max_exp_avg_sq", square), square)
        descend(param, mean / _spread(square, step, group), group["lr"] / (1 - beta1**step))


class AdamW(Adam):
    def __init__(
        self,
        params: Any,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options = checked_options(locals())
        super().__init__(params, **options, decoupled_weight_decay=True)


class Adamax(Optimizer):
    _scalar_state = ("step",)

    def __init__(
        self,
        params: Any,
        lr: float = 0.002,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        step = count_step(state)
        beta1, beta2 = map(float, group["betas"])
        grad = decayed(grad, param, group)
        mean = averaged(state, "exp_avg", grad, beta1)
        size = plus(grad.abs(), group["eps"])
        state["exp_inf"] = ops.maximum(times(state["exp_inf"], beta2), size) if "exp_inf" in state else size
        descend(param, mean / state["exp_inf"], group["lr"] / (1 - beta1**step))


def _warmed_up_momentum(step: float, group: dict[str, Any]) -> float:
    """The schedule of Dozat's paper on NAdam, with its constants."""
    return float(group["betas"][0]) * (1 - 0.5 * 0.96 ** (step * float(group["momentum_decay"])))


class NAdam(Optimizer):
    _scalar_state = ("step", "mu_product")

    def __init__(
        self,
        params: Any,
        lr: float = 0.002,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0,
        momentum_decay: float = 0.004,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        step = count_step(state)
        beta1, beta2 = map(float, group["betas"])
        grad = decayed(grad, param, group)
        mu = _warmed_up_momentum(step, group)
        next_mu = _warmed_up_momentum(step + 1, group)
        product = state["mu_product"] = float(np.float32(state.get("mu_product", 1.0) * mu))  # PyTorch keeps a float32
        mean = averaged(state, "exp_avg", grad, beta1)
        square = averaged(state, "exp_avg_sq", grad * grad, beta2)
        direction = times(grad, (1 - mu) / (1 - product)) + times(mean, next_mu / (1 - product * next_mu))
        descend(param, direction / _spread(square, step, group), group["lr"])


class RAdam(Optimizer):
    _scalar_state = ("step",)

    def __init__(
        self,
        params: Any,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        step = count_step(state)
        beta1, beta2 = map(float, group["betas"])
        grad = decayed(grad, param, group)
        mean = averaged(state, "exp_avg", grad, beta1)
        square = averaged(state, "exp_avg_sq", grad * grad, beta2)
        rate = group["lr"] / (1 - beta1**step)
        # How many steps the average of squares stands for: in the end, and now. The formulas are those of Liu et al.
        limit = 2 / (1 - beta2) - 1
        length = limit - 2 * step * beta2**step / (1 - beta2**step)
        if length <= 5:  # too few for the variance to be of use
            descend(param, mean, rate)
            return
        rectifier = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        direction = mean / plus(square.sqrt(), group["eps"])
        descend(param, direction, rate * math.sqrt(rectifier * (1 - beta2**step)))
