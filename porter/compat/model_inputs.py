"""Telling MindSpore that a batch is an input, and no constant.

It takes a tensor for a constant unless a recorded operation made it, or it is a direct argument of `value_and_grad`.
The backward pass of a stock convolution or norm then writes out all its values, to look the kernel up by them. That is
slow, and each new batch leaves that text and a kernel behind.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import mindspore as ms
from mindspore import ops

from .compiled_layers import is_compiling
from .grad_mode import enable_grad
from .internals import is_tracked, set_tracked, tape_is_on

_Batch = TypeVar("_Batch")
_LEVELS = 4  # as in `batch[0].views["left"][1]`


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, (list, tuple)):
        return list(value)
    return [] if callable(value) else list(getattr(value, "__dict__", {}).values())


@enable_grad()
def _mark_tensor(tensor: ms.Tensor) -> None:
    if tape_is_on():
        tensor.assign_value(ops.stop_gradient(tensor))  # as an operation's result, it may also be written to
    else:
        set_tracked(tensor, True)  # one that has once been tracked counts as an argument of `value_and_grad`
        set_tracked(tensor, False)


def _mark(value: Any, levels: int) -> None:
    if isinstance(value, ms.Tensor):
        if value.is_floating_point() and not isinstance(value, ms.Parameter) and not is_tracked(value):
            _mark_tensor(value)
    elif levels:
        for part in _parts(value):
            _mark(part, levels - 1)


def as_inputs(batch: _Batch) -> _Batch:
    """The batch itself: a tensor, or a container or object that holds some. Its values and gradients are unchanged."""
    if not is_compiling():
        _mark(batch, _LEVELS)
    return batch


class BatchesAsInputs:
    """Around a loader's iterator."""

    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return as_inputs(next(self._batches))

    def __len__(self) -> int:
        return len(self._batches)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_batches"), name)
