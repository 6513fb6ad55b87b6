"""A layer's class as PyTorch would show it: its name, tests of it, and the methods that it overrides."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn

_TORCH_CLASS_NAMES = {
    "Cell": "Module",
    "CellDict": "ModuleDict",
    "CellList": "ModuleList",
    "SequentialCell": "Sequential",
    "Dense": "Linear",
    "Conv1dTranspose": "ConvTranspose1d",
    "Conv2dTranspose": "ConvTranspose2d",
    "Conv3dTranspose": "ConvTranspose3d",
    "MultilabelMarginLoss": "MultiLabelMarginLoss",
    "SeLU": "SELU",
    "HShrink": "Hardshrink",
    "HSigmoid": "Hardsigmoid",
    "HSwish": "Hardswish",
    "SoftShrink": "Softshrink",
}

# MindSpore's classes that are the base of many layers, and so stand for none of them.
_SHARED_BASES = ("Cell", "LossBase", "_BatchNorm")


def is_stock(kind: type) -> bool:
    """MindSpore's or this package's, and not the user's."""
    return kind.__module__.startswith(("mindspore.", f"{__package__}."))


def stock_class_names(layer: object) -> list[str]:
    """Of the layer's class and its bases, nearest first."""
    return stock_names_of(type(layer))


def stock_names_of(kind: type) -> list[str]:
    return [_own_name(base) for base in kind.__mro__ if is_stock(base)]


def _own_name(kind: type) -> str:
    """mint's classes have the names of `nn`'s, and other attributes."""
    return f"mint.{kind.__name__}" if kind.__module__.startswith("mindspore.mint.") else kind.__name__


def class_name(value: object) -> str:
    return name_of_class(type(value))


def name_of_class(kind: type) -> str:
    """As PyTorch calls it."""
    if not is_stock(kind):
        return kind.__name__
    name = kind.__name__.removeprefix("Mint").removesuffix("Ext")
    return _TORCH_CLASS_NAMES.get(name, name)


def _stock_class(kind: Any) -> Any:
    """The MindSpore layer that a class of this package stands in for."""
    if not (isinstance(kind, type) and kind.__module__.startswith(f"{__package__}.")):
        return kind
    stock = next((base for base in kind.__mro__ if base.__module__.startswith("mindspore.")), nn.Cell)
    return kind if stock.__name__ in _SHARED_BASES else stock


def _are_twins(one: type, other: Any) -> bool:
    """Do both stand for one layer of PyTorch's, as mint's class and the portable one do?"""
    are_layers = all(isinstance(kind, type) and issubclass(kind, nn.Cell) and is_stock(kind) for kind in (one, other))
    return are_layers and name_of_class(one) == name_of_class(other)


class _OnlyIterable:
    """Has the protocols of PyTorch's ModuleList and Sequential."""

    def __iter__(self) -> Any:
        return iter(())

    def __len__(self) -> int:
        return 0


_ONLY_ITERABLE = _OnlyIterable()


def is_instance(value: object, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(is_instance(value, kind) for kind in kinds)
    if isinstance(value, (nn.CellList, nn.SequentialCell)) and isinstance([], kinds):  # a CellList is a real list
        return isinstance(_ONLY_ITERABLE, kinds)
    return isinstance(value, _stock_class(kinds)) or any(_are_twins(base, kinds) for base in type(value).__mro__)


def is_iterable(value: object) -> bool:
    return isinstance(value, nn.SequentialCell) or hasattr(value, "__iter__")


def is_subclass(kind: type, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(is_subclass(kind, one) for one in kinds)
    return issubclass(kind, _stock_class(kinds)) or any(_are_twins(base, kinds) for base in kind.__mro__)


def is_exactly(value: object, *kinds: type) -> bool:
    """`type(value) in kinds`."""
    own = type(value)
    return _stock_class(own) in map(_stock_class, kinds) or any(_are_twins(own, kind) for kind in kinds)


def overrides(layer: object, method: str) -> bool:
    return any(method in vars(kind) and not is_stock(kind) for kind in type(layer).__mro__)


def run_apply_overrides(cell: nn.Cell, dtype: Any) -> None:
    """After a cast: a layer may override `_apply` to have its plain tensors cast along with its parameters."""

    def cast(tensor: ms.Tensor) -> ms.Tensor:
        return tensor.to(dtype) if tensor.is_floating_point() and tensor.dtype != dtype else tensor

    if any(overrides(layer, "_apply") for _, layer in cell.cells_and_names()):
        cell._apply(cast)
