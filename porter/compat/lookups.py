"""PyTorch's namespaces, for code that looks into one by a name that it gets at run time."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any, NoReturn


class _Namespace(ModuleType):
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self.__name__}.{name} is not in the port's `ms_compat.namespace` table; add it there")


@functools.cache
def _shared_namespace(name: str) -> ModuleType:
    return _Namespace(name)


def namespace(name: str, /, **members: Any) -> ModuleType:
    """What stands for a namespace such as "torch.nn". It is one object for all files, and each adds its members."""
    found = _shared_namespace(name)
    vars(found).update(members)
    return found


def import_by_name(name: str, package: str | None = None) -> ModuleType:
    """`importlib.import_module`, which finds the port's tables in place of PyTorch."""
    if name.partition(".")[0] in ("torch", "torchvision"):
        return _shared_namespace(name)
    return importlib.import_module(name, package)
