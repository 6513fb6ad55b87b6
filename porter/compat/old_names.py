"""Plain Python that older code imports through PyTorch."""

from __future__ import annotations

import collections.abc
import types
import typing
from typing import Any

container_abcs = collections.abc
typing_names = typing


def is_of_script_type(obj: Any, target_type: Any) -> bool:
    """`torch.jit.isinstance`, which also looks at the items of a `List[int]` and its like."""
    origin, arguments = typing.get_origin(target_type), typing.get_args(target_type)
    if origin is None:
        return isinstance(obj, target_type)
    if origin is typing.Union:
        return any(is_of_script_type(obj, one) for one in arguments)
    if not isinstance(obj, origin):
        return False
    if origin is dict:
        return all(is_of_script_type(item, types.GenericAlias(tuple, arguments)) for item in obj.items())
    if origin is tuple:
        return len(obj) == len(arguments) and all(map(is_of_script_type, obj, arguments))
    return all(is_of_script_type(item, arguments[0]) for item in obj)
