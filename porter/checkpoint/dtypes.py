"""The element types that weights can be cast to."""

from porter.compat.stored_values import TYPE_BY_NAME, ElementType
from porter.errors import PorterError

_CAST_TARGETS = {"fp64": "float64", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


def cast_target(name: str) -> ElementType:
    full_name = _CAST_TARGETS.get(name, name)
    if full_name not in _CAST_TARGETS.values():
        raise PorterError(f"Cannot cast to {name!r}.", f"--dtype takes {', '.join(_CAST_TARGETS.values())}.")
    return TYPE_BY_NAME[full_name]
