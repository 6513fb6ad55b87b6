"""The lines of the user's code that build and call a layer, each as `file:line: code`."""

import functools
import inspect
import linecache
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple

from porter.runtime.failures import is_users_file
from porter.runtime.loading import EXPRESSION_FILE
from porter.runtime.paths import last_name, parent_of
from porter.runtime.tensors import Layer, Nested

Sites = dict[int, str]  # where each layer was built, by its id


@functools.lru_cache(maxsize=1024)
def _is_users(filename: str) -> bool:
    return is_users_file(filename) and "ms_compat" not in filename


def _quote(filename: str, number: int) -> str:
    return f"{filename}:{number}: {linecache.getline(filename, number).strip()}"


class Quote(NamedTuple):
    path: str
    line: int
    code: str


def split_quote(text: str) -> Quote | None:
    found = re.fullmatch(r"(.+?):(\d+): (.*)", text)
    return Quote(found[1], int(found[2]), found[3]) if found else None


def first_line_of(function: Nested) -> str:
    """Empty unless the user wrote it."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not _is_users(code.co_filename):
        return ""
    return _quote(code.co_filename, code.co_firstlineno)


def assigning_line(layers: Mapping[str, Layer], path: str) -> str:
    """For a model that was built out of sight: the line that assigns the layer, or the container that holds it."""
    while last_name(path).isdigit() and parent_of(path):
        path = parent_of(path)
    assignment = re.compile(rf"\bself\.{re.escape(last_name(path))}\s*(:[^=]+)?=[^=]")
    for kind in type(layers[parent_of(path)]).__mro__:
        code = getattr(vars(kind).get("__init__"), "__code__", None)
        if code is None or not _is_users(code.co_filename):
            continue
        for number in sorted({line for _, _, line in code.co_lines() if line}):
            if assignment.search(linecache.getline(code.co_filename, number)):
                return _quote(code.co_filename, number)
    return ""


def calling_line(outside: Layer | None = None, up_to_module: str = "") -> str:
    """The nearest line of the user's on the stack that is in no method of `outside`.

    What lies beyond a frame of `up_to_module` called porter, and not the layer.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename != EXPRESSION_FILE:
        if frame.f_globals.get("__name__") == up_to_module:
            break
        if _is_users(frame.f_code.co_filename) and (outside is None or frame.f_locals.get("self") is not outside):
            return _quote(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return ""


@contextmanager
def noting_sites(layer_class: Layer) -> Iterator[Sites]:
    """Note the line that builds each instance of the class."""
    sites: Sites = {}
    construct = layer_class.__init__

    @functools.wraps(construct)
    def noting(layer: Layer, /, *args: Nested, **kwargs: Nested) -> None:
        sites[id(layer)] = calling_line(outside=layer)
        construct(layer, *args, **kwargs)

    linecache.checkcache()
    layer_class.__init__ = noting
    try:
        yield sites
    finally:
        layer_class.__init__ = construct
