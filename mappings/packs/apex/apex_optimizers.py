"""apex's optimizers. Fusing changes only speed, but their defaults and some formulas are not PyTorch's."""

from __future__ import annotations

import math
from typing import Any, Callable

import mindspore as ms
from ms_compat import SGD, Optimizer, averaged, checked_options, descend, no_grad


def _length(tensor: ms.Tensor) -> float:
    return math.sqrt(float(tensor.square().sum()))


class _Moments(Optimizer):
    """As in apex, each group counts the steps, and not each parameter."""

    def _move_all_params(self, closure: Callable[[], Any] | None) -> Any:
        for group in self.param_groups:
            group["step"] = group.get("step", 0) + 1
        return super()._move_all_params(closure)

    def _direction(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> ms.Tensor:
        beta1, beta2 = group["betas"]
        decay = group["weight_decay"]
        if not group["adam_w_mode"]:
            grad = grad + decay * param
        share = 1 - beta1 if group.get("grad_averaging", True) else 1
        mean = state["exp_avg"] = state.get("exp_avg", 0) * beta1 + grad * share
        squares = averaged(state, "exp_avg_sq", grad.square(), beta2)
        if group["bias_correction"]:
            mean = mean / (1 - beta1 ** group["step"])
            squares = squares / (1 - beta2 ** group["step"])
        direction = mean / (squares.sqrt() + group["eps"])
        return direction + decay * param if group["adam_w_mode"] else direction


class FusedAdam(_Moments):
    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        adam_w_mode: bool = True,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        capturable: bool = False,
        master_weights: bool = False,
        set_grad_none: bool = True,
    ) -> None:
        if amsgrad:
            raise RuntimeError("FusedAdam does not support the AMSGrad variant.")
        super().__init__(params, checked_options(locals()))

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        descend(param, self._direction(param, grad, state, group), group["lr"])


class FusedLAMB(_Moments):
    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        adam_w_mode: bool = True,
        grad_averaging: bool = True,
        set_grad_none: bool = True,
        max_grad_norm: float = 1.0,
        use_nvlamb: bool = False,
    ) -> None:
        if amsgrad:
            raise RuntimeError("FusedLAMB does not support the AMSGrad variant.")
        super().__init__(params, checked_options(locals()))

    def _move_all_params(self, closure: Callable[[], Any] | None) -> Any:
        loss = closure() if closure else None
        grads = [getattr(param, "grad", None) for param in self.parameters]
        joint_length = math.hypot(*(_length(grad) for grad in grads if grad is not None))
        self._excess = max(joint_length / self.defaults["max_grad_norm"], 1.0)
        super()._move_all_params(None)
        return loss

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        direction = self._direction(param, grad / self._excess, state, group)
        param_length, step_length = _length(param), _length(direction)
        adapts = (group["use_nvlamb"] or group["weight_decay"]) and param_length and step_length
        descend(param, direction, group["lr"] * (param_length / step_length if adapts else 1))


class FusedSGD(SGD):
    def __init__(
        self,
        params: Any,
        lr: float,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        wd_after_momentum: bool = False,
        materialize_master_grads: bool = True,
        set_grad_none: bool = False,
    ) -> None:
        if wd_after_momentum:
            raise NotImplementedError("FusedSGD is ported for wd_after_momentum=False only")
        super().__init__(params, lr, momentum, dampening, weight_decay, nesterov)
        self.set_grad_none = set_grad_none

    def zero_grad(self, set_to_none: bool = False) -> None:
        super().zero_grad(set_to_none or self.set_grad_none)


class LARC:
    """Scales each gradient by the ratio of its parameter's length to its own, and then steps the wrapped optimizer."""

    def __init__(self, optimizer: Any, trust_coefficient: float = 0.02, clip: bool = True, eps: float = 1e-8) -> None:
        self.optim = optimizer
        self.trust_coefficient = trust_coefficient
        self.clip = clip
        self.eps = eps

    def __getattr__(self, name: str) -> Any:
        if name == "optim":  # while it is being unpickled
            raise AttributeError(name)
        return getattr(self.optim, name)

    def _adapt(self, param: ms.Tensor, decay: float, lr: float) -> None:
        param_length, grad_length = _length(param), _length(param.grad)
        if param_length and grad_length:
            rate = self.trust_coefficient * param_length / (grad_length + param_length * decay + self.eps)
            if self.clip:
                rate = rate / lr if rate < lr else 1
            param.grad = (param.grad + decay * param) * rate

    def step(self) -> None:
        groups = self.optim.param_groups
        decays = [group.get("weight_decay", 0) for group in groups]
        with no_grad():
            for group, decay in zip(groups, decays):
                group["weight_decay"] = 0  # it goes into the gradient here
                for param in group["params"]:
                    if getattr(param, "grad", None) is not None:
                        self._adapt(param, decay, group["lr"])
        self.optim.step()
        for group, decay in zip(groups, decays):
            group["weight_decay"] = decay
