"""What is known about a value: the set of kinds that it may be."""

import ast
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from porter.analysis.names.bindings import EACH, REST

_MAX_KINDS = 24
_MAX_NESTING = 3
_TAG = attrgetter("tag")
_NO_TAG = frozenset({"unknown"})


class Kind(NamedTuple):
    """`ref` says more about some tags.

    tensor: "parameter" or "buffer". module, instance: the row's name, or a ClassInfo. class: a ClassInfo.
    function: a Definition. api, other: a dotted name. tuple: the field names, or FIXED if `items` is one a place.
    The `items` of a list, a dict or a container module are its values and, if known, the first of them.
    """

    tag: str
    ref: Any = None
    items: "tuple[Value, ...]" = ()
    origin: ast.Call | None = None  # where a module was built


Value = frozenset[Kind]
FIXED = ("",)
NOTHING: Value = frozenset()


def of(tag: str, ref: Any = None) -> Value:
    return _plain(tag) if ref is None else frozenset({Kind(tag, ref)})


@cache
def _plain(tag: str) -> Value:
    return frozenset({Kind(tag)})


UNKNOWN, TENSOR, MODULE, ARRAY, OTHER = of("unknown"), of("tensor"), of("module"), of("array"), of("other")
INT, FLOAT, BOOL, STR, NONE = of("int"), of("float"), of("bool"), of("str"), of("none")
PARAMETER, BUFFER = of("tensor", "parameter"), of("tensor", "buffer")
LIKELY_TENSOR = TENSOR | UNKNOWN
CONTAINERS = ("list", "tuple", "dict", "iterator")


def tags(value: Value) -> frozenset[str]:
    return frozenset(map(_TAG, value)) or _NO_TAG


def union(values: Iterable[Value]) -> Value:
    merged = NOTHING
    for value in values:
        merged = merged | value if merged else value
    if len(merged) <= _MAX_KINDS:
        return merged
    merged = frozenset(kind._replace(origin=None) for kind in merged)
    if len(merged) > _MAX_KINDS:
        merged = frozenset(Kind(kind.tag) for kind in merged if kind.tag not in ("class", "function", "api")) | UNKNOWN
    return merged


def _shallow(value: Value, depth: int = _MAX_NESTING) -> Value:
    if not any(kind.items for kind in value):
        return value
    return frozenset(
        kind._replace(items=tuple(_shallow(item, depth - 1) for item in kind.items) if depth else ()) for kind in value
    )


def container(tag: str, *items: Value) -> Value:
    return frozenset({Kind(tag, None, tuple(map(_shallow, items)))})


def fixed_tuple(*items: Value, fields: tuple[str, ...] = FIXED) -> Value:
    return frozenset({Kind("tuple", fields, tuple(map(_shallow, items)))})


def contents(kind: Kind, index: int | None = None) -> Value:
    """What indexing gives."""
    if kind.tag in ("tensor", "array", "str", "other"):
        return of(kind.tag)
    if kind.tag == "none":
        return NOTHING
    if not kind.items:
        return MODULE if kind.tag == "module" else UNKNOWN
    if kind.tag == "tuple" and kind.ref:
        known = index is not None and -len(kind.items) <= index < len(kind.items)
        return kind.items[index] if known and index is not None else union(kind.items)
    return kind.items[1] if index == 0 and len(kind.items) > 1 and kind.tag != "dict" else kind.items[0]


def first_item(kind: Kind) -> Value:
    """Nothing where the order is not known."""
    if kind.tag == "tuple" and kind.ref:
        return kind.items[0] if kind.items else NOTHING
    return kind.items[1] if len(kind.items) > 1 else NOTHING


def elements(value: Value, index: int | None = None) -> Value:
    """What iteration gives."""
    return union(STR | UNKNOWN if kind.tag == "dict" else contents(kind, index) for kind in value)


def along(value: Value, path: tuple[int, ...]) -> Value:
    for step in path:
        inner = elements(value, None if step in (EACH, REST) else step)
        value = container("list", inner) if step == REST else inner
    return value


SHAPE = container("tuple", INT)
RESULTS: dict[str, Value] = {
    **dict.fromkeys(("tensor", "view"), TENSOR),
    **dict.fromkeys(("tensors", "views"), container("tuple", TENSOR)),
    **{tag: of(tag) for tag in ("module", "array", "dtype", "device", "int", "float", "bool", "str", "none")},
    "other": OTHER,
    "unknown": UNKNOWN,
    "number": INT | FLOAT,
    "list": container("list", INT | FLOAT | UNKNOWN),
    "shape": SHAPE,
    "parameter": PARAMETER,
    "parameters": container("iterator", PARAMETER),
    "named_tensors": container("iterator", fixed_tuple(STR, PARAMETER)),
    "state": container("dict", PARAMETER),
    "modules": container("iterator", MODULE),
    "module_dict": container("dict", MODULE),
    "named_modules": container("iterator", fixed_tuple(STR, MODULE)),
}
