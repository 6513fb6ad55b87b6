"""A batch as plain data that crosses to the other framework, whatever classes the script keeps it in."""

import enum
import sys
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from porter.runtime.differences import largest_gap, peak
from porter.runtime.failures import is_users_file
from porter.runtime.tensors import Array, Framework, Nested, dtype_name, is_tensor, to_numpy, to_tensor
from porter.runtime.values import DEEPEST, SEQUENCES, Key, attributes_of, parts_of, with_items

_PIXEL_TOLERANCE = 1e-4  # of the largest value: the frameworks resize and normalise with their own rounding
_PLAIN = (str, bytes, int, float, bool, type(None))
_DATA_SOURCES = {"Dataset", "DataLoader"}  # a batch may refer to them, and they may be of any size


@dataclass
class PackedTensor:
    array: Array
    dtype: str


@dataclass
class PackedObject:
    """A container, an object with attributes, or both."""

    is_mapping: bool = False
    items: dict[Key, Nested] | None = None  # None if it is no container
    attributes: dict[str, Nested] = field(default_factory=dict)

    def parts(self) -> dict[str, Nested]:
        """Under the text that reaches each, such as `[0]` or `.images`."""
        items = {f"[{key!r}]": item for key, item in (self.items or {}).items()}
        return items | {f".{name}": value for name, value in self.attributes.items()}


@dataclass
class Unpackable:
    """The port keeps its own."""

    may_be_data: bool  # and is not, say, a function or a dtype


def pack(value: Nested, around: tuple[int, ...] = ()) -> Nested:
    if is_tensor(value):
        return PackedTensor(to_numpy(value), dtype_name(value))
    if type(value) in _PLAIN or (isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject):
        return value
    if id(value) in around or _is_no_data(value):
        return Unpackable(may_be_data=False)
    if len(around) >= DEEPEST:
        return Unpackable(may_be_data=True)
    around = (*around, id(value))
    packed = PackedObject(is_mapping=isinstance(value, Mapping))
    if _is_container(value):
        packed.items = {key: pack(item, around) for key, item in parts_of(value).items()}
    if packed.items is None or isinstance(value, (*SEQUENCES, dict)):  # any other mapping's attributes are its items
        packed.attributes = {name: pack(part, around) for name, part in attributes_of(value).items()}
    # A library's object, such as an image, may keep its data out of sight.
    if packed.items is not None or _holds_arrays(packed) or (packed.attributes and _is_users_class(type(value))):
        return packed
    return Unpackable(may_be_data=True)


def _is_container(value: Nested) -> bool:
    if isinstance(value, SEQUENCES):
        return True
    if isinstance(value, MutableMapping) or (isinstance(value, Mapping) and not attributes_of(value)):
        return all(type(key) in _PLAIN for key in value)
    return False


def _is_no_data(value: Nested) -> bool:
    kind = type(value)
    if isinstance(value, enum.Enum) or any(base.__name__ in _DATA_SOURCES for base in kind.__mro__):
        return True
    is_frameworks = kind.__module__.partition(".")[0] in ("torch", "mindspore")
    return (is_frameworks or callable(value)) and not (_is_container(value) or attributes_of(value))


def _holds_arrays(packed: Nested) -> bool:
    if isinstance(packed, PackedObject):
        return any(map(_holds_arrays, packed.parts().values()))
    return isinstance(packed, PackedTensor | np.ndarray)


def _is_users_class(kind: type) -> bool:
    if kind.__module__ == "types":  # SimpleNamespace
        return True
    return is_users_file(getattr(sys.modules.get(kind.__module__), "__file__", None) or "<built in>")


class BatchMismatch(NamedTuple):
    place: str
    message: str


def first_mismatch(original: Nested, own: Nested, by_value: bool, place: str = "batch") -> BatchMismatch | None:
    """Between two packed batches. Where chance is involved, only ranks and kinds of dtypes must agree."""
    if isinstance(original, PackedTensor) and isinstance(own, PackedTensor):
        message = _tensor_mismatch(original, own, by_value)
        return BatchMismatch(place, message) if message else None
    if not (isinstance(original, PackedObject) and isinstance(own, PackedObject)):
        return None
    if original.is_mapping != own.is_mapping:
        return None
    if by_value and original.items is not None and own.items is not None and original.items.keys() != own.items.keys():
        message = f"the port's own has {len(own.items)} entries, and they are not the original's {len(original.items)}"
        return BatchMismatch(place, message)
    own_parts = own.parts()
    for step, part in original.parts().items():
        if step in own_parts and (mismatch := first_mismatch(part, own_parts[step], by_value, place + step)):
            return mismatch
    return None


def _tensor_mismatch(original: PackedTensor, own: PackedTensor, by_value: bool) -> str:
    expected, actual = original.array, own.array
    shapes_agree = expected.shape == actual.shape if by_value else expected.ndim == actual.ndim
    if not shapes_agree or expected.dtype.kind != actual.dtype.kind:
        return f"the port's own is {own.dtype} {actual.shape}, not {original.dtype} {expected.shape}"
    if not by_value:
        return ""
    allowed = _PIXEL_TOLERANCE * peak(expected) if expected.dtype.kind == "f" else 0
    gap = largest_gap(expected, actual)
    return f"the port's own values are off by up to {gap:.2g}" if gap > allowed else ""


class Unpacker:
    """Puts the original's values into the classes and dtypes of the port's own batch, which is left as it is."""

    def __init__(self, framework: Framework) -> None:
        self._framework = framework
        self.unshared = 0  # objects for which the port keeps its own

    def unpack(self, original: Nested, own: Nested) -> Nested:
        if isinstance(original, PackedTensor):
            dtype = dtype_name(own) if is_tensor(own) else original.dtype
            return to_tensor(original.array, self._framework, dtype)
        if isinstance(original, Unpackable):
            self.unshared += original.may_be_data
            return own
        if not isinstance(original, PackedObject):
            return original
        if original.items is not None:
            rebuilt = self._container(original.items, original.is_mapping, own)
        elif attributes_of(own):
            rebuilt = _blank_copy(own)
        else:
            rebuilt = None
        if rebuilt is None:
            self.unshared += 1
            return own
        self._set_attributes(rebuilt, original.attributes)
        return rebuilt

    def _container(self, items: dict[Key, Nested], is_mapping: bool, own: Nested) -> Nested:
        if not isinstance(own, Mapping if is_mapping else SEQUENCES):
            own = {} if is_mapping else []
        own_items = parts_of(own)
        # A list may be longer than the port's own, as when a random crop keeps more boxes.
        like_any = None if is_mapping or not own_items else own[-1]
        return with_items(own, {key: self.unpack(item, own_items.get(key, like_any)) for key, item in items.items()})

    def _set_attributes(self, target: Nested, attributes: dict[str, Nested]) -> None:
        own = attributes_of(target)
        for name, value in attributes.items():
            if name in own:
                object.__setattr__(target, name, self.unpack(value, own[name]))
            elif _holds_arrays(value):  # the port has another name for it
                self.unshared += 1


def _blank_copy(value: object) -> object | None:
    """Without `copy.copy`, which a class's own `__getattr__` can send into an endless recursion."""
    kind = type(value)
    built_in_base = next(base for base in kind.__mro__ if base.__module__ in ("builtins", "types"))
    try:
        other: object = built_in_base.__new__(kind)  # type: ignore[call-overload]
    except TypeError:  # it extends a class that is written in C
        return None
    for name, part in attributes_of(value).items():
        object.__setattr__(other, name, part)
    return other
