"""What takes the place of a PyTorch name that has no counterpart."""

from __future__ import annotations

import functools
import re
from typing import Any, Callable, NoReturn


def _refuse(api: str) -> NoReturn:
    raise NotImplementedError(f"{api} is not ported to MindSpore; see the `# porter: todo` where it is named")


class _Unported:
    """Can be named, stored, derived from and put in an annotation, so that the file imports; any real use raises."""

    def __init__(self, api: str) -> None:
        self._api = api

    def _raise(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse(self._api)

    __call__ = __bool__ = __len__ = __iter__ = __contains__ = __enter__ = __exit__ = __float__ = __index__ = _raise
    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __add__ = __radd__ = __sub__ = __rsub__ = _raise
    __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __pow__ = __rpow__ = _raise
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        """`typing` compares the arguments of `Optional[…]` with types and with its own objects."""
        if not (isinstance(other, (type, _Unported)) or type(other).__module__ in ("typing", "types")):
            _refuse(self._api)
        return self is other

    def __or__(self, other: Any) -> _Unported:
        """For annotations such as `BlockMask | None` and `Stream[int]`."""
        return self

    __ror__ = __getitem__ = __or__

    def __getattr__(self, name: str) -> _Unported:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Unported(f"{self._api}.{name}")

    def __repr__(self) -> str:
        return f"<{self._api}, not ported>"

    def __instancecheck__(self, value: Any) -> bool:
        return bool(value) if isinstance(value, _Unported) else False

    def __subclasscheck__(self, kind: Any) -> bool:
        return False

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        members = {
            "__new__": lambda *args, **kwargs: _refuse(self._api),
            "__init_subclass__": lambda *args, **kwargs: None,  # takes any keywords of the class statement
        }
        return (type("Unported", (), members),)

    def deferred(self, *args: Any, **kwargs: Any) -> _Unported:
        """In place of a call at import time: it is the result that raises."""
        return self

    def decorator(self, function: Any) -> Any:
        if isinstance(function, type):  # it may still be derived from, or stand in an annotation
            return self
        return functools.wraps(function, updated=())(lambda *args, **kwargs: _refuse(self._api))

    def decorator_with(self, *args: Any, **kwargs: Any) -> Any:
        return self.decorator


def unported(api: str) -> Any:
    return _Unported(api)


def unchanged(target: Any = None, *args: Any, **kwargs: Any) -> Any:
    """For torch.jit.script and its like, which only make code faster."""
    return target if callable(target) else lambda function: function


def do_nothing(*args: Any, **kwargs: Any) -> None:
    """For calls that only tell PyTorch's telemetry, compilers or exporters something."""


def registers_nothing(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    """The same for a registration that may be written as a decorator with arguments."""
    return lambda function: function


def require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def bound(function: Callable[..., Any], receiver: Any) -> Callable[..., Any]:
    return functools.partial(function, receiver)


def _release(version: Any) -> tuple[int, ...]:
    """Three numbers, from "1.10", (1, 10) or a parsed version."""
    numbers = version if isinstance(version, tuple) else re.findall(r"\d+", str(version))
    return (*map(int, numbers), 0, 0)[:3]


class _Version(str):
    """Text that compares as a version, so that "2.13.0" is later than "2.2"."""

    def __lt__(self, other: Any) -> bool:
        return _release(self) < _release(other)

    def __le__(self, other: Any) -> bool:
        return _release(self) <= _release(other)

    def __gt__(self, other: Any) -> bool:
        return _release(self) > _release(other)

    def __ge__(self, other: Any) -> bool:
        return _release(self) >= _release(other)


# The release of PyTorch whose behaviour the port keeps, so that tests of the version take the same branch.
TORCH_VERSION = _Version("2.13.0")
