"""What layers do differently where ms.jit compiles them. A graph takes a Cell's plain attributes for constants."""

from __future__ import annotations

import mindspore as ms
from mindspore import nn, ops


def is_being_compiled(tensor: ms.Tensor) -> bool:
    """`tensor` is an input or a Parameter: only a compiler does not have its values."""
    return not ops.isconstant(tensor)


def weight_for_call(layer: nn.Cell, input: ms.Tensor) -> ms.Tensor:
    """A weight that is made from other parameters, as by `weight_norm`, has to be made inside a graph too."""
    if layer.weight_recipe is not None and is_being_compiled(input):
        return layer.weight_recipe.compute_weight(layer)
    return layer.weight
