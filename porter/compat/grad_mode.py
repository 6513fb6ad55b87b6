"""Switching gradients off and on, and asking whether a tensor has one. MindSpore has only private names for both."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any, Callable

import mindspore as ms
from mindspore import ops

from .compiled_layers import is_compiling, refuse_in_graph
from .internals import grad_mode, grad_node, is_graph_leaf, is_tracked, set_grad_mode, set_tracked
from .leaves import remember_leaf


@ms.constexpr(reuse_result=False)
def _are_gradients_off() -> bool:
    return not grad_mode()


def _detached(result: Any) -> Any:
    if isinstance(result, (tuple, list)):
        items = [_detached(item) for item in result]
        return items if isinstance(result, list) else tuple(items)
    if isinstance(result, dict):
        return {key: _detached(item) for key, item in result.items()}
    return ops.stop_gradient(result) if isinstance(result, ms.Tensor) else result


def _compile_without_gradient(wrapper: Any, function: Callable[..., Any]) -> None:
    """The compiler takes what a wrapper names as `__wrapped__`, and so would leave the decorator out."""

    def in_graph(*args: Any, **kwargs: Any) -> Any:
        return _detached(function(*args, **kwargs))

    def method_in_graph(self: Any, *args: Any, **kwargs: Any) -> Any:  # the compiler knows a method by this name
        return _detached(function(self, *args, **kwargs))

    wrapper.__signature__ = inspect.signature(function)
    wrapper.__wrapped__ = method_in_graph if "self" in wrapper.__signature__.parameters else in_graph


@ms.jit_class
class _GradMode:
    """A context manager and a decorator, with or without parentheses."""

    enabled = True

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if args and inspect.isroutine(args[0]):  # `@no_grad`
            return cls()(args[0])
        return super().__new__(cls)

    def __init__(self) -> None:
        self._before: list[bool] = []

    def __enter__(self) -> None:
        if not is_compiling():
            self._before.append(is_grad_enabled())
            set_grad_mode(self.enabled)
        elif self.enabled or not _are_gradients_off():
            refuse_in_graph("switch gradients in a `with` block. Use ops.stop_gradient, or compile under no_grad")

    def __exit__(self, *error: object) -> None:
        if not is_compiling():
            set_grad_mode(self._before.pop())

    def _run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        before = is_grad_enabled()
        set_grad_mode(self.enabled)
        try:
            return function(*args, **kwargs)
        finally:
            set_grad_mode(before)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._run(function, *args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Iterator[Any]:
            """The mode holds only while the generator runs, not between its items."""
            steps = function(*args, **kwargs)
            resume, sent = steps.send, None
            while True:
                try:
                    value = self._run(resume, sent)
                except StopIteration as end:
                    return end.value
                try:
                    resume, sent = steps.send, (yield value)
                except BaseException as error:
                    resume, sent = steps.throw, error

        wrapper = functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)
        if not self.enabled and inspect.isfunction(function):
            _compile_without_gradient(wrapper, function)
        return wrapper


class no_grad(_GradMode):
    enabled = False


class enable_grad(_GradMode):
    enabled = True


class inference_mode(_GradMode):
    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self.enabled = not mode


class set_grad_enabled(_GradMode):
    """Acts at once, so that it is a plain call too."""

    def __init__(self, mode: bool) -> None:
        self._before = [is_grad_enabled()]
        self.enabled = bool(mode)
        set_grad_mode(self.enabled)

    def __enter__(self) -> None:
        refuse_in_graph("switch gradients in a `with` block. Use ops.stop_gradient")
        set_grad_mode(self.enabled)

    def __exit__(self, *error: object) -> None:
        set_grad_mode(self._before[0])

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    refuse_in_graph("ask whether gradients are recorded")
    return grad_mode()


def requires_grad(value: Any) -> Any:
    """`value.requires_grad`, which of MindSpore's tensors only a Parameter has."""
    if not isinstance(value, ms.Tensor):
        return value.requires_grad
    refuse_in_graph("ask whether a tensor requires a gradient")
    return is_tracked(value) and not _is_constant(value)


def _is_constant(tensor: ms.Tensor) -> bool:
    """MindSpore also records integers, masks and `zeros_like(x)`, which have no gradient."""
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return True
    return not is_graph_leaf(tensor) and grad_node(tensor).name().startswith(("ZerosLike", "OnesLike"))


def requires_grad_(tensor: Any, requires_grad: bool = True) -> Any:
    refuse_in_graph("change whether a tensor requires a gradient")
    if isinstance(tensor, ms.Parameter):
        tensor.requires_grad = bool(requires_grad)
        return tensor
    if not isinstance(tensor, ms.Tensor):
        tensor.requires_grad = requires_grad
        return tensor
    if requires_grad and not (tensor.is_floating_point() or tensor.is_complex()):
        raise RuntimeError("only tensors of a floating point dtype can require gradients")
    if is_tracked(tensor) and _is_constant(tensor):
        tensor.assign_value(ops.stop_gradient(tensor))
    if bool(requires_grad) != is_tracked(tensor):
        set_tracked(tensor, bool(requires_grad))
        remember_leaf(tensor)
    return tensor


def is_leaf(value: Any) -> Any:
    if not isinstance(value, ms.Tensor):
        return value.is_leaf
    return is_graph_leaf(value) or _is_constant(value)


def grad_fn(value: Any) -> Any:
    if not isinstance(value, ms.Tensor):
        return value.grad_fn
    return None if is_leaf(value) else grad_node(value)
