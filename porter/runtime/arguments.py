"""A call's arguments by name, and nested values as JSON with a hole for each tensor."""

import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from porter.runtime.tensors import Nested, Tensor, is_dense
from porter.runtime.values import DEEPEST, parts_of

Plain = bool | int | float | str | None
# One of {"tensor": None}, {"plain": value}, or {"list" | "tuple" | "dict": [[key, form], ...]}.
ValueForm = dict[str, Any]


def form_of(value: Nested, depth: int = 0) -> ValueForm | None:
    """None if the value holds more than tensors and plain values in plain containers."""
    if is_dense(value):
        return {"tensor": None}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Plain):
        return {"plain": value}
    kind = _container_kind(value)
    if kind is None or depth >= DEEPEST:
        return None
    parts = [[key, form_of(part, depth + 1)] for key, part in parts_of(value).items()]
    if any(form is None for _, form in parts):
        return None
    return {kind: parts}


def _container_kind(value: Nested) -> str | None:
    if isinstance(value, dict) and all(isinstance(key, str | int) for key in value):
        return "dict"
    if isinstance(value, list):
        return "list"
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return "tuple"
    return None


def fill_form(form: ValueForm, tensors: Iterator[Tensor]) -> Nested:
    ((kind, content),) = form.items()
    if kind == "tensor":
        return next(tensors)
    if kind == "plain":
        return content
    parts = {key: fill_form(part, tensors) for key, part in content}
    if kind == "dict":
        return parts
    return list(parts.values()) if kind == "list" else tuple(parts.values())


class PlainOption(NamedTuple):
    """An argument that is no tensor or container."""

    value: Plain
    is_passed: bool  # and not a default


@lru_cache(maxsize=512)
def _parameters_after_self(method: Callable[..., Nested]) -> tuple[inspect.Parameter, ...]:
    try:
        return tuple(inspect.signature(method).parameters.values())[1:]
    except (TypeError, ValueError):
        return ()


class NamedArguments:
    """In the order of the signature, however they were passed. Those that go to `*args` are named by position."""

    def __init__(self, method: Callable[..., Nested], args: tuple[Nested, ...], kwargs: dict[str, Nested]) -> None:
        self._parameters = _parameters_after_self(method)
        names = [one.name for one in self._parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        self._positional = [names[index] if index < len(names) else str(index) for index in range(len(args))]
        rank = {parameter.name: index for index, parameter in enumerate(self._parameters)}
        self._keywords = sorted(kwargs, key=lambda name: rank.get(name, len(rank)))
        self.named = dict(zip(self._positional, args, strict=True))
        self.named |= {name: kwargs[name] for name in self._keywords}

    def split(self) -> tuple[tuple[Nested, ...], dict[str, Nested]]:
        args = tuple(self.named[name] for name in self._positional)
        return args, {name: self.named[name] for name in self._keywords}

    def options(self) -> dict[str, PlainOption]:
        options = {}
        for parameter in self._parameters:
            if parameter.name not in self.named and isinstance(parameter.default, Plain):
                options[parameter.name] = PlainOption(parameter.default, is_passed=False)
        for name, value in self.named.items():
            if isinstance(value, Plain):
                options[name] = PlainOption(value, is_passed=True)
        return options
