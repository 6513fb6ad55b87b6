"""What takes the place of a PyTorch name that has no counterpart."""

from __future__ import annotations

import functools
from typing import Any, Callable, NoReturn


def _refuse(api: str) -> NoReturn:
    raise NotImplementedError(f"{api} is not ported to MindSpore; see the `# porter: todo` above the calling line")


class _Unported:
    """Can be named, stored and derived from, so that the file imports; any real use raises."""

    def __init__(self, api: str) -> None:
        self._api = api

    def _raise(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse(self._api)

    __call__ = __bool__ = __iter__ = __getitem__ = __enter__ = __exit__ = __float__ = __index__ = _raise
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _raise
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> _Unported:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Unported(f"{self._api}.{name}")

    def __repr__(self) -> str:
        return f"<{self._api}, not ported>"

    def __instancecheck__(self, value: Any) -> bool:
        return bool(value) if isinstance(value, _Unported) else False

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (type("Unported", (), {"__new__": lambda *args, **kwargs: _refuse(self._api)}),)

    def decorator(self, function: Any) -> Any:
        return functools.wraps(function, updated=())(lambda *args, **kwargs: _refuse(self._api))

    def decorator_with(self, *args: Any, **kwargs: Any) -> Any:
        return self.decorator


def unported(api: str) -> Any:
    return _Unported(api)


def unchanged(target: Any = None, *args: Any, **kwargs: Any) -> Any:
    """For torch.jit.script and its like, which only make code faster."""
    return target if callable(target) else lambda function: function


def require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def bound(function: Callable[..., Any], receiver: Any) -> Callable[..., Any]:
    return functools.partial(function, receiver)


class Namespace:
    """The members of a PyTorch namespace that a file may look up by name."""

    def __init__(self, namespace: str, /, **members: Any) -> None:
        self._namespace = namespace
        vars(self).update(members)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NotImplementedError(f"{self._namespace}.{name} is not in this table of ported names; add it")
