"""What a checkpoint holds, described without any framework: element types, tensors and objects."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from .byte_sources import ByteSource, DamagedFile

_MAX_RANK = 32  # NumPy's limit
_Stored = TypeVar("_Stored", bound="StoredValues")


@dataclass(frozen=True)
class ElementType:
    """An element type by PyTorch's name, and what each file format calls it."""

    name: str
    size: int
    ckpt: str | None
    safetensors: str | None
    torch_storage: str | None

    @property
    def name_in_ckpt(self) -> str:
        """Only `ms_compat.load` reads a type for which MindSpore's format has no name."""
        return self.ckpt or self.name

    @property
    def is_float(self) -> bool:
        return "float" in self.name

    @property
    def is_float8(self) -> bool:
        return self.name.startswith("float8")


_ELEMENT_TYPES = (
    ElementType("float64", 8, "Float64", "F64", "DoubleStorage"),
    ElementType("float32", 4, "Float32", "F32", "FloatStorage"),
    ElementType("float16", 2, "Float16", "F16", "HalfStorage"),
    ElementType("bfloat16", 2, "BFloat16", "BF16", "BFloat16Storage"),
    ElementType("float8_e4m3fn", 1, None, "F8_E4M3", None),
    ElementType("float8_e5m2", 1, None, "F8_E5M2", None),
    ElementType("int64", 8, "Int64", "I64", "LongStorage"),
    ElementType("int32", 4, "Int32", "I32", "IntStorage"),
    ElementType("int16", 2, "Int16", "I16", "ShortStorage"),
    ElementType("int8", 1, "Int8", "I8", "CharStorage"),
    ElementType("uint64", 8, "UInt64", "U64", None),
    ElementType("uint32", 4, "UInt32", "U32", None),
    ElementType("uint16", 2, "UInt16", "U16", None),
    ElementType("uint8", 1, "UInt8", "U8", "ByteStorage"),
    ElementType("bool", 1, "Bool", "BOOL", "BoolStorage"),
    ElementType("complex64", 8, None, "C64", "ComplexFloatStorage"),
    ElementType("complex128", 16, None, None, "ComplexDoubleStorage"),
)
TYPE_BY_NAME = {dtype.name: dtype for dtype in _ELEMENT_TYPES}
TYPE_BY_SAFETENSORS = {dtype.safetensors: dtype for dtype in _ELEMENT_TYPES if dtype.safetensors}
TYPE_BY_TORCH_STORAGE = {dtype.torch_storage: dtype for dtype in _ELEMENT_TYPES if dtype.torch_storage}


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    sizes = [max(size, 1) for size in shape]
    return tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))


@dataclass(frozen=True)
class StoredValues:
    """A tensor that is still in its file."""

    storage: ByteSource
    stored_dtype: ElementType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    start: int = 0  # in bytes

    @classmethod
    def over(
        cls: type[_Stored],
        storage: ByteSource,
        dtype: ElementType,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        start: int = 0,
    ) -> _Stored:
        """Build one from a file's claims, which must lie inside its storage."""
        numbers = (*shape, *(strides or ()), start)
        if len(shape) > _MAX_RANK or not all(type(number) is int and 0 <= number < 2**63 for number in numbers):
            raise DamagedFile("a tensor has an impossible shape")
        if strides is None:
            strides = row_major_strides(shape)
        if len(strides) != len(shape):
            raise DamagedFile("a tensor's strides do not fit its shape")
        stored = cls(storage, dtype, tuple(shape), tuple(strides), start)
        end = start + stored.span
        if stored.count and end > storage.size:
            raise DamagedFile(f"a tensor of shape {stored.shape} needs {end} bytes, but has {storage.size}")
        return stored

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        """The bytes from the first element to the end of the last."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides))
        return (last + 1) * self.stored_dtype.size

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, row_major_strides(self.shape))
        return all(size == 1 or stride == packed for size, stride, packed in axes)

    @property
    def byte_strides(self) -> list[int]:
        """For NumPy. An axis of size 1 may claim any stride, however large."""
        return [stride * self.stored_dtype.size if size > 1 else 0 for size, stride in zip(self.shape, self.strides)]


class StateForm(enum.Enum):
    """How an object's attributes were pickled."""

    DICT = "dict"
    SLOTS = "slots"
    LIST = "list"  # a frozen dataclass with slots lists its fields' values; their names here are "0", "1" and so on


@dataclass(eq=False)
class SavedObject:
    """A pickled object as data: a dataclass, an enum's member, a named tuple, a deque, a layer."""

    module: str
    qualname: str
    is_called: bool = False  # built as `Class(*arguments)`, and not by `__new__` alone
    arguments: tuple[Any, ...] = ()
    attributes: dict[Any, Any] = field(default_factory=dict)
    items: dict[Any, Any] = field(default_factory=dict)  # of a subclass of dict
    elements: list[Any] = field(default_factory=list)  # of a deque, or a subclass of list
    state_form: StateForm = StateForm.DICT

    @property
    def name(self) -> str:
        return f"{self.module}.{self.qualname}"

    @property
    def is_layer(self) -> bool:
        return "_modules" in self.attributes

    @property
    def is_torchscript(self) -> bool:
        return self.module.partition(".")[0] == "__torch__"


class ValueBuilder(Protocol):
    """What the readers make of all that is not a plain Python value."""

    def tensor(self, stored: StoredValues) -> Any: ...

    def parameter(self, tensor: Any, requires_grad: bool) -> Any: ...

    def array(self, stored: StoredValues) -> Any: ...

    def dtype(self, dtype: ElementType) -> Any: ...

    def path(self, text: str) -> Any: ...

    def instance(self, saved: SavedObject) -> Any: ...

    def pickled(self, content: bytes, records: dict[str | int, Any]) -> Any:
        """An object that `ms_compat.save` pickled, whose tensors are among the file's `records`."""

    def unreadable_object(self, what: str) -> Any: ...

    def unreadable_tensor(self, what: str) -> Any: ...
