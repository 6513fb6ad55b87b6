"""Small private parts of PyTorch that training libraries build on."""

from __future__ import annotations

import itertools
from typing import Any

import mindspore as ms

from .casting import Device, dtype_of


class RemovableHandle:
    """Takes one hook out of a dict of hooks, in which the caller puts it under `id`."""

    _ids = itertools.count()

    def __init__(self, hooks_dict: dict[int, Any], *, extra_dict: Any = None) -> None:
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
        self._holders = [hooks_dict, *extras]
        self.id = next(self._ids)

    def remove(self) -> None:
        for holder in self._holders:
            holder.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def parse_to(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """The device, dtype, `non_blocking` and memory format that the arguments of `to` ask for."""
    device = dtype = None
    non_blocking = False
    for value in (*args, *(value for name, value in kwargs.items() if name != "memory_format")):
        if isinstance(value, bool):
            non_blocking = value
        elif isinstance(value, ms.Tensor):
            device, dtype = Device(value.device), value.dtype
        elif dtype_of(value) is not None:
            dtype = dtype_of(value)
        elif value is not None:
            device = Device(value)
    return device, dtype, non_blocking, None
