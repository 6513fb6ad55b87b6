"""Reading a result whose type is only known at run time."""

from typing import Any

import mindspore as ms

from .compiled_layers import is_compiling
from .vector_norms import magnitude


def named_item(result: Any, name: str, place: int) -> Any:
    """`result.name`, also where MindSpore gives a plain tuple for PyTorch's named one, as `max` and `sort` do."""
    if is_compiling() and isinstance(result, tuple) and not hasattr(result, name):
        return result[place]
    return result[place] if type(result) is tuple else getattr(result, name)


def absolute_value(value: Any) -> Any:
    """`abs(value)`, which in MindSpore leaves a complex tensor complex."""
    return magnitude(value) if isinstance(value, ms.Tensor) else abs(value)
