"""The Python values that a function can read. A graph freezes them, so it holds only while they stay the same."""

from __future__ import annotations

import dis
import enum
import functools
import inspect
import os
import sys
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .internals import forward_hooks, forward_pre_hooks, has_backward_hooks, own_buffers, own_cells, own_parameters

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, enum.Enum, np.generic, np.dtype, ms.Type)
# What these compute follows from their arguments.
_PURE = ("mindspore", "numpy", "math", "builtins", "operator", "_operator", "itertools", "collections", "typing")
_SETTINGS = ("argparse", "types")  # their objects only hold attributes
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_MOST_VALUES = 50_000  # reading more for each call would cost what the graph saves


def _hooks_of(layer: nn.Cell) -> list[Any]:
    return [*forward_pre_hooks(layer).values(), *forward_hooks(layer).values()]


def _has_own_hooks(layer: nn.Cell | None) -> bool:
    """Other than the one that computes a weight, as for `weight_norm`, which a graph does by itself."""
    return layer is not None and any(not hasattr(hook, "compute_weight") for hook in _hooks_of(layer))


class NotCompilable(Exception):
    """The message says why a call stays eager."""


@functools.cache
def _is_trusted(module: str) -> bool:
    is_helper = "ms_compat" in module.split(".") or module.startswith(f"{__package__}.")
    return is_helper or (module.partition(".")[0] in _PURE and not module.startswith("numpy.random"))


@functools.cache
def _is_readable(module: str) -> bool:
    """Python code outside the standard library, in which what it reads can be followed."""
    if _is_trusted(module) or module.startswith("numpy."):
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    return module == "__main__" or (file.endswith(".py") and not is_standard)


def _module_of(value: object) -> str:
    return getattr(value, "__module__", None) or type(getattr(value, "__self__", value)).__module__


@functools.cache
def _cell_machinery() -> frozenset[str]:
    """With nn.Embedding's own tensors, one of which shares the table's memory and is never read."""
    return frozenset(vars(nn.Cell())) - {"training"} | {"init_tensor", "on_value", "off_value"}


@functools.cache
def _has_only_readable_code(kind: type) -> bool:
    return all(base in nn.Cell.__mro__ or _is_readable(base.__module__) for base in kind.__mro__)


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


@functools.cache
def _names_in(code: types.CodeType) -> tuple[str, ...]:
    """Strings count too, for `getattr`."""
    words = (word for inner in nested_code(code) for word in (*inner.co_names, *inner.co_consts))
    return tuple(dict.fromkeys(word for word in words if isinstance(word, str) and word.isidentifier()))


@functools.cache
def _globals_in(code: types.CodeType) -> tuple[str, ...]:
    instructions = (instruction for inner in nested_code(code) for instruction in dis.get_instructions(inner))
    return tuple(dict.fromkeys(one.argval for one in instructions if one.opname == "LOAD_GLOBAL"))


