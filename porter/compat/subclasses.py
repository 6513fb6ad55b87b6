"""Subclasses of Tensor."""

from __future__ import annotations

from typing import Callable

import mindspore as ms


def as_subclass(tensor: ms.Tensor, cls: type) -> ms.Tensor:
    """The same data and gradient under another class, without running that class's own constructor."""
    viewed = ms.Tensor.__new__(ms.Tensor if cls == ms.Tensor else cls)  # TensorClass only equals it
    ms.Tensor.__init__(viewed, tensor)
    return viewed


def keeping_class(function: Callable[[ms.Tensor], ms.Tensor], tensor: ms.Tensor) -> ms.Tensor:
    """A copy of one of torchvision's images, masks or boxes is one again."""
    result = function(tensor)
    return tensor._like_self(result) if hasattr(tensor, "_like_self") else result
