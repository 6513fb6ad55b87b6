"""Subclasses of Tensor."""

from __future__ import annotations

import mindspore as ms


def as_subclass(tensor: ms.Tensor, cls: type) -> ms.Tensor:
    """The same data and gradient under another class, without running that class's own constructor."""
    viewed = ms.Tensor.__new__(cls)
    ms.Tensor.__init__(viewed, tensor)
    return viewed
