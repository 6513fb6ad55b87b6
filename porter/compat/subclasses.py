"""Subclasses of Tensor."""

from __future__ import annotations

import mindspore as ms


def as_subclass(tensor: ms.Tensor, cls: type) -> ms.Tensor:
    """The same data and gradient under another class, without running that class's own constructor."""
    viewed = ms.Tensor.__new__(ms.Tensor if cls == ms.Tensor else cls)  # TensorClass only equals it
    ms.Tensor.__init__(viewed, tensor)
    return viewed
