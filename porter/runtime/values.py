"""Finding and replacing the tensors in what layers take and return, and in batches."""

import copy
import dataclasses
import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from porter.runtime.tensors import Array, Nested, Tensor, is_dense, is_model, is_tensor

Key: TypeAlias = Any  # an index, a mapping's key or an attribute's name
Undo = list[Callable[[], None]]

DEEPEST = 8  # no model nests its results further, and the limit ends cycles
SEQUENCES = (list, tuple, deque)


def parts_of(value: Nested) -> dict[Key, Nested]:
    """The items of a container, or the fields of a dataclass or namespace. Anything else has none."""
    if isinstance(value, SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and not is_model(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {}


def attributes_of(value: object) -> dict[str, Nested]:
    """What an object of any class holds, in its dict and its slots. Functions, classes and modules hold no data."""
    if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value) or is_model(value):
        return {}
    found = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        if "__slots__" not in vars(kind):
            continue
        for name, member in vars(kind).items():
            if inspect.ismemberdescriptor(member) and hasattr(value, name):
                found[name] = getattr(value, name)
    return found


def _place(outer: str, key: Key) -> str:
    return f"{outer}.{key}" if outer else str(key)


def tensors_in(value: Nested, place: str = "", depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    """Each tensor with its place, such as `1.logits`, in the order that `replace_tensors` visits them."""
    if is_dense(value):
        yield place, value
    elif depth < DEEPEST:
        for key, part in parts_of(value).items():
            yield from tensors_in(part, _place(place, key), depth + 1)


def tensor_list(value: Nested) -> list[Tensor]:
    return [tensor for _, tensor in tensors_in(value)]


def results_in(value: Nested, place: str = "", depth: int = 0) -> Iterator[tuple[str, Tensor | Array]]:
    """For a model's own result, numbers, arrays and the contents of any object count too."""
    if is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
        yield place, value
    elif isinstance(value, float):
        yield place, np.asarray(value, "float32")
    elif isinstance(value, int | np.number):
        yield place, np.asarray(value)
    elif depth < DEEPEST and not callable(value):
        for key, part in (parts_of(value) or attributes_of(value)).items():
            yield from results_in(part, _place(place, key), depth + 1)


def map_tensors(value: Nested, change: Callable[[Tensor], Tensor]) -> Nested:
    return replace_tensors(value, map(change, tensor_list(value)))


def replace_tensors(value: Nested, new: Iterator[Tensor], undo: Undo | None = None, depth: int = 0) -> Nested:
    """`value` with its tensors taken from `new`.

    With `undo`, mutable containers are changed in place, because a layer may write to its caller's list.
    """
    if is_dense(value):
        return next(new)
    if depth >= DEEPEST:
        return value
    old_parts = parts_of(value)
    new_parts = {key: replace_tensors(part, new, undo, depth + 1) for key, part in old_parts.items()}
    changed = {key: part for key, part in new_parts.items() if part is not old_parts[key]}
    if not changed:
        return value
    if _is_frozen(value):
        return with_items(value, new_parts)
    if undo is None:
        value = copy.copy(value)
    else:
        originals = {id(part): old_parts[key] for key, part in changed.items()}
        undo.append(lambda: _put_back(value, originals))
    for key, part in changed.items():
        _set(value, key, part)
    return value


def with_items(container: Nested, items: dict[Key, Nested]) -> Nested:
    """A sequence or mapping like `container` that holds other items. A subclass's constructor is not called."""
    if isinstance(container, tuple):
        return _tuple_like(container, list(items.values()))
    if _is_frozen(container):
        return items
    other = copy.copy(container)
    if isinstance(other, MutableSequence):
        other.clear()
        other.extend(items.values())
        return other
    for key in [key for key in other if key not in items]:
        del other[key]
    for key, item in items.items():
        other[key] = item
    return other


def _tuple_like(model: tuple[Nested, ...], items: list[Nested]) -> Nested:
    kind = type(model)
    if hasattr(kind, "n_fields"):  # written in C, as torch.return_types are
        return kind(items)
    other = tuple.__new__(kind, items)
    if hasattr(model, "__dict__"):
        vars(other).update(vars(model))
    return other


def _is_frozen(container: Nested) -> bool:
    is_read_only_mapping = isinstance(container, Mapping) and not isinstance(container, MutableMapping)
    return is_read_only_mapping or isinstance(container, tuple)


def _set(container: Nested, key: Key, part: Nested) -> None:
    if isinstance(container, MutableSequence | MutableMapping):
        container[key] = part
    else:
        object.__setattr__(container, key, part)  # also for a frozen dataclass


def _put_back(container: Nested, originals: dict[int, Nested]) -> None:
    for key, part in parts_of(container).items():
        if id(part) in originals:
            _set(container, key, originals[id(part)])
