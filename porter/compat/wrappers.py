"""Decorators that a graph does not leave out."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, Callable


def wraps(wrapped: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    """`functools.wraps`. The compiler takes a function's `__wrapped__` for the function, so here that is a twin."""

    def decorate(wrapper: Any) -> Any:
        twin = _twin(wrapper) if inspect.isfunction(wrapper) and inspect.isfunction(wrapped) else None
        functools.update_wrapper(wrapper, wrapped, *args, **kwargs)
        if twin:
            vars(wrapper).update(__signature__=inspect.signature(wrapped), __wrapped__=twin)
        return wrapper

    return decorate


def _twin(function: types.FunctionType) -> types.FunctionType:
    """It keeps its own module, in which the compiler looks up its globals."""
    twin = types.FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin
