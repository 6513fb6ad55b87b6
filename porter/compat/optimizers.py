"""SGD and the optimizers that scale it, step for step as in PyTorch."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .fused_updates import kernel_number, kernels_reach, momentum_kernel
from .host_memory import host_arrays
from .optimizer import (
    Optimizer,
    add_scaled,
    averaged,
    checked_options,
    count_step,
    decayed,
    descend,
    plus,
    times,
)
from .python_numbers import number_for

_SMALL = 1 << 17  # elements; on more, the kernels' threads make up for their calls


def _moved_on_host(param: ms.Tensor, grad: ms.Tensor, buffer: ms.Tensor, group: dict[str, Any]) -> bool:
    """A step with plain momentum, if NumPy can take it."""
    is_plain = not (group["dampening"] or group["nesterov"] or group.get("decoupled_weight_decay"))
    if not is_plain or param.numel() > _SMALL or not param.shape == grad.shape == buffer.shape:
        return False
    arrays = host_arrays([ops.stop_gradient(param), grad, buffer])
    if arrays is None:
        return False
    values, gradient, velocity = arrays
    with np.errstate(all="ignore"):
        if decay := np.float32(float(group["weight_decay"])):
            gradient = gradient + decay * values
        velocity *= np.float32(float(group["momentum"]))
        velocity += gradient
        values -= np.float32(float(group["lr"])) * velocity
    return True


def _suits_momentum_kernel(param: ms.Tensor, buffer: ms.Tensor, group: dict[str, Any]) -> bool:
    is_plain = not group["dampening"] and not group["nesterov"]
    is_float32 = buffer.dtype == param.dtype == ms.float32
    return is_plain and param.ndim > 0 and is_float32 and kernels_reach(param) and kernels_reach(buffer)


class SGD(Optimizer):
    def __init__(
        self,
        params: Any,
        lr: float = 0.001,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        momentum, buffer = float(group["momentum"]), state.get("momentum_buffer")
        if momentum and buffer is not None and _moved_on_host(param, grad, buffer, group):
            return
        grad = decayed(grad, param, group)
        if not momentum:
            descend(param, grad, group["lr"])
            return
        if buffer is None:
            buffer = grad * 1  # a copy
        elif _suits_momentum_kernel(param, buffer, group):
            momentum_kernel()(param, buffer, kernel_number(float(group["lr"])), grad, kernel_number(momentum))
            return
        else:
            buffer = add_scaled(times(buffer, momentum), grad, 1 - float(group["dampening"]))
        state["momentum_buffer"] = buffer
        direction = add_scaled(grad, buffer, momentum) if group["nesterov"] else buffer
        descend(param, direction, group["lr"])


class RMSprop(Optimizer):
    _scalar_state = ("step",)

    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-08,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        count_step(state)
        grad = decayed(grad, param, group)
        square = averaged(state, "square_avg", grad * grad, group["alpha"])
        if group["centered"]:
            mean = averaged(state, "grad_avg", grad, group["alpha"])
            square = square - mean * mean
        direction = grad / plus(square.sqrt(), group["eps"])
        if group["momentum"] > 0:
            if "momentum_buffer" in state:
                direction = add_scaled(direction, state["momentum_buffer"], group["momentum"])
            state["momentum_buffer"] = direction
        descend(param, direction, group["lr"])


class Adadelta(Optimizer):
    _scalar_state = ("step",)

    def __init__(
        self,
        params: Any,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-06,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        count_step(state)
        grad = decayed(grad, param, group)
        eps = number_for(grad, float(group["eps"]))
        square = averaged(state, "square_avg", grad * grad, group["rho"])
        delta = ((state.get("acc_delta", 0.0) + eps) / (square + eps)).sqrt() * grad
        averaged(state, "acc_delta", delta * delta, group["rho"])
        descend(param, delta, group["lr"])


class Adagrad(Optimizer):
    _scalar_state = ("step",)

    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        step = count_step(state)
        rate = group["lr"] / (1 + (step - 1) * group["lr_decay"])
        grad = decayed(grad, param, group)
        start = number_for(grad, float(self.defaults["initial_accumulator_value"]))
        state["sum"] = grad * grad + state.get("sum", start)
        descend(param, grad / plus(state["sum"].sqrt(), group["eps"]), rate)


class ASGD(Optimizer):
    _scalar_state = ("step", "eta", "mu")

    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        lambd: float = 0.0001,
        alpha: float = 0.75,
        t0: float = 1000000.0,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        step = count_step(state)
        eta = float(state.get("eta", group["lr"]))  # this step's rate
        mu = state.get("mu", 1.0)  # this step's share in `ax`, the average of the weights
        grad = decayed(grad, param, group)
        param.copy_(times(param, 1 - float(group["lambd"]) * eta) - times(grad, eta))
        state["ax"] = param * 1 if mu == 1 else state["ax"] + (param - state["ax"]) * mu
        state["eta"] = group["lr"] / (1 + group["lambd"] * group["lr"] * step) ** group["alpha"]
        state["mu"] = 1 / max(1.0, step - float(group["t0"]))


class Rprop(Optimizer):
    _scalar_state = ("step",)

    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-06, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        count_step(state)
        shrink, grow = map(float, group["etas"])
        agreement = grad * state.get("prev", 0.0)
        size = state["step_size"] if "step_size" in state else times(ops.ones_like(grad), group["lr"])
        size = ops.where(agreement > 0, times(size, grow), size)
        size = ops.where(agreement < 0, times(size, shrink), size)
        state["step_size"] = size.clamp(*map(float, group["step_sizes"]))
        state["prev"] = ops.where(agreement < 0, ops.zeros_like(grad), grad)
        descend(param, state["prev"].sign() * state["step_size"], 1)
