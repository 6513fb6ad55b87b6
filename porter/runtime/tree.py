"""Importing from a user's source tree, apart from every other tree in the process."""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_SHARED = frozenset({"__main__", "mindspore", "numpy", "porter", "torch"}) | sys.stdlib_module_names


class SourceTree:
    """Folders to import from, and the modules that came from them.

    The modules are in `sys.modules` only while the tree is active, so an original and its port can both
    have a `models` package. `fallbacks` are searched after the installed packages.
    """

    def __init__(self, folders: Sequence[Path], fallbacks: Sequence[Path] = ()) -> None:
        self._folders = list(dict.fromkeys(map(str, folders)))
        self._fallbacks = [str(folder) for folder in fallbacks]
        self._modules: dict[str, ModuleType] = {}
        self._active = False
        self._specs: dict[str, ModuleSpec | None] = {}
        importlib.invalidate_caches()

    @contextmanager
    def active(self) -> Iterator[None]:
        if self._active:
            yield
            return
        usual_path, usual_bytecode = sys.path[:], sys.dont_write_bytecode
        shadowed = set(filter(self._shadows, _top_names()))
        hidden = _take_modules(shadowed | self._own_names())
        foreign = _top_names()
        sys.modules.update(self._modules)
        sys.path[:] = [*self._folders, *usual_path, *self._fallbacks]
        sys.dont_write_bytecode = True  # the user's folders are never changed
        self._active = True
        try:
            yield
        finally:
            self._active = False
            own = {name for name in _top_names() - foreign if _is_local(name, usual_path)}
            self._modules = _take_modules(own)
            sys.modules.update(hidden)
            sys.path[:], sys.dont_write_bytecode = usual_path, usual_bytecode

    def _own_names(self) -> set[str]:
        return {name.partition(".")[0] for name in self._modules}

    def _shadows(self, name: str) -> bool:
        if name not in self._specs:
            self._specs[name] = PathFinder.find_spec(name, self._folders)
        spec = self._specs[name]
        if spec is None:
            return False
        is_bare_folder = spec.origin is None  # which does not outrank a regular package
        return not (is_bare_folder and getattr(sys.modules[name], "__file__", None))


def _top_names() -> set[str]:
    return {name for name in list(sys.modules) if "." not in name} - _SHARED


def _is_local(name: str, usual_path: Sequence[str]) -> bool:
    """Whether the module came from a folder of the tree, or from one that the tree's code put on the path."""
    module = sys.modules[name]
    places = list(getattr(module, "__path__", None) or ()) or [getattr(module, "__file__", None)]
    if not isinstance(places[0], str) or "site-packages" in places[0]:
        return False
    folder = os.path.dirname(os.path.abspath(places[0]))
    entries = [os.path.abspath(entry) for entry in sys.path]
    return entries.count(folder) > [os.path.abspath(entry) for entry in usual_path].count(folder)


def _take_modules(top_names: set[str]) -> dict[str, ModuleType]:
    prefixes = tuple(f"{name}." for name in top_names if hasattr(sys.modules.get(name), "__path__"))
    inner = [name for name in list(sys.modules) if name.startswith(prefixes)] if prefixes else []
    return {name: sys.modules.pop(name) for name in (*top_names, *inner) if name in sys.modules}
