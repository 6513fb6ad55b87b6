"""Wrapping functions by dotted name in a replayed process, those of the port's own ms_compat included."""

import functools
import re
import sys
import threading
from collections.abc import Callable
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any, TypeAlias

Hooked: TypeAlias = Any  # a framework's own object, such as an optimizer or a loader
Around = Callable[..., Any]  # takes the wrapped function, then its arguments


_hooks_off = threading.Event()


def switch_hooks_off() -> None:
    """For good, also in the modules that have imported a wrapped function by name."""
    _hooks_off.set()


def wrap(owner: Any, name: str, around: Around) -> None:
    inner = getattr(owner, name, None)
    if inner is None:
        return

    @functools.wraps(inner, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _hooks_off.is_set():
            return inner(*args, **kwargs)
        return around(inner, *args, **kwargs)

    setattr(owner, name, wrapper)


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str, default: Any = None) -> Any:
    return args[position] if len(args) > position else kwargs.get(name, default)


def caller_module() -> str:
    """The name of the module that called into the wrappers."""
    frame: Any = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("porter.replay"):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", ""))


class Patcher:
    """It is an import hook too: a file of ms_compat is wrapped before any other can import names from it."""

    def __init__(self, framework: str) -> None:
        self.framework = framework
        self._on_helper_file: list[Callable[[ModuleType], None]] = []
        self._on_import: dict[str, Callable[[ModuleType], None]] = {}
        sys.meta_path.insert(0, self)

    def around(self, dotted: str, around: Around) -> None:
        self._at(dotted, lambda owner, name: wrap(owner, name, around))

    def compile_as(self, dotted: str, substitute: Callable[[Any], Callable[..., Any]]) -> None:
        """For a function that has a hook. MindSpore's compiler skips the hook, and reads what that has wrapped."""

        def redirect(owner: Any, name: str) -> None:
            if hook := getattr(owner, name, None):
                hook.__wrapped__ = substitute(hook.__wrapped__)

        self._at(dotted, redirect)

    def _at(self, dotted: str, change: Callable[[Any, str], None]) -> None:
        root, *path, name = dotted.split(".")

        def apply(owner: Any) -> None:
            for part in path:
                owner = getattr(owner, part, None)
            change(owner, name)

        def apply_where_defined(module: ModuleType) -> None:
            if getattr(vars(module).get([*path, name][0]), "__module__", None) == module.__name__:
                apply(module)

        if root == "ms_compat":
            self.on_helper_file(apply_where_defined)
        elif root == self.framework:
            apply(sys.modules[root])

    def on_helper_file(self, action: Callable[[ModuleType], None]) -> None:
        self._on_helper_file.append(action)

    def on_import(self, module: str, action: Callable[[ModuleType], None]) -> None:
        """For a library that the script may or may not use."""
        self._on_import[module] = action

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> Any:
        is_watched = fullname in self._on_import or re.search(r"\bms_compat\.\w+$", fullname)
        spec: Any = PathFinder.find_spec(fullname, path) if is_watched else None
        if spec is not None:
            wrap(spec.loader, "exec_module", self._load)
        return spec

    def _load(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        own = self._on_import.get(module.__name__)
        for action in [own] if own else self._on_helper_file:
            action(module)
