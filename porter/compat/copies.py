"""Deep copies and pickles of Cells and of whatever holds them."""

from __future__ import annotations

import copy
import copyreg
from collections import deque
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import mindspore as ms
from mindspore import nn, ops

from .grad_mode import requires_grad_
from .internals import is_graph_leaf, is_tracked

_Value = TypeVar("_Value")

# What a deep copy does not go into.
_OPAQUE = (ms.Tensor, ops.Primitive, type, ModuleType, FunctionType)


def _inside(value: object) -> Iterable[object]:
    if isinstance(value, _OPAQUE):
        return ()
    attributes = list(getattr(value, "__dict__", {}).values())
    if isinstance(value, dict):
        return [*value.values(), *attributes]
    if isinstance(value, (list, tuple, set, deque)):
        return [*value, *attributes]
    return attributes


def _parts(whole: object) -> Iterator[object]:
    seen = set()
    pending = [whole]
    while pending:
        part = pending.pop()
        if id(part) not in seen:
            seen.add(id(part))
            yield part
            pending.extend(_inside(part))


def _with_new_stream(dropout: ops.Dropout) -> ops.Dropout:
    """A plain copy keeps the operator's seeds, and so draws the same masks as the original."""
    return nn.Dropout(p=1 - dropout.keep_prob).dropout


def _copies_itself(part: object) -> bool:
    if isinstance(part, ms.Parameter):
        return True
    return isinstance(part, ms.Tensor) and type(part).__deepcopy__ is not ms.Tensor.__deepcopy__


def _copied_tensor(tensor: ms.Tensor) -> ms.Tensor:
    """The copy of a trained tensor is trained too."""
    twin = ops.stop_gradient(tensor).copy() if tensor.numel() else ops.zeros(tensor.shape, tensor.dtype)
    return requires_grad_(twin) if is_tracked(tensor) and is_graph_leaf(tensor) else twin


def deepcopy(value: _Value, memo: dict[int, Any] | None = None) -> _Value:
    """`copy.deepcopy` alone leaves buffers and plain tensors sharing their memory with the original."""
    copies = {} if memo is None else memo
    for part in _parts(value):
        if id(part) in copies or _copies_itself(part):
            continue
        if isinstance(part, ms.Tensor) and not part.has_init:
            copies[id(part)] = _copied_tensor(part)
        elif isinstance(part, ops.Dropout) and part.keep_prob > 0:
            copies[id(part)] = _with_new_stream(part)
    return copy.deepcopy(value, copies)


def rebuilt_operator(kind: type[ops.Primitive], arguments: dict[str, Any], attributes: dict[str, Any]) -> ops.Primitive:
    """Pickles name this function."""
    operator = kind(**arguments)
    if isinstance(operator, ops.Dropout):
        return _with_new_stream(operator)
    for name, value in attributes.items():
        if name not in operator.attrs or operator.attrs[name] != value:
            operator.add_prim_attr(name, value)
    return operator


def _reduced_operator(operator: ops.Primitive) -> tuple[Any, ...]:
    return rebuilt_operator, (type(operator), operator.init_attrs, operator.attrs)


def picklable(value: _Value) -> _Value:
    """The same object, after telling pickle how to store the operators that its layers hold."""
    for part in _parts(value):
        if isinstance(part, ops.Primitive):
            copyreg.pickle(type(part), _reduced_operator)
    return value
