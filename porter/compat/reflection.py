"""For code that asks a value about itself: its class, its members by name, and its dtype as text."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

import mindspore as ms
from mindspore import nn, ops

from .creation import FloatTensor
from .layer_classes import class_name, is_stock, overrides
from .layer_names import torch_names

_CELL_METHODS = {"forward": "construct", "train": "set_train", "extra_repr": "extend_repr"}


class _ClassValue:
    """A class in a variable: calls take PyTorch's arguments, and type tests see MindSpore's class."""

    def __init__(self, name: str, kind: type, build: Callable[..., Any]) -> None:
        self.__name__ = name
        self._kind = kind
        self._build = build

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._build(*args, **kwargs)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self._kind)

    def __subclasscheck__(self, kind: Any) -> bool:
        return kind is self or issubclass(kind, self._kind)

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (self._kind,)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._kind

    def __hash__(self) -> int:
        return hash(self._kind)

    def __or__(self, other: Any) -> Any:
        return self._kind | other

    def __ror__(self, other: Any) -> Any:
        return other | self._kind

    def __deepcopy__(self, memo: Any) -> _ClassValue:
        return self

    @property
    def dtype(self) -> Any:
        """For `x.type(Tensor)`."""
        return ms.float32


def _new_parameter(data: Any = None, requires_grad: bool = True) -> ms.Parameter:
    return ms.Parameter(ops.zeros(0) if data is None else data, requires_grad=bool(requires_grad))


TensorClass = _ClassValue("Tensor", ms.Tensor, FloatTensor)
ParameterClass = _ClassValue("Parameter", ms.Parameter, _new_parameter)


def class_of(value: Any) -> Any:
    """`type(value)`, as the port spells that class where it is a value.

    There `nn.BatchNorm2d` is `ms_compat.BatchNorm2d`, although most layers are built from the stock class.
    A class that this package does not export is one that the port never names.
    """
    kind = type(value)
    package = sys.modules[__package__]
    if isinstance(value, ms.Parameter):  # each has a class of its own
        return getattr(package, "ParameterClass", ms.Parameter)
    if not is_stock(kind):
        return kind
    if isinstance(value, ms.Tensor):
        return getattr(package, "TensorClass", kind)
    return getattr(package, class_name(value), kind) if isinstance(value, nn.Cell) else kind


def has_member(value: Any, name: str, *owners: type) -> bool:
    """`hasattr`, for a member that PyTorch gives to what `owners` stand for."""
    return isinstance(value, owners) or hasattr(value, name)


def _name_on_cell(cell: Any, name: str) -> str:
    if name in _CELL_METHODS:
        return _CELL_METHODS[name]
    is_reserved = hasattr(cell, name) and hasattr(cell, f"{name}_")  # the user's `phase` has become `phase_`
    return f"{name}_" if is_reserved else name


class _ByName:
    __slots__ = ("_members", "_value")

    def __init__(self, value: Any, members: dict[str, Any]) -> None:
        object.__setattr__(self, "_value", value)
        object.__setattr__(self, "_members", members)

    def __getattr__(self, name: str) -> Any:
        value, member = self._value, self._members.get(name)
        is_own = isinstance(value, nn.Cell) and (name in vars(value) or overrides(value, name))
        if member is not None and not is_own:
            return member.__get__(value) if isinstance(member, property) else functools.partial(member, value)
        if not isinstance(value, ms.Tensor):
            return getattr(torch_names(value), _name_on_cell(value, name))
        if callable(getattr(ms.Tensor, name, None)) and not name.startswith("_"):  # it may mean something else here
            raise NotImplementedError(f"Tensor.{name} is not among the methods given to ms_compat.by_name; add it")
        return getattr(value, name)

    def __setattr__(self, name: str, new: Any) -> None:
        if isinstance(self._value, ms.Tensor):
            setattr(self._value, name, new)
        else:
            setattr(torch_names(self._value), _name_on_cell(self._value, name), new)


def by_name(value: Any, tensor: dict[str, Any] | None = None, cell: dict[str, Any] | None = None) -> Any:
    """A view of a tensor, a Cell or a class of Cells whose members go by PyTorch's names; anything else as it is.

    `tensor` and `cell` hold the ported methods and properties that the code may ask for.
    """
    if isinstance(value, ms.Tensor):
        return _ByName(value, tensor or {})
    if isinstance(value, nn.Cell):
        return _ByName(value, cell or {})
    is_cell_class = isinstance(value, type) and issubclass(value, nn.Cell)
    return _ByName(value, {}) if is_cell_class else value


def named_dtype(value: Any) -> Any:
    """PyTorch's text for a dtype, such as "torch.float32"; anything else as it is."""
    return f"torch.{str(value).lower()}" if isinstance(value, ms.Type) else value
