"""A Module's own `__getstate__` and `__setstate__`, which deal in its `__dict__`. A Cell's state is a pair."""

from __future__ import annotations

from typing import Any, SupportsIndex

from mindspore import nn


def module_state(cell: Any) -> dict[str, Any]:
    return dict(vars(getattr(cell, "__self__", cell)))


def restore_module_state(cell: Any, state: Any) -> None:
    cell = getattr(cell, "__self__", cell)  # which is the Cell behind a `super()`
    if isinstance(state, tuple):  # as earlier ports stored it
        nn.Cell.__setstate__(cell, state)
    else:
        vars(cell).update(state)


def blank_cell(kind: Any, base_state: Any) -> nn.Cell:
    """Pickles name this function."""
    if nn.Cell not in kind.__mro__:
        raise TypeError(f"{kind!r} is no Cell")
    cell = kind.__new__(kind)
    nn.Cell.__setstate__(cell, (base_state, {}))
    return cell


def pickles_as_module(kind: Any) -> Any:
    def __reduce_ex__(self: nn.Cell, protocol: SupportsIndex) -> tuple[Any, ...]:
        base_state, _ = nn.Cell.__getstate__(self)
        return blank_cell, (type(self), base_state), self.__getstate__()

    if kind.__getstate__ is nn.Cell.__getstate__:
        kind.__getstate__ = module_state
    if kind.__setstate__ is nn.Cell.__setstate__:
        kind.__setstate__ = restore_module_state
    if "__reduce_ex__" not in vars(kind) and "__reduce__" not in vars(kind):
        kind.__reduce_ex__ = __reduce_ex__
    return kind
