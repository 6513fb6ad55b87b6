"""What is known about a value: the kinds that it may be, and whether that is proved or only likely.

These are the kinds that a row's condition can ask about. `porter.analysis.values.kinds` adds those that need a project.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TypeVar

SomeKind = TypeVar("SomeKind", bound="Kind")


class Kind:
    """One thing that a value may be. Two kinds of one class that have no fields are equal.

    A kind is never changed. Those with fields are not declared frozen, which would triple the time to make one.
    """

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return id(type(self))

    def __repr__(self) -> str:
        return type(self).__name__

    def item(self, index: int | None = None) -> Value:
        """What indexing gives."""
        return UNKNOWN

    def element(self, index: int | None = None) -> Value:
        """What iteration gives."""
        return self.item(index)

    def bare(self) -> Kind:
        """The kind without its details."""
        return self


class Value(frozenset[Kind]):
    """The kinds that an expression may have. With `Unknown` among them, the others are only likely.

    | The value is          | surely(Tensor) | likely(Tensor) | shows(Tensor) | may_be(Tensor) |
    | a tensor              | yes            | yes            | yes           | yes            |
    | a tensor, or unknown  |                | yes            | yes           | yes            |
    | a tensor, or an int   |                |                | yes           | yes            |
    | unknown               |                |                |               | yes            |
    | an int                |                |                |               |                |
    """

    __slots__ = ()

    def surely(self, *wanted: type[Kind]) -> bool:
        """It is proved to be one of these."""
        for kind in self:
            if not isinstance(kind, wanted):
                return False
        return bool(self)

    def likely(self, *wanted: type[Kind]) -> bool:
        """There is evidence for these, and none for anything else."""
        is_shown = False
        for kind in self:
            if isinstance(kind, wanted):
                is_shown = True
            elif type(kind) is not Unknown:
                return False
        return is_shown

    def shows(self, *wanted: type[Kind]) -> bool:
        """There is some evidence for one of these."""
        for kind in self:  # noqa: SIM110  (the commonest question, and a generator triples its time)
            if isinstance(kind, wanted):
                return True
        return False

    def may_be(self, *wanted: type[Kind]) -> bool:
        """Nothing rules these out."""
        return not self or self.shows(Unknown, *wanted)

    def never(self, *wanted: type[Kind]) -> bool:
        """It is proved to be none of these."""
        return not self.may_be(*wanted)

    @property
    def is_proved(self) -> bool:
        """Its kinds are all known."""
        return bool(self) and self.isdisjoint(UNKNOWN)

    @property
    def is_unknown(self) -> bool:
        """There is no evidence for any kind."""
        return self <= UNKNOWN

    def of(self, wanted: type[SomeKind]) -> list[SomeKind]:
        """Its kinds of one class, for their fields."""
        found = []
        for kind in self:  # a comprehension costs a call
            if isinstance(kind, wanted):
                found.append(kind)
        return found

    def only(self, *wanted: type[Kind]) -> Value:
        return Value([kind for kind in self if isinstance(kind, wanted)])

    def without(self, *unwanted: type[Kind]) -> Value:
        if not self.shows(*unwanted):
            return self
        return Value([kind for kind in self if not isinstance(kind, unwanted)])

    def item(self, index: int | None = None) -> Value:
        """What indexing gives."""
        return union([kind.item(index) for kind in self])

    def element(self, index: int | None = None) -> Value:
        """What iteration gives."""
        return union([kind.element(index) for kind in self])

    def first_item(self) -> Value:
        """The first item of a container; nothing where the order is not known."""
        return union([kind.first for kind in self.of(Holder)])

    def __or__(self, other: Set[Kind]) -> Value:  # type: ignore[override]  # a value holds only kinds
        if other <= self:
            return self
        return other if type(other) is Value and self <= other else Value(self.union(other))

    def __sub__(self, other: Set[object]) -> Value:
        return self if self.isdisjoint(other) else Value(self.difference(other))


def one(kind: Kind) -> Value:
    """The value that is proved to be this kind."""
    return Value((kind,))


NOTHING = Value()  # no value gets here: the items of an empty list, or a question that depends on itself
_MAX_KINDS = 24  # bounds the work on each value; a longer list of alternatives decides no rewrite


def union(values: Iterable[Value]) -> Value:
    merged = NOTHING
    for value in values:
        if value is not merged:
            merged = merged | value if merged else value
    if len(merged) <= _MAX_KINDS:
        return merged
    merged = Value(kind.without_origin() if isinstance(kind, Holder) else kind for kind in merged)
    if len(merged) > _MAX_KINDS:
        merged = Value(kind.bare() for kind in merged) | UNKNOWN
    return merged


class Unknown(Kind):
    """Anything at all."""


class Tensor(Kind):
    def item(self, index: int | None = None) -> Value:
        return TENSOR

    def bare(self) -> Kind:
        return _PLAIN_TENSOR


class Parameter(Tensor):
    pass


class Buffer(Tensor):
    pass


class Array(Kind):
    """An array or a scalar of NumPy's."""

    def item(self, index: int | None = None) -> Value:
        return ARRAY


