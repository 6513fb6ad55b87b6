"""The classes that `load` may unpickle although the file is not trusted."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import mindspore as ms

from .linear_layers import Linear

_allowed: list[Any] = []
# What a pickled Cell is made of, besides layers and operators.
_CELL_PARTS = {
    ("builtins", "set"),
    ("collections", "OrderedDict"),
    (f"{__package__}.own_pickling", "blank_cell"),  # it takes only a Cell's class, which must be allowed itself
    ("mindspore.common.dtype", "pytype_to_dtype"),
    ("mindspore.ops.function.array_func", "shape"),
}
# Earlier ports were built of this layer. Today's code looks for nn.Dense, and `Linear` is both.
_EARLIER_LINEAR = ("mindspore.nn.layer.basic", "Linear")
_ACTIVATIONS = ("relu", "gelu", "tanh", "sigmoid")


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    _allowed.extend(safe_globals)


def get_safe_globals() -> list[Any]:
    return list(_allowed)


def clear_safe_globals() -> None:
    _allowed.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    before = list(_allowed)
    _allowed.extend(safe_globals)
    try:
        yield
    finally:
        _allowed[:] = before


def _is_layer_part(module: str, name: str) -> bool:
    """A stock layer holds other layers and operators than PyTorch's, so the author's list cannot name them."""
    if module.partition(".")[0] != "mindspore" and not module.startswith(f"{__package__}."):
        return False
    value = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not isinstance(value, type):
        return value is not None and name in _ACTIVATIONS
    if module.startswith("mindspore._c_expression.typing"):
        return True
    if issubclass(value, ms.common.initializer.Initializer):  # a convolution keeps the one that filled it
        return True
    if issubclass(value, ms.ops.Primitive):
        return not issubclass(value, (ms.ops.Custom, ms.ops.PyFunc))  # these run code that their arguments name
    return issubclass(value, ms.nn.Cell) and not issubclass(value, ms.nn.GraphCell)


class AllowingUnpickler(pickle.Unpickler):
    def __init__(self, file: Any, trusted: bool) -> None:
        super().__init__(file)
        self.trusted = trusted

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == _EARLIER_LINEAR:
            return Linear
        if self.trusted or (module, name) in _CELL_PARTS or _is_layer_part(module, name):
            return super().find_class(module, name)
        for entry in _allowed:
            value, alias = entry if isinstance(entry, tuple) else (entry, None)
            own = f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '')}"
            if f"{module}.{name}" == (alias or own):
                return value
        raise pickle.UnpicklingError(
            f"The file holds a {module}.{name}, and unpickling can run any code. "
            "If you trust the file, add that to safe_globals or pass weights_only=False."
        )
