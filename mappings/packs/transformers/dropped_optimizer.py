"""The AdamW that transformers had until 4.49."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from ms_compat import Optimizer, averaged, checked_options, count_step, descend, plus


class TransformersAdamW(Optimizer):
    """Unlike PyTorch's, it adds eps before the bias correction, and decays a weight after moving it."""

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        correct_bias: bool = True,
        no_deprecation_warning: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "correct_bias": correct_bias}
        super().__init__(params, checked_options(options))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        beta1, beta2 = group["betas"]
        step = count_step(state)
        mean = averaged(state, "exp_avg", grad, beta1)
        square = averaged(state, "exp_avg_sq", grad * grad, beta2)
        correction = math.sqrt(1 - beta2**step) / (1 - beta1**step) if group["correct_bias"] else 1.0
        descend(param, mean / plus(square.sqrt(), group["eps"]), group["lr"] * correction)
        if group["weight_decay"] > 0:
            descend(param, param, group["lr"] * group["weight_decay"])
