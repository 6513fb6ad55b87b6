"""For code that asks a value about itself: its class, its members by name, and its dtype as text."""

from __future__ import annotations

import functools
import sys
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .creation import FloatTensor
from .layer_classes import class_name, is_stock, overrides
from .layer_names import torch_names

_CELL_METHODS = {"forward": "construct", "train": "set_train", "extra_repr": "extend_repr"}


class _StandsForBase(type(ms.Tensor)):  # type: ignore[misc]
    """Makes a class with a `_build` of its own count as its first base. Classes derived from that one are ordinary."""

    def _meant(cls) -> Any:
        return cls.__bases__[0] if "_build" in vars(cls) else cls

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if "_build" in vars(cls):
            return cls._build(*args, **kwargs)
        return super().__call__(*args, **kwargs)

    def __instancecheck__(cls, value: object) -> bool:
        return cls.__subclasscheck__(type(value))

    def __subclasscheck__(cls, kind: type) -> bool:
        return any(base is cls._meant() for base in kind.__mro__)

    @property
    def dtype(cls) -> Any:
        """For `x.type(Tensor)`."""
        return ms.float32

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls._meant()

    def __hash__(cls) -> int:
        return type.__hash__(cls._meant())


class TensorClass(ms.Tensor, metaclass=_StandsForBase):
    """`torch.Tensor` in a variable: calls take PyTorch's arguments, and type tests see `ms.Tensor`."""

    _build = FloatTensor


class ParameterClass(ms.Parameter, ms.Tensor, metaclass=_StandsForBase):
    """The same for `nn.Parameter`."""

    @staticmethod
    def _build(data: Any = None, requires_grad: bool = True) -> ms.Parameter:
        return ms.Parameter(ops.zeros(0) if data is None else data, requires_grad=bool(requires_grad))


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
    if not isinstance(value, nn.Cell):
        return kind
    name = class_name(value)
    return getattr(package, f"Mint{name}", None) or getattr(package, name, kind)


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


class _DtypeName(str):
    __repr__ = str.__str__  # a dtype shows no quotes


def named_dtype(value: Any) -> Any:
    """PyTorch's text for a dtype, such as "torch.float32"; anything else as it is."""
    return _DtypeName(f"torch.{str(value).lower()}") if isinstance(value, ms.Type) else value
