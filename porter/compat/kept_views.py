"""A view that the program keeps across a step, such as `self.tied = weight.t()`.

Once an optimizer has changed the parameter, MindSpore gives the view a new backward node, whose gradient is zero.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import mindspore as ms
from mindspore import ops

from .internals import node_id
from .leaves import leaves_behind, node_address
from .shared_memory import memory_positions, other_users

_RENEWED_VIEW = "AsStrided"


def _view_and_base(node: Any, parameters: Sequence[ms.Tensor]) -> tuple[ms.Tensor, ms.Tensor]:
    source = node_id(node.next_functions[0][0])
    for base in parameters:
        if node_address(base) == source:
            for view in other_users(base):
                if node_address(view) == node_id(node):
                    return view, base
    raise NotImplementedError(
        "This backward pass goes through a view whose tensor has changed since, and MindSpore would lose its gradient. "
        "Take the view again in each forward pass."
    )


def _mend(node: Any, view: ms.Tensor, base: ms.Tensor) -> Any:
    """Gives the hook's handle."""
    positions = ms.Tensor(memory_positions(view).reshape(-1))

    def spread(results: Any, gradients: Sequence[ms.Tensor]) -> Any:
        gradient = ops.unsorted_segment_sum(gradients[0].reshape(-1), positions, base.numel())
        return (gradient.reshape(base.shape), *results[1:])

    return node.register_hook(spread)


@contextlib.contextmanager
def mending_kept_views(results: Sequence[ms.Tensor], nodes: Iterable[Any]) -> Iterator[None]:
    """Around a backward pass from the results through these nodes."""
    with contextlib.ExitStack() as hooks:
        for node in nodes:
            if node.name() == _RENEWED_VIEW:
                view, base = _view_and_base(node, leaves_behind(results))
                hooks.callback(_mend(node, view, base).remove)
        yield