class Other(Kind):
    """An object of a library that has no tensors, such as a path, an image or a data frame."""

    def item(self, index: int | None = None) -> Value:
        return OTHER


class Number(Kind):
    """A number of Python's."""


class Int(Number):
    pass


class Float(Number):
    pass


class Bool(Number):
    pass


class Complex(Number):
    pass


class Str(Kind):
    def item(self, index: int | None = None) -> Value:
        return STR


class Null(Kind):
    """None."""

    def item(self, index: int | None = None) -> Value:
        return NOTHING


class DtypeObject(Kind):
    """An object such as `torch.float32`."""


class DeviceObject(Kind):
    pass


@dataclass(unsafe_hash=True)
class Holder(Kind):
    """Something with items: a container of Python's, or a layer."""

    held: Value | None = None  # None where nothing is known of them
    first: Value = NOTHING  # the first of them, where the order is known

    def item(self, index: int | None = None) -> Value:
        if index == 0 and self.first:
            return self.first
        return UNKNOWN if self.held is None else self.held

    def without_origin(self) -> Kind:
        return self

    def bare(self) -> Kind:
        return replace(self, held=None, first=NOTHING)


class Container(Holder):
    """A list, tuple, dict or iterator."""


class Sequence(Container):
    """A list or a tuple."""


class List(Sequence):
    pass


class Tuple(Sequence):
    pass


@dataclass(unsafe_hash=True)
class FixedTuple(Tuple):
    """A tuple whose length is known."""

    places: tuple[Value, ...] = ()
    fields: tuple[str, ...] = ()  # of a named tuple

    def item(self, index: int | None = None) -> Value:
        if index is not None and -len(self.places) <= index < len(self.places):
            return self.places[index]
        return super().item()

    def bare(self) -> Kind:
        return Tuple()


class Dict(Container):
    """`held` is its values."""

    def item(self, index: int | None = None) -> Value:
        return super().item()

    def element(self, index: int | None = None) -> Value:
        return STR | UNKNOWN


class Iterator(Container):
    """A generator, a range, or anything else that is only walked through."""


UNKNOWN = one(Unknown())
_PLAIN_TENSOR = Tensor()
TENSOR = one(_PLAIN_TENSOR)
PARAMETER = one(Parameter())
BUFFER = one(Buffer())
ARRAY = one(Array())
OTHER = one(Other())
INT = one(Int())
FLOAT = one(Float())
BOOL = one(Bool())
COMPLEX = one(Complex())
STR = one(Str())
NONE = one(Null())
DTYPE = one(DtypeObject())
DEVICE = one(DeviceObject())
_LITERALS = {
    type(None): NONE,
    bool: BOOL,
    int: INT,
    float: FLOAT,
    complex: COMPLEX,
    str: STR,
    tuple: one(Tuple()),
    list: one(List()),
}


def literal_kinds(constant: object) -> Value:
    return _LITERALS.get(type(constant), OTHER)


class Precision(IntEnum):
    """A family of dtypes, in the order in which arithmetic promotes them."""

    BOOL = 1
    INT = 2
    HALF = 3
    FLOAT = 4
    DOUBLE = 5
    COMPLEX = 6


@dataclass(unsafe_hash=True)
class Contents:
    """What the source shows about the inside of a tensor, or of the tensors in a list."""

    dtypes: frozenset[Precision] = frozenset()  # each that there is evidence for
    is_proved: bool = True  # it has no other dtype
    is_seed: bool = False  # it may be the 1-D empty tensor that code starts a `cat` from
    is_shape: bool = False  # it is no tensor, but a tensor's shape
    find_rank: Callable[[], int | None] = field(default=lambda: None, compare=False, repr=False)

    @property
    def rank(self) -> int | None:
        """None unless it is proved. Few ask, so it is worked out only now."""
        return self.find_rank()

    def surely(self, *wanted: Precision) -> bool:
        return self.is_proved and bool(self.dtypes) and self.dtypes.issubset(wanted)

    def shows(self, *wanted: Precision) -> bool:
        return not self.dtypes.isdisjoint(wanted)

    def may_be(self, *wanted: Precision) -> bool:
        return self.shows(*wanted) or not (self.is_proved and self.dtypes)
