"""The base of all optimizers: PyTorch's groups and state, on MindSpore's parameters.

MindSpore's own optimizers refuse equal parameter names, keep one step count for all, and differ in where eps enters.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Callable

import mindspore as ms
from mindspore import ops

from .grad_mode import enable_grad, no_grad
from .gradients import clear_gradients, own_gradient
from .internals import is_graph_leaf, is_tracked
from .leaves import graph_nodes, node_address
from .python_numbers import number_for
from .shared_memory import owns_its_memory


def _copied(value: Any, parameter: ms.Tensor | None = None) -> Any:
    """A copy of some state. Given its parameter, tensors get that one's dtype and layout, apart from the step count."""
    if isinstance(value, dict):
        return {key: _copied(item, None if _is_step(key) else parameter) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copied(item, parameter) for item in value)
    if not isinstance(value, ms.Tensor):
        return copy.copy(value)
    value = ops.stop_gradient(value).copy()
    if parameter is None:
        return value
    # The weight of a Conv1d has one more axis in `nn` than in PyTorch and mint.
    shorter, longer = sorted([value.shape, parameter.shape], key=len)
    if len(shorter) == 3 and longer == (*shorter[:2], 1, shorter[2]):
        value = value.reshape(parameter.shape).copy()
    return value.to(parameter.dtype) if value.is_floating_point() else value


def _is_step(key: Any) -> bool:
    return isinstance(key, str) and key == "step"


def _tensors_of(groups: Sequence[dict[str, Any]]) -> tuple[Any, ...]:
    return tuple(tensor for group in groups for tensor in group["params"])


