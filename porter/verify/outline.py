"""A model's layers and weights by path, and where the user's code builds and calls them."""

import functools
import inspect
import linecache
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from porter.mapping import settings
from porter.runtime import to_numpy
from porter.runtime.failures import is_users_file
from porter.runtime.tensors import dtype_name
from porter.verify.records import ROOT, Layer, Outline, Weight, join, last_name, parent_of
from porter.verify.sides import Side
from porter.verify.values import is_dense

Sites = dict[int, str]  # where each layer was built, by its id


class Subject:
    """A live model with its outline."""

    def __init__(self, side: Side, sites: Sites) -> None:
        self.side = side
        self.layers: dict[str, Any] = {}
        self.tensors: dict[str, Any] = {}
        self.outline = Outline(layers={}, weights={})
        self._sites = sites
        self._first_paths: dict[int, str] = {}
        self._add_layer(ROOT, side.model, ())

    def _add_layer(self, path: str, layer: Any, ancestors: tuple[int, ...]) -> None:
        ancestors = (*ancestors, id(layer))
        children = {join(path, n): c for n, c in self.side.children(layer).items() if id(c) not in ancestors}
        stock = next(cls for cls in type(layer).__mro__ if cls.__module__.startswith(f"{self.side.framework}."))
        method = getattr(type(layer), self.side.method)
        code = getattr(inspect.unwrap(method), "__code__", None)
        is_users = code is not None and _is_users(code.co_filename)
        self.layers[path] = layer
        self.outline["layers"][path] = Layer(
            type=type(layer).__name__,
            stock="" if stock is self.side.base else stock.__name__,
            canonical=self._first_paths.setdefault(id(layer), path),
            children=list(children),
            training=bool(layer.training),
            built_at=self._sites.get(id(layer)) or (_assignment(self.layers, path) if path else ""),
            code_at=_quote(code.co_filename, code.co_firstlineno) if code and is_users else "",
            attributes={} if is_users else _attributes(layer, self.side.framework),
        )
        for name, tensor, role in self.side.own_tensors(layer):
            key = join(path, name)
            mean, spread = _statistics(to_numpy(tensor))
            self.tensors[key] = tensor
            self.outline["weights"][key] = Weight(
                layer=path,
                shape=list(tensor.shape),
                dtype=dtype_name(tensor),
                role=role,
                trainable=self.side.is_trainable(tensor),
                identity=self._first_paths.setdefault(id(tensor), key),
                mean=mean,
                spread=spread,
                drawn=False,
                stored="",
            )
        for child_path, child in children.items():
            self._add_layer(child_path, child, ancestors)

    def distinct_layers(self) -> dict[str, Any]:
        return {path: self.layers[path] for path, layer in self.outline["layers"].items() if layer["canonical"] == path}

    def current(self, key: str) -> Any:
        """The tensor under `key` now: a layer may have assigned a new one."""
        layer = self.layers[self.outline["weights"][key]["layer"]]
        found = getattr(layer, last_name(key), None)
        return found if is_dense(found) else self.tensors[key]


def _statistics(array: Any) -> tuple[float | None, float | None]:
    sample = array.reshape(-1)[:: 1 + array.size // 1_000_000 * 2].real.astype("float64")
    if not sample.size or not np.isfinite(sample).all():
        return None, None
    return float(sample.mean()), 0.0 if sample.min() == sample.max() else float(sample.std())


def _attributes(layer: Any, framework: str) -> dict[str, float]:
    found = {}
    for title, spellings in settings("verify")["attributes"].items():
        for spelling in spellings[framework]:
            value = vars(layer).get(spelling.removeprefix("1 - "))
            if isinstance(value, (int, float)) and math.isfinite(value):
                found[title] = float(1 - value if spelling.startswith("1 - ") else value)
                break
    return found


@functools.lru_cache(maxsize=1024)
def _is_users(filename: str) -> bool:
    return is_users_file(filename) and "ms_compat" not in filename


def _quote(filename: str, number: int) -> str:
    return f"{filename}:{number}: {linecache.getline(filename, number).strip()}"


def _assignment(layers: dict[str, Any], path: str) -> str:
    """For a model that was built out of sight: the line that assigns the layer, or the container that holds it."""
    while last_name(path).isdigit() and parent_of(path):
        path = parent_of(path)
    pattern = re.compile(rf"\bself\.{re.escape(last_name(path))}\s*(:[^=]+)?=[^=]")
    for cls in type(layers[parent_of(path)]).__mro__:
        code = getattr(vars(cls).get("__init__"), "__code__", None)
        if code and _is_users(code.co_filename):
            for number in sorted({line for _, _, line in code.co_lines() if line}):
                if pattern.search(linecache.getline(code.co_filename, number)):
                    return _quote(code.co_filename, number)
    return ""


def calling_line(layer: Any = None) -> str:
    """The nearest line of the user's on the stack, outside the constructors of `layer` itself."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename != "<model expression>":
        if _is_users(frame.f_code.co_filename) and (layer is None or frame.f_locals.get("self") is not layer):
            return _quote(frame.f_code.co_filename, frame.f_lineno)
        if frame.f_globals.get("__name__") == "porter.verify.runner":
            break  # whatever lies beyond called porter, not this layer
        frame = frame.f_back
    return ""


@contextmanager
def noting_sites(base: Any) -> Iterator[Sites]:
    """Note the line that builds each instance of `base`."""
    sites: Sites = {}
    construct = base.__init__

    @functools.wraps(construct)
    def noting(layer: Any, /, *args: Any, **kwargs: Any) -> None:
        sites[id(layer)] = calling_line(layer)
        construct(layer, *args, **kwargs)

    linecache.checkcache()
    base.__init__ = noting
    try:
        yield sites
    finally:
        base.__init__ = construct
