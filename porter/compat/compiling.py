"""`ms.jit`, made safe for code that was written to run eagerly.

A graph keeps the training mode, the attributes and the globals that it was compiled with, and drops Python's side
effects. So there is a graph for each state of those values, and a call that no graph can stand for stays eager.
"""

from __future__ import annotations

import functools
import os
import threading
import types
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable

from mindspore import nn

from .frozen_values import FrozenValues, NotCompilable
from .graphs import Call, Graph, names_that_differ
from .internals import amp_strategy, grad_mode, tape_is_on

_FREE_TRIALS = 8  # training and evaluation, each with a last batch of another size, and some to spare
_CALLS_PER_TRIAL = 100  # so many compiled calls earn one more
_MOST_GRAPHS = 16

_thread = threading.local()
_listeners: list[list[str]] = []


class EagerWarning(UserWarning):
    """A call that was to be compiled runs eagerly. Its results are right."""


def _run_eagerly(call: Call, reason: str) -> Any:
    warn_of_eager_call(call.function, reason)
    return call.run()


def warn_of_eager_call(function: Any, reason: str) -> None:
    if _listeners:
        _listeners[-1].append(reason)
    else:
        _warn_once(f"{getattr(function, '__qualname__', type(function).__name__)} runs eagerly: {reason}")


@contextmanager
def eager_calls() -> Iterator[list[str]]:
    """Collects why each call in the block stayed eager, in place of the warnings."""
    _listeners.append([])
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, EagerWarning, stacklevel=1)


class _Graphs:
    """Those of one function or model, by the values that each has frozen; or the reason why there is none."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._known: dict[tuple[Any, ...], tuple[FrozenValues, Graph | str]] = {}
        self._credit = float(_FREE_TRIALS)
        self._last_reason = ""

    def run(self, call: Call) -> Any:
        try:
            frozen = call.frozen_values(self._names)
        except NotCompilable as reason:
            return _run_eagerly(call, str(reason))
        _, found = self._known.get(_key(frozen), (None, None))
        if isinstance(found, str):
            return _run_eagerly(call, found)
        changed = found and next(found.constants.changed(), None)
        if found and not changed:
            self._credit = min(self._credit + 1 / _CALLS_PER_TRIAL, _FREE_TRIALS)
            return found.run(call)
        if self._credit < 1:
            unsteady = f"`{changed}`" if changed else self._unsteady(frozen)
            return _run_eagerly(call, self._last_reason or f"{unsteady} changes too often")
        self._credit -= 1
        _thread.is_in_trial = True
        try:
            return self._try(call, frozen)
        finally:
            _thread.is_in_trial = False

    def _try(self, call: Call, frozen: FrozenValues) -> Any:
        graph = Graph(call, frozen)
        try:
            graph.check_effects(call.frozen_values(self._names))
            result = graph.build(call)
        except NotCompilable as reason:
            self._last_reason = str(reason)
            self._keep(frozen, self._last_reason)
            warn_of_eager_call(call.function, self._last_reason)
            return graph.trial_result
        self._last_reason = ""
        self._keep(call.frozen_values(self._names), graph)  # compiling leaves attributes behind
        return result

    def _keep(self, frozen: FrozenValues, outcome: Graph | str) -> None:
        self._known[_key(frozen)] = frozen, outcome  # `frozen` holds the objects whose ids are in the key
        if len(self._known) > _MOST_GRAPHS:
            del self._known[next(iter(self._known))]

    def _unsteady(self, frozen: FrozenValues) -> str:
        latest, _ = next(reversed(self._known.values()), (frozen, None))
        name = next(names_that_differ(latest.key, frozen.key), None)
        return f"`{name}`" if name else "the weights' memory"


def _key(frozen: FrozenValues) -> tuple[Any, ...]:
    """A graph also goes on reading a weight's old memory after `set_data` or `load_state_dict`."""
    memory = [parameter.init_data().untyped_storage().data_ptr() for parameter in frozen.parameters]
    strategy = amp_strategy()
    casts = strategy and (strategy.get_amp_level(), strategy.get_amp_dtype())
    return (grad_mode(), tape_is_on(), casts, *memory, *frozen.key)


_GRAPHS: dict[object, _Graphs] = defaultdict(_Graphs)


def _owner(call: Call) -> object:
    """A function that is defined again, as in each epoch, finds its graphs again. Each layer has its own."""
    function = call.function
    cells = [value for value in (getattr(function, "__self__", function), *call.args) if isinstance(value, nn.Cell)]
    return getattr(function, "__code__", type(function)), *map(id, cells)


def _spans_processes(model: object) -> bool:
    """DistributedDataParallel does its own work in Python, around a module that can be a graph."""
    return isinstance(model, nn.Cell) and hasattr(model, "no_sync") and hasattr(model, "module")


def _inside_a_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def _idle_inside_a_graph(decorator: Callable[..., Any]) -> Callable[..., Any]:
    vars(decorator)["__wrapped__"] = _inside_a_graph
    return decorator


@_idle_inside_a_graph
def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function or a Cell, to be called as a graph. It is cheap to wrap the same one again for each call."""
    if _spans_processes(function):
        return compile(function)

    def run(*args: Any, **kwargs: Any) -> Any:
        if os.environ.get("MS_JIT") == "0" or getattr(_thread, "is_in_trial", False):
            return function(*args, **kwargs)
        call = Call(function, args, kwargs)
        return _GRAPHS[_owner(call)].run(call)

    if isinstance(function, types.FunctionType):
        functools.update_wrapper(run, function)  # inside another graph, MindSpore reads `__wrapped__`
    vars(run)["uncompiled"] = function
    return run


def compile(model: Any = None, *, disable: bool = False, **options: Any) -> Any:
    """`torch.compile` and `torch.jit.script`. A Cell stays the same object, and its `construct` is compiled."""
    if model is None:
        return functools.partial(compile, disable=disable)
    if disable or isinstance(model, type) or not callable(model):
        return model
    if not isinstance(model, nn.Cell):
        return jit(model)
    if _spans_processes(model):
        compile(model.module)
    elif "construct" not in vars(model):
        vars(model)["construct"] = types.MethodType(jit(type(model).construct), model)
    return model
