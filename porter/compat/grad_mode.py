"""Switching gradients off and on, and asking whether a tensor has one. MindSpore has only private names for both."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any, Callable

import mindspore as ms
from mindspore.ops.composite.base import _pynative_executor

from .leaves import remember_leaf


class _GradMode:
    """A context manager and a decorator, with or without parentheses."""

    enabled = True

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls()(args[0]) if args and inspect.isroutine(args[0]) else super().__new__(cls)

    def __init__(self) -> None:
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(is_grad_enabled())
        _pynative_executor.set_enable_grad(self.enabled)

    def __exit__(self, *error: object) -> None:
        _pynative_executor.set_enable_grad(self._before.pop())

    def _run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        before = is_grad_enabled()
        _pynative_executor.set_enable_grad(self.enabled)
        try:
            return function(*args, **kwargs)
        finally:
            _pynative_executor.set_enable_grad(before)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._run(function, *args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Iterator[Any]:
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

        return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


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
        self._before, self.enabled = [is_grad_enabled()], bool(mode)
        _pynative_executor.set_enable_grad(self.enabled)

    def __enter__(self) -> None:
        _pynative_executor.set_enable_grad(self.enabled)

    def __exit__(self, *error: object) -> None:
        _pynative_executor.set_enable_grad(self._before[0])

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    return bool(_pynative_executor.enable_grad())


def requires_grad(value: Any) -> Any:
    """`value.requires_grad`, which of MindSpore's tensors only a Parameter has."""
    return value._requires_grad if isinstance(value, ms.Tensor) else value.requires_grad


def requires_grad_(tensor: Any, requires_grad: bool = True) -> Any:
    if isinstance(tensor, ms.Parameter):
        tensor.requires_grad = bool(requires_grad)
    elif not isinstance(tensor, ms.Tensor):
        tensor.requires_grad = requires_grad
    elif bool(requires_grad) != tensor._requires_grad:
        if requires_grad and not (tensor.is_floating_point() or tensor.is_complex()):
            raise RuntimeError("only tensors of a floating point dtype can require gradients")
        tensor._requires_grad = bool(requires_grad)
        remember_leaf(tensor)
    return tensor


def is_leaf(value: Any) -> Any:
    return value._is_leaf if isinstance(value, ms.Tensor) else value.is_leaf


def grad_fn(value: Any) -> Any:
    if isinstance(value, ms.Tensor):
        return None if value._is_leaf else value._grad_node
    return value.grad_fn