class Optimizer:
    """Call `step()` after `backward`, or the optimizer itself with the gradients from `value_and_grad`."""

    # A subclass shares the private names below, so they are ones that an author is unlikely to choose.
    _scalar_state: tuple[str, ...] = ()  # state that is a Python number here and a tensor in a state dict

    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        if isinstance(params, ms.Tensor):
            raise TypeError("params must be an iterable of Tensors or dicts, not one Tensor")
        self.defaults = defaults
        self.state: dict[Any, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        if not isinstance(groups[0], dict):
            groups = [{"params": groups}]
        for group in groups:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        params = param_group["params"]
        if isinstance(params, set):
            raise TypeError("optimizer parameters must be in an ordered collection, which a set is not")
        params = [params] if isinstance(params, ms.Tensor) else list(params)
        if params and isinstance(params[0], tuple):
            param_group["param_names"], params = map(list, zip(*params))
        known = set(map(id, _tensors_of(self.param_groups)))
        for tensor in params:
            if not isinstance(tensor, ms.Tensor):
                raise TypeError(f"optimizer can only optimize Tensors, not a {type(tensor).__name__}")
            if not (is_graph_leaf(tensor) or getattr(tensor, "retains_grad", False)):
                raise ValueError("can't optimize a non-leaf Tensor; build a Parameter from ops.stop_gradient(value)")
            if id(tensor) in known:
                raise ValueError("some parameters appear in more than one parameter group")
        param_group["params"] = params
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise ValueError(f"a parameter group has no value for the required {name}")
            param_group.setdefault(name, default)
        if isinstance(param_group.get("lr"), ms.Tensor):
            param_group["lr"] = float(param_group["lr"])
        self.param_groups.append(param_group)

    @property
    def parameters(self) -> Any:
        """Those of all groups, in order: the `weights` for `value_and_grad`. A subclass may store its own here."""
        if "parameters" in vars(self):
            return vars(self)["parameters"]
        return _tensors_of(self.param_groups)

    @parameters.setter
    def parameters(self, value: Any) -> None:
        vars(self)["parameters"] = value

    def __call__(self, grads: Sequence[ms.Tensor | None], loss: ms.Tensor | None = None) -> None:
        """Take a step. `value_and_grad` gives zeros for a parameter that the loss does not use, which weight
        decay and momentum would then move; given the `loss`, such a parameter is left alone."""
        tensors = self.parameters
        if len(grads) != len(tensors):
            raise ValueError(f"got {len(grads)} gradients for {len(tensors)} parameters")
        used = None if loss is None else graph_nodes([loss])
        moving = [is_tracked(tensor) and (used is None or node_address(tensor) in used) for tensor in tensors]
        if not any(moving):
            raise RuntimeError("The loss was computed from none of this optimizer's trainable parameters")
        if not all(isinstance(tensor, ms.Parameter) for tensor in tensors):
            raise TypeError("value_and_grad gives zeros for a weight that is no Parameter; wrap it in ms.Parameter")
        taken: set[int] = set()
        for tensor, gradient, moves in zip(tensors, grads, moving):
            tensor.grad = own_gradient(tensor, gradient, taken) if moves and gradient is not None else None
        self.step()

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(_tensors_of(self.param_groups), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with no_grad():
            return self._move_all_params(closure and enable_grad()(closure))

    def _move_all_params(self, closure: Callable[[], Any] | None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            if group.get("differentiable"):
                raise NotImplementedError("differentiable=True is not ported")
            for tensor in group["params"]:
                grad = getattr(tensor, "grad", None)
                if grad is not None and tensor.numel():
                    make_writable(tensor)
                    self._move_param(tensor, -grad if group.get("maximize") else grad, self.state[tensor], group)
        return loss

    def _move_param(self, param: ms.Tensor, grad: ms.Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} defines no step")

    def state_dict(self) -> dict[str, Any]:
        """Each parameter is named by its position."""
        positions: dict[int, int] = {}
        groups = []
        for group in self.param_groups:
            members = [positions.setdefault(id(tensor), len(positions)) for tensor in group["params"]]
            options = {name: value for name, value in group.items() if name != "params"}
            groups.append({**options, "params": members})
        state = {}
        for key, values in self.state.items():
            if not isinstance(key, ms.Tensor):
                state[key] = _copied(values)
            elif values:
                numbers = {name: ms.tensor(float(values[name])) for name in self._scalar_state if name in values}
                state[positions[id(key)]] = {**_copied(values), **numbers}
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        saved_groups = state_dict["param_groups"]
        if [len(group["params"]) for group in saved_groups] != [len(group["params"]) for group in self.param_groups]:
            raise ValueError("the loaded state dict's parameter groups do not match the optimizer's in number or size")
        tensors = dict(zip(_tensors_of(saved_groups), _tensors_of(self.param_groups)))
        state: dict[Any, Any] = defaultdict(dict)
        for key, values in state_dict["state"].items():
            if key in tensors:
                numbers = {name: float(values[name]) for name in self._scalar_state if name in values}
                state[tensors[key]] = {**_copied(values, tensors[key]), **numbers}
            else:
                state[key] = _copied(values)
        pairs = zip(self.param_groups, saved_groups)
        groups = [{**group, **_copied(saved), "params": group["params"]} for group, saved in pairs]
        self.__setstate__({"state": state, "param_groups": groups})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> Any:
        return _hook_step(self, before=[hook], after=[])

    def register_step_post_hook(self, hook: Callable[..., Any]) -> Any:
        return _hook_step(self, before=[], after=[hook])

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for index, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {index}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _hook_step(optimizer: Optimizer, before: list[Any], after: list[Any]) -> Any:
    """Wraps the instance's `step`, since a subclass may define its own. Returns the hook's handle."""
    step = optimizer.step

    def hooked(*args: Any, **kwargs: Any) -> Any:
        for hook in before:
            args, kwargs = hook(optimizer, args, kwargs) or (args, kwargs)
        result = step(*args, **kwargs)
        for hook in after:
            hook(optimizer, args, kwargs)
        return result

    vars(optimizer)["step"] = hooked
    return SimpleNamespace(remove=(before or after).clear)


required = object()  # the default of an option that each group must set


def make_writable(tensor: ms.Tensor) -> None:
    """A parameter built from a view (`w.t()`, `w[1:]`) gets memory of its own; kernels would update a copy."""
    if not owns_its_memory(tensor):
        tensor.assign_value(ops.stop_gradient(tensor) * 1)


def checked_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """An optimizer's defaults from its constructor's `locals()`, within the ranges that PyTorch demands."""
    options = {name: value for name, value in arguments.items() if name not in ("self", "params", "__class__")}
    for name in ("lr", "eps", "momentum", "weight_decay", "alpha", "lr_decay", "initial_accumulator_value"):
        if not options.get(name, 0) >= 0:
            raise ValueError(f"Invalid {name}: {options[name]}")
    if not all(0 <= beta < 1 for beta in options.get("betas", ())) or not 0 <= options.get("rho", 0) <= 1:
        raise ValueError(f"Invalid decay rate: {options.get('betas', options.get('rho'))}")
    return options


def times(tensor: ms.Tensor, factor: float) -> ms.Tensor:
    return tensor * number_for(tensor, float(factor))


def plus(tensor: ms.Tensor, number: float) -> ms.Tensor:
    return tensor + number_for(tensor, float(number))


def add_scaled(tensor: ms.Tensor, other: ms.Tensor, factor: float) -> ms.Tensor:
    """`tensor + other * factor`. The one kernel for it would round the factor to float32."""
    if tensor.dtype == ms.float64:
        return tensor + times(other, factor)
    return ms.mint.add(tensor, other, alpha=float(factor))


def decayed(grad: ms.Tensor, param: ms.Tensor, group: dict[str, Any]) -> ms.Tensor:
    """The gradient with the L2 penalty. A decoupled penalty shrinks the parameter instead."""
    decay = float(group["weight_decay"])
    if decay and group.get("decoupled_weight_decay"):
        param.copy_(times(param, 1 - float(group["lr"]) * decay))
    elif decay:
        return add_scaled(grad, param, decay)
    return grad


def averaged(state: dict[str, Any], name: str, value: ms.Tensor, decay: float) -> ms.Tensor:
    """Move a running average, which starts at zero, towards `value`."""
    weight = 1 - float(decay)
    if name in state:
        state[name] = add_scaled(times(state[name], decay), value, weight)
    else:
        state[name] = times(value, weight)
    return state[name]


def descend(param: ms.Tensor, direction: ms.Tensor, rate: float) -> None:
    param.copy_(add_scaled(param, direction, -float(rate)))


def count_step(state: dict[str, Any]) -> float:
    state["step"] = float(state.get("step", 0)) + 1
    return float(state["step"])
