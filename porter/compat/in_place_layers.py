"""An activation layer with `inplace=True`, whose input is read again."""

from __future__ import annotations

import functools
from typing import Any

import mindspore as ms
from mindspore import nn

from .in_place import _write_back, assign


@functools.cache
def _writing_back(kind: type[nn.Cell]) -> type[nn.Cell]:
    """A subclass, since a graph skips the hooks of a layer that is in a container."""
    compute = kind.construct

    class WritingBack(kind):  # type: ignore[valid-type, misc]
        def construct(self, input: ms.Tensor) -> ms.Tensor:
            # From a copy, since the backward pass may need the values that this overwrites.
            return assign(input, compute(self, ms.Tensor.copy(input)))

        def __reduce_ex__(self, protocol: Any) -> Any:
            return blank_in_place_layer, (kind,), self.__getstate__()

    WritingBack.__name__ = kind.__name__
    return WritingBack


def blank_in_place_layer(kind: type[nn.Cell]) -> nn.Cell:
    """Pickles name this function."""
    if not issubclass(kind, nn.Cell):
        raise TypeError(f"{kind!r} is no layer")
    twin = _writing_back(kind)
    return twin.__new__(twin)


def in_place_layer(layer: Any, inplace: bool = True) -> Any:
    if inplace and type(layer) is nn.Dropout:  # which must keep its class, for `manual_seed` to find it
        layer.register_forward_hook(_write_back)
    elif inplace:
        layer.__class__ = _writing_back(type(layer))
    return layer
