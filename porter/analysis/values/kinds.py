"""Every kind that a value may be. Rules import this module, and ask `port.kinds(node).surely(kinds.Tensor)`."""

import ast
from dataclasses import dataclass, replace

from porter.analysis.names.bindings import EACH, REST
from porter.analysis.names.classes import ClassInfo, Definition
from porter.analysis.names.modules import Module
from porter.mapping.value import (
    ARRAY,
    BOOL,
    BUFFER,
    COMPLEX,
    DEVICE,
    DTYPE,
    FLOAT,
    INT,
    NONE,
    NOTHING,
    OTHER,
    PARAMETER,
    STR,
    TENSOR,
    UNKNOWN,
    Array,
    Bool,
    Buffer,
    Complex,
    Container,
    DeviceObject,
    Dict,
    DtypeObject,
    FixedTuple,
    Float,
    Holder,
    Int,
    Iterator,
    Kind,
    List,
    Null,
    Number,
    Other,
    Parameter,
    Sequence,
    Str,
    Tensor,
    Tuple,
    Unknown,
    Value,
    one,
    union,
)

# Passed on, so that one import gives every kind.
__all__ = [
    "ARRAY",
    "BOOL",
    "BUFFER",
    "COMPLEX",
    "DEVICE",
    "DTYPE",
    "FLOAT",
    "INT",
    "NONE",
    "NOTHING",
    "OTHER",
    "PARAMETER",
    "STR",
    "TENSOR",
    "UNKNOWN",
    "Array",
    "Bool",
    "Buffer",
    "Complex",
    "Container",
    "DeviceObject",
    "Dict",
    "DtypeObject",
    "FixedTuple",
    "Float",
    "Holder",
    "Int",
    "Iterator",
    "Kind",
    "List",
    "Null",
    "Number",
    "Other",
    "Parameter",
    "Sequence",
    "Str",
    "Tensor",
    "Tuple",
    "Unknown",
    "Value",
    "one",
    "union",
]  # fmt: skip

_MAX_NESTING = 3  # of containers; without a bound, `x = [x]` in a loop would have no end


@dataclass(unsafe_hash=True, kw_only=True)
class Own(Kind):
    """Something of a class that the project defines: an instance, the class itself, or `super()`."""

    cls: ClassInfo


@dataclass(unsafe_hash=True, kw_only=True)
class Stock(Kind):
    """An instance of a class that has a row."""

    api: str


@dataclass(unsafe_hash=True)
class Layer(Holder):
    """An nn.Module. As such, one whose class is not known; a container's `held` is its children."""

    origin: ast.Call | None = None  # where it was built

    def item(self, index: int | None = None) -> Value:
        return LAYER if self.held is None else super().item(index)

    def without_origin(self) -> Kind:
        return replace(self, origin=None)

    def bare(self) -> Kind:
        return Layer()


@dataclass(unsafe_hash=True)
class StockLayer(Layer, Stock):
    pass


@dataclass(unsafe_hash=True)
class OwnLayer(Layer, Own):
    pass


class Instance(Kind):
    """An object that is no layer."""

    def bare(self) -> Kind:
        return Instance()


class StockInstance(Stock, Instance):
    """Such as an optimizer or a data loader."""


class OwnInstance(Own, Instance):
    pass


class Named(Kind):
    """A class, function or module, as a value."""

    def bare(self) -> Kind:
        return Unknown()


class OwnClass(Own, Named):
    pass


class Super(Own, Named):
    """`super()` in a method of `cls`."""


@dataclass(unsafe_hash=True)
class OwnFunction(Named):
    definition: Definition


@dataclass(unsafe_hash=True)
class Api(Named):
    """A class, function or module of torch's, or of a library that needs torch."""

    name: str


@dataclass(unsafe_hash=True)
class Foreign(Named):
    """A class, function, module or constant of any other package."""

    name: str


class OwnPackage(Named):
    """A module or package of the project."""


@dataclass(unsafe_hash=True)
class ParsedOptions(Other):
    """What argparse gives."""

    home: Module  # the file that parses them

    def bare(self) -> Kind:
        return Other()


LAYER = one(Layer())
LIKELY_TENSOR = TENSOR | UNKNOWN


def shallow(value: Value, depth: int = _MAX_NESTING) -> Value:
    """Without what is known of containers that are nested too deeply."""
    if not value.shows(Holder):
        return value
    return Value([_shallow_holder(kind, depth) if isinstance(kind, Holder) else kind for kind in value])


def _shallow_holder(kind: Holder, depth: int) -> Kind:
    if kind.held is None or not kind.held.shows(Holder):
        return kind
    if isinstance(kind, FixedTuple):
        return _fixed([shallow(place, depth - 1) for place in kind.places], kind.fields) if depth else Tuple()
    if not depth:
        return replace(kind, held=None, first=NOTHING)
    return replace(kind, held=shallow(kind.held, depth - 1), first=shallow(kind.first, depth - 1))


def _fixed(places: list[Value], fields: tuple[str, ...]) -> FixedTuple:
    return FixedTuple(union(places), places[0] if places else NOTHING, tuple(places), fields)


def container(sort: type[Container], held: Value, first: Value = NOTHING) -> Value:
    return one(sort(shallow(held), shallow(first)))


def fixed_tuple(*places: Value, fields: tuple[str, ...] = ()) -> Value:
    return one(_fixed([shallow(place) for place in places], fields))


def instance(cls: ClassInfo, origin: ast.Call | None = None) -> Value:
    return one(OwnLayer(cls=cls, origin=origin) if cls.is_module else OwnInstance(cls=cls))


def along(value: Value, path: tuple[int, ...]) -> Value:
    """The part of a value that unpacking gives to one name."""
    for step in path:
        inner = value.element(None if step in (EACH, REST) else step)
        value = container(List, inner) if step == REST else inner
    return value


SHAPE = container(Tuple, INT)
# By the word that a row's `returns`, or a setting, has for it.
RESULTS: dict[str, Value] = {
    "tensor": TENSOR,
    "view": TENSOR,
    "tensors": container(Tuple, TENSOR),
    "views": container(Tuple, TENSOR),
    "parameter": PARAMETER,
    "parameters": container(Iterator, PARAMETER),
    "named_tensors": container(Iterator, fixed_tuple(STR, PARAMETER)),
    "state": container(Dict, PARAMETER),
    "module": LAYER,
    "modules": container(Iterator, LAYER),
    "module_dict": container(Dict, LAYER),
    "named_modules": container(Iterator, fixed_tuple(STR, LAYER)),
    "array": ARRAY,
    "dtype": DTYPE,
    "device": DEVICE,
    "shape": SHAPE,
    "int": INT,
    "float": FLOAT,
    "number": INT | FLOAT,
    "bool": BOOL,
    "str": STR,
    "none": NONE,
    "list": container(List, INT | FLOAT | UNKNOWN),
    "other": OTHER,
    "unknown": UNKNOWN,
}