class FrozenValues:
    """One reading. Only attributes with one of `names` are followed, and the code that is met adds to those."""

    def __init__(self, roots: dict[str, Any], names: set[str]) -> None:
        self._names = names
        known = -1
        while known != len(names):
            known = len(names)
            self._read(roots)

    def _read(self, roots: dict[str, Any]) -> None:
        self.key: list[tuple[str, Any]] = []  # each value, or its id, under the last part of its name
        self.code: set[types.CodeType] = set()
        self.parameters: list[ms.Parameter] = []
        self.constants: list[tuple[str, ms.Tensor]] = []  # the tensors that are no Parameter
        self.opaque: set[str] = set()  # the names of what has a state that cannot be read
        self._seen: dict[int, Any] = {}  # holds each object, so that no other gets its id
        self._pending = deque(roots.items())
        while self._pending:
            self._take(*self._pending.popleft())
            if len(self.key) > _MOST_VALUES:
                raise NotCompilable(f"it can reach more than {_MOST_VALUES} Python values")

    def _take(self, name: str, value: Any) -> None:
        if isinstance(value, _PLAIN):
            self.key.append((name, (type(value), value)))
        elif isinstance(value, (types.MethodType, staticmethod, classmethod)):
            self._pending += [(name, value.__func__), (name, getattr(value, "__self__", None))]
        elif isinstance(value, np.ndarray):
            self.key.append((name, (value.shape, value.dtype, value.tobytes())))
        else:
            self.key.append((name, _identity(value)))
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                self._open(name, value)

    def _open(self, name: str, value: Any) -> None:
        if isinstance(value, ms.Parameter):
            self.parameters.append(value)
            self.key.append((name, (value.requires_grad, value.shape, value.dtype)))
        elif isinstance(value, ms.Tensor):
            self.constants.append((name, value))
        elif isinstance(value, nn.Cell):
            self._open_cell(name, value)
        elif isinstance(value, dict):
            self._pending += [(name, part) for pair in value.items() for part in pair]
        elif isinstance(value, (list, tuple, set, frozenset, deque)):
            self._pending += [(name, item) for item in value]
        elif isinstance(value, functools.partial):
            self._pending.append((name, (value.func, value.args, value.keywords)))
        elif isinstance(value, property):
            self._pending.append((name, value.fget))
        elif isinstance(value, types.FunctionType):
            self._open_function(name, value)
        elif isinstance(value, types.ModuleType):
            self._open_module(name, value)
        elif isinstance(value, type) and _is_readable(value.__module__):
            self._open_class(name, value)
        elif isinstance(value, type) or inspect.isroutine(value):
            self._trust(name, _module_of(value))
        elif not isinstance(value, ops.Primitive):
            self._open_object(name, value)

    def _trust(self, name: str, module: str) -> None:
        if not _is_trusted(module):
            self.opaque.add(name)

    def _follow(self, attributes: dict[str, Any]) -> None:
        self._pending += [(key, item) for key, item in attributes.items() if key in self._names]

    def _open_class(self, name: str, kind: type) -> None:
        is_built_here = name == kind.__name__
        for key, item in vars(kind).items():
            is_special = key == "construct" or (key.startswith("__") and inspect.isfunction(item))
            if is_built_here if key == "__init__" else is_special or key in self._names:
                self._pending.append((key, item))
        self._pending += [(name, base) for base in kind.__bases__]

    def _open_cell(self, name: str, cell: nn.Cell) -> None:
        if has_backward_hooks(cell):
            raise NotCompilable(f"a graph would not call the backward hook of `{name}`")
        if isinstance(cell, (nn.SequentialCell, nn.CellList)) and any(map(_has_own_hooks, own_cells(cell).values())):
            raise NotCompilable(f"a graph would not call the forward hook of a layer in `{name}`")
        kind: type = type(cell)
        shows_its_reads = _has_only_readable_code(kind) and "getattr" not in self._names
        machinery = _cell_machinery()
        for key, item in vars(cell).items():
            if key in machinery:
                continue
            is_setting = not key.startswith("_") and not shows_its_reads
            if is_setting or key in self._names or key == "training":
                self._pending.append((key, item))
        for held in (own_cells(cell), own_parameters(cell), own_buffers(cell)):
            self._pending += held.items()
        self._pending += [("hook", hook) for hook in _hooks_of(cell)]
        self._pending.append((name, type(cell)))

    def _open_function(self, name: str, function: Any) -> None:
        if hasattr(function, "uncompiled"):
            self._pending.append((name, function.uncompiled))
        elif not _is_readable(_module_of(function)):
            self._trust(name, _module_of(function))
        elif hasattr(function, "__wrapped__"):  # MindSpore's parser skips the decorator
            self.opaque.add(name)
        else:
            code = function.__code__
            self.code.add(code)
            self._names.update(_names_in(code))
            self._pending += [(key, function.__globals__.get(key)) for key in _globals_in(code)]
            self._pending += _closure_of(function)
            self._pending.append((name, (function.__defaults__, function.__kwdefaults__)))

    def _open_module(self, name: str, module: types.ModuleType) -> None:
        if _is_readable(module.__name__):
            self._follow(vars(module))
        else:
            self._trust(name, module.__name__)
        if module is np:
            self.opaque.add("random")

    def _open_object(self, name: str, value: Any) -> None:
        module = type(value).__module__
        if hasattr(value, "__dict__") and (_is_readable(module) or _is_trusted(module) or module in _SETTINGS):
            self._follow(vars(value))
            if _is_readable(module):
                self._pending.append((name, type(value)))
        elif not callable(value) or not _is_trusted(module):
            self.opaque.add(name)


def _identity(value: Any) -> Any:
    """What stands for an object, apart from its contents. A loop may make equal containers and functions anew."""
    if isinstance(value, (dict, list, tuple, set, frozenset, deque)):
        return type(value), len(value)
    return value.__code__ if isinstance(value, types.FunctionType) else id(value)


def _closure_of(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            yield name, cell.cell_contents
        except ValueError:  # it has no value yet
            yield name, None
