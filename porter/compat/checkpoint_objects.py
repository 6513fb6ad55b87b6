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
from .stored_values import SavedObject, StateForm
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


def _filled(instance: Any, attributes: dict[str, Any]) -> Any:
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)  # also where the class is frozen
    return instance


def _plain_value(saved: SavedObject) -> Any:
    value = _PLAIN_CLASSES[saved.name](*saved.arguments)
    if saved.elements:  # of a deque
        value.extend(saved.elements)
    return value


def _dataclass_from_list(kind: type, saved: SavedObject) -> Any:
    if not dataclasses.is_dataclass(kind) or "__slots__" not in vars(kind):  # any other list is its own design
        return None
    names = [field.name for field in dataclasses.fields(kind)]
    if len(names) != len(saved.attributes):
        return None
    return _filled(object.__new__(kind), dict(zip(names, saved.attributes.values())))


def _ordinary_instance(kind: type, saved: SavedObject) -> Any:
    if issubclass(kind, dict):
        base: Any = collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict
        instance = base.__new__(kind)
        base.update(instance, saved.items)
    elif issubclass(kind, list):
        instance = list.__new__(kind)
        list.extend(instance, saved.elements)
    else:
        instance = object.__new__(kind)
    return _filled(instance, saved.attributes)


def rebuilt_object(saved: SavedObject, trusted: bool) -> Any:
    """The object in its own class, or None if that takes more than its data."""
    if saved.name in _PLAIN_CLASSES:
        return _plain_value(saved)
    kind = _imported_class(saved)
    if kind is None:
        return None
    if saved.is_called:
        only_stores_its_argument = issubclass(kind, enum.Enum) or saved.name in OMEGACONF_CLASSES
        return kind(*saved.arguments) if only_stores_its_argument else None
    if saved.state_form is StateForm.LIST:
        return _dataclass_from_list(kind, saved)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, saved.arguments)
    needs_its_code = hasattr(kind, "__setstate__") or saved.arguments
    is_allowed = trusted or kind in get_safe_globals() or dataclasses.is_dataclass(kind)
    if needs_its_code or not is_allowed:
        return None
    return _ordinary_instance(kind, saved)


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
