"""What helpers do differently where ms.jit or ms.export compiles them.

A graph cannot read a tensor's values or its device, has no views, and takes a Cell's plain attributes for constants.
"""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops


class _IsCompiling(ms.constexpr(lambda: True, get_instance=False, name="IsCompiling")):  # type: ignore[misc]
    """The compiler evaluates a constexpr's function, and Python calls the object."""

    def __call__(self) -> bool:
        return False


is_compiling = _IsCompiling()


@ms.constexpr
def runs_on_cpu() -> bool:
    return bool(ms.get_current_device().device_target == "CPU")


@ms.constexpr
def runs_on_ascend() -> bool:
    return bool(ms.get_current_device().device_target == "Ascend")


def refuse_in_graph(what: str) -> None:
    """For code that ms.jit would hand to Python, which loses its gradient, or would drop."""
    if is_compiling():
        raise RuntimeError(f"A compiled graph cannot {what}")


def is_empty(tensor: ms.Tensor) -> bool:
    return has_no_elements(tensor.shape)


def has_no_elements(shape: tuple[int, ...]) -> bool:
    """An axis that a graph leaves open counts as filled, so that the graph need not branch."""
    if not is_compiling():
        return 0 in shape
    for size in shape:  # noqa: SIM110  (a graph has no `any`)
        if ops.isconstant(size) and size == 0:
            return True
    return False


def shares_memory(tensor: Any) -> Any:
    """Stands around the target of a write that has to reach a view or a base."""
    refuse_in_graph("write through a view, since its views are copies. Compute a new tensor")
    return tensor


def changed_by_first_layer(tensor: Any) -> Any:
    """Stands around a container's input that an in-place layer changes, and that is read again."""
    refuse_in_graph("let a layer in a container change its input. Apply the activation before the container")
    return tensor


def weight_for_call(layer: nn.Cell, input: ms.Tensor) -> ms.Tensor:
    """A weight that is made from other parameters, as by `weight_norm`, has to be made inside a graph too."""
    if layer.weight_recipe is not None and is_compiling():
        return layer.weight_recipe.compute_weight(layer)
    return layer.weight
