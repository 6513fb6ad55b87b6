"""Rebuilding the objects that PyTorch pickled beside the weights, from their data alone.

No module is imported and no function is called because a file names it. An object gets its own class if the program
has imported that, and a stand-in with its data otherwise.
"""

from __future__ import annotations

import collections
import dataclasses
import datetime
import enum
import sys
from typing import Any, NoReturn

from mindspore import nn

from .allowed_globals import get_safe_globals
from .stored_values import SavedObject
from .torch_pickles import OMEGACONF_CLASSES

_PLAIN_CLASSES: dict[str, Any] = {
    "builtins.complex": complex,
    "builtins.range": range,
    "builtins.slice": slice,
    "collections.deque": collections.deque,
    "datetime.date": datetime.date,
    "datetime.time": datetime.time,
    "datetime.datetime": datetime.datetime,
    "datetime.timedelta": datetime.timedelta,
    "datetime.timezone": datetime.timezone,
}


class UnbuiltObject:
    """Stands for a pickled object whose class is not at hand. It has the object's attributes, and no methods."""

    def __init__(self, what: str, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _unbuilt=what)

    def __repr__(self) -> str:
        return f"<the saved attributes of {vars(self)['_unbuilt']}>"


class UnbuiltMapping(dict):  # type: ignore[type-arg]
    """Stands for a subclass of dict. Most are settings, whose items also read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class UnbuiltLayer(nn.Cell):
    """Stands for a pickled PyTorch layer or model. It has the attributes and the `state_dict`, but cannot be run."""

    def __init__(self, saved: SavedObject) -> None:
        super().__init__(auto_prefix=False)
        self.saved_class = saved.name
        fields = saved.attributes
        for name, parameter in fields.get("_parameters", {}).items():
            if parameter is not None:
                self.insert_param_to_cell(name, parameter)
        for name, buffer in fields.get("_buffers", {}).items():
            self.register_buffer(name, buffer, name not in fields.get("_non_persistent_buffers_set", ()))
        for name, child in fields["_modules"].items():
            self.insert_child_to_cell(name, child)
        for name, value in fields.items():
            if not name.startswith("_") and not hasattr(self, name):
                self.__dict__[name] = value

    def construct(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"This {self.saved_class} was pickled by PyTorch, and its code is not in the file. "
            "Build the ported model, and give its load_state_dict this object's state_dict()."
        )


def _imported_class(saved: SavedObject) -> type | None:
    found: Any = sys.modules.get(saved.module)
    for name in saved.qualname.split("."):
        found = getattr(found, "__dict__", {}).get(name)  # not getattr: a module may import on demand
    return found if isinstance(found, type) else None


def _enum_member(saved: SavedObject) -> Any:
    kind = _imported_class(saved)
    if kind is not None and issubclass(kind, enum.Enum):
        return kind(*saved.arguments)
    return None


def _filled(instance: Any, saved: SavedObject) -> Any:
    for name, value in saved.attributes.items():
        object.__setattr__(instance, name, value)  # also where the class is frozen
    return instance


def rebuilt_object(saved: SavedObject, trusted: bool) -> Any:
    """The object in its own class, or None if that takes more than its data."""
    if saved.name in _PLAIN_CLASSES:
        value = _PLAIN_CLASSES[saved.name](*saved.arguments)
        if saved.elements:
            value.extend(saved.elements)
        return value
    if saved.name in OMEGACONF_CLASSES:
        omegaconf = sys.modules.get("omegaconf")
        return omegaconf and getattr(omegaconf, saved.qualname)(*saved.arguments)
    if saved.is_called:
        return _enum_member(saved)
    kind = _imported_class(saved)
    if kind is None or hasattr(kind, "__setstate__"):
        return None
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, saved.arguments)
    is_allowed = trusted or kind in get_safe_globals() or dataclasses.is_dataclass(kind)
    if not is_allowed or saved.arguments:
        return None
    if issubclass(kind, dict):
        mapping = _filled(dict.__new__(kind), saved)
        base = collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict
        base.update(mapping, saved.items)
        return mapping
    if issubclass(kind, list):
        sequence = _filled(list.__new__(kind), saved)
        list.extend(sequence, saved.elements)
        return sequence
    return _filled(object.__new__(kind), saved)


def _with_attribute_access(settings: Any) -> Any:
    if isinstance(settings, dict):
        return UnbuiltMapping({key: _with_attribute_access(value) for key, value in settings.items()})
    if isinstance(settings, list):
        return [_with_attribute_access(element) for element in settings]
    return settings


def stand_in_for(saved: SavedObject) -> Any:
    """The data of an object whose class cannot be used."""
    if saved.is_called:  # an enum's value, or OmegaConf's settings
        return _with_attribute_access(saved.arguments[0])
    if saved.items:
        return UnbuiltMapping(saved.items)
    if saved.elements:
        return saved.elements
    if saved.arguments:  # a named tuple
        return saved.arguments
    return UnbuiltObject(saved.name, saved.attributes)
