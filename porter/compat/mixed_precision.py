"""Loss scaling, which keeps the small gradients of half precision from vanishing."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms

from .grad_mode import no_grad


class GradScaler:
    """Dynamic loss scaling. As in PyTorch, a scaler for an accelerator is off where there is none."""

    def __init__(
        self,
        device: Any = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = bool(enabled) and (
            str(device).lower() == "cpu" or ms.get_current_device().device_target != "CPU"
        )
        self._state: dict[str, Any] = {
            "scale": float(init_scale),
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        self._finite: dict[int, bool] = {}  # for each optimizer that was unscaled since the last update

    def scale(self, outputs: Any) -> Any:
        if not self._enabled:
            return outputs
        if isinstance(outputs, ms.Tensor):
            return (outputs.float() if outputs.itemsize < 4 else outputs) * self.get_scale()
        return type(outputs)(map(self.scale, outputs))

    @no_grad()
    def unscale_(self, optimizer: Any) -> None:
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            raise RuntimeError("unscale_() has already been called on this optimizer since the last update()")
        tensors = [
            t for group in optimizer.param_groups for t in group["params"] if getattr(t, "grad", None) is not None
        ]
        for tensor in tensors:
            tensor.grad = tensor.grad * (1 / self.get_scale())
        # Zero times anything is zero, except for an infinity or a NaN.
        self._finite[id(optimizer)] = math.isfinite(sum((t.grad * 0.0).sum() for t in tensors if t.numel()))

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        return optimizer.step(*args, **kwargs) if self._finite.get(id(optimizer), True) else None

    def update(self, new_scale: Any = None) -> None:
        state, finite, self._finite = self._state, all(self._finite.values()), {}
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif not finite:
            state.update(scale=state["scale"] * state["backoff_factor"], _growth_tracker=0)
        elif state["_growth_tracker"] + 1 < state["growth_interval"]:
            state["_growth_tracker"] += 1
        else:
            grown = state["scale"] * state["growth_factor"]
            state.update(scale=grown if grown < 2.0**128 else state["scale"], _growth_tracker=0)

    def get_scale(self) -> float:
        return float(self._state["scale"]) if self._enabled else 1.0

    def get_growth_factor(self) -> Any:
        return self._state["growth_factor"]

    def get_backoff_factor(self) -> Any:
        return self._state["backoff_factor"]

    def get_growth_interval(self) -> Any:
        return self._state["growth_interval"]

    def set_growth_factor(self, new_factor: float) -> None:
        self._state["growth_factor"] = new_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        self._state["backoff_factor"] = new_factor

    def set_growth_interval(self, new_interval: int) -> None:
        self._state["growth_interval"] = new_interval

    def is_enabled(self) -> bool:
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._state.update(state_dict)


class CudaGradScaler(GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


class CpuGradScaler(GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cpu", *args, **kwargs)
