"""Finding and replacing the tensors in what layers take and return."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from porter.runtime import is_tensor
from porter.runtime.tensors import is_model

_DEEPEST = 8  # also ends cycles
_PLAIN = (bool, int, float, str, type(None))
Undo = list[Callable[[], None]]


def is_dense(value: Any) -> bool:
    return is_tensor(value) and not (hasattr(type(value), "is_sparse") and "sparse" in str(value.layout))


def _is_record(value: Any) -> bool:
    return isinstance(value, SimpleNamespace) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, (list, tuple)):
        return list(enumerate(value))
    if isinstance(value, Mapping):
        return list(value.items())
    if not _is_record(value) or is_model(value):
        return []
    names = list(vars(value)) if isinstance(value, SimpleNamespace) else [f.name for f in dataclasses.fields(value)]
    return [(name, getattr(value, name, None)) for name in names]


def tensors_in(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each tensor with its place, such as `1.logits`, in the order that `replace_tensors` visits them."""
    if is_dense(value):
        yield name, value
    elif depth < _DEEPEST:
        for key, part in _parts(value):
            yield from tensors_in(part, f"{name}.{key}" if name else str(key), depth + 1)


def results_in(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Like `tensors_in`, for the model's own result: numbers, arrays and the contents of any object count too."""
    if is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
        yield name, value
    elif isinstance(value, (bool, int, float, np.number)):
        yield name, np.asarray(value, "float32" if isinstance(value, float) else None)
    elif depth < _DEEPEST and not callable(value) and not inspect.ismodule(value):
        for key, part in _parts(value) or getattr(value, "__dict__", {}).items():
            yield from results_in(part, f"{name}.{key}" if name else str(key), depth + 1)


def replace_tensors(value: Any, new: Iterator[Any], undo: Undo | None = None, depth: int = 0) -> Any:
    """`value` with its tensors taken from `new`.

    With `undo`, mutable containers are changed in place, because a layer may write to its caller's list.
    """
    if is_dense(value):
        return next(new)
    old = dict(_parts(value)) if depth < _DEEPEST else {}
    parts = {key: replace_tensors(part, new, undo, depth + 1) for key, part in old.items()}
    changed = {key: part for key, part in parts.items() if part is not old[key]}
    if not changed:
        return value
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(list(parts.values()))
    if isinstance(value, Mapping) and not isinstance(value, MutableMapping):
        return parts
    target = value if undo is not None else copy.copy(value)
    for key, part in changed.items():
        _set(target, key, part)
    if undo is not None:
        undo.append(lambda: _put_back(value, {id(part): old[key] for key, part in changed.items()}))
    return target


def _set(container: Any, key: Any, part: Any) -> None:
    if isinstance(container, (list, MutableMapping)):
        container[key] = part
    else:
        object.__setattr__(container, key, part)


def _put_back(container: Any, originals: dict[int, Any]) -> None:
    for key, part in _parts(container):
        if id(part) in originals:
            _set(container, key, originals[id(part)])


def form_of(value: Any, depth: int = 0) -> Any:
    """The nesting of `value` as JSON, with a hole for each tensor; None if it holds more than plain containers."""
    if is_dense(value):
        return {"tensor": None}
    if isinstance(value, np.generic) and isinstance(value.item(), _PLAIN):
        value = value.item()
    if isinstance(value, _PLAIN):
        return {"plain": value}
    is_mapping = isinstance(value, dict) and all(isinstance(key, (str, int)) for key in value)
    if depth >= _DEEPEST or not (is_mapping or isinstance(value, (list, tuple))) or hasattr(value, "_fields"):
        return None
    parts = [[key, form_of(part, depth + 1)] for key, part in _parts(value)]
    kind = "dict" if is_mapping else "list" if isinstance(value, list) else "tuple"
    return None if any(form is None for _, form in parts) else {kind: parts}


def fill_form(form: Any, tensors: Iterator[Any]) -> Any:
    ((kind, content),) = form.items()
    if kind in ("tensor", "plain"):
        return next(tensors) if kind == "tensor" else content
    parts = {key: fill_form(part, tensors) for key, part in content}
    return parts if kind == "dict" else list(parts.values()) if kind == "list" else tuple(parts.values())


@lru_cache(maxsize=512)
def _parameters(method: Any) -> tuple[inspect.Parameter, ...]:
    try:
        return tuple(inspect.signature(method).parameters.values())[1:]
    except (TypeError, ValueError):
        return ()


class Arguments:
    """A call's arguments by name, in the order of the signature, however they were passed."""

    def __init__(self, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._signature = _parameters(method)
        positional = [p.name for p in self._signature if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._positional = [*positional, *map(str, range(len(positional), len(args)))][: len(args)]
        rank = {parameter.name: index for index, parameter in enumerate(self._signature)}
        self._keywords = sorted(kwargs, key=lambda name: rank.get(name, len(rank)))
        self.named = dict(zip(self._positional, args, strict=True)) | {name: kwargs[name] for name in self._keywords}

    def split(self) -> tuple[list[Any], dict[str, Any]]:
        return [self.named[name] for name in self._positional], {name: self.named[name] for name in self._keywords}

    def options(self) -> dict[str, Any]:
        defaults = {p.name: [p.default, False] for p in self._signature if isinstance(p.default, _PLAIN)}
        passed = {name: [value, True] for name, value in self.named.items() if isinstance(value, _PLAIN)}
        return {name: option for name, option in defaults.items() if name not in self.named} | passed
