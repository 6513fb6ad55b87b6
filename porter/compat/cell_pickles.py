"""Pickling whole Cells. Plain pickle can neither store their operators nor keep their tensors out of the stream."""

from __future__ import annotations

import io
import pickle
from typing import Any, Callable

import mindspore as ms

from .allowed_globals import AllowingUnpickler


class _CellPickler(pickle.Pickler):
    def __init__(self, file: Any, key_of: Callable[[Any], str | int]) -> None:
        super().__init__(file, protocol=4)
        self._key_of = key_of

    def persistent_id(self, part: Any) -> Any:
        if isinstance(part, ms.Parameter):
            return "parameter", self._key_of(part), part.name, part.requires_grad
        if isinstance(part, ms.Tensor):
            flags = {name: value for name, value in vars(part).items() if isinstance(value, bool)}
            return "tensor", self._key_of(part), flags
        if isinstance(part, ms.ops.Primitive):
            return "operator", type(part), part.init_attrs, part.attrs
        return None


def pickle_cells(value: Any, key_of: Callable[[Any], str | int]) -> bytes:
    """`key_of` stores a tensor elsewhere, and gives the key by which the pickle refers to it."""
    content = io.BytesIO()
    _CellPickler(content, key_of).dump(value)
    return content.getvalue()


def _restored_operator(kind: Any, arguments: dict[str, Any], attributes: dict[str, Any]) -> Any:
    if not issubclass(kind, ms.ops.Primitive):
        raise pickle.UnpicklingError(f"The file gives {kind!r} as an operator.")
    operator = kind(**arguments)
    for name, value in attributes.items():
        if name not in operator.attrs or operator.attrs[name] != value:
            operator.add_prim_attr(name, value)
    return operator


class CellUnpickler(AllowingUnpickler):
    def __init__(
        self, content: bytes, trusted: bool, read_tensor: Callable[[Any], Any], restored: dict[Any, Any]
    ) -> None:
        """`restored` has the tensors of the file's earlier pickles by their keys, so that ties between them hold."""
        super().__init__(io.BytesIO(content), trusted)
        self._read_tensor = read_tensor
        self._restored = restored

    def persistent_load(self, reference: Any) -> Any:
        kind, *details = reference
        if kind == "operator":
            return _restored_operator(*details)
        key, *details = details
        if key not in self._restored:
            self._restored[key] = self._restore_tensor(kind, key, details)
        return self._restored[key]

    def _restore_tensor(self, kind: str, key: Any, details: list[Any]) -> Any:
        tensor = self._read_tensor(key)
        if kind == "parameter":
            name, requires_grad = details
            return ms.Parameter(tensor, name=name, requires_grad=requires_grad)
        (flags,) = details
        vars(tensor).update(flags)
        return tensor
