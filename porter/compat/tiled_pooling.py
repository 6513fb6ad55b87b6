"""The commonest pool, whose windows lie side by side."""

import mindspore as ms
from mindspore import nn, ops

from .compiled_layers import is_compiling, runs_on_ascend

_LONGEST_SIDE = 4096  # beyond it, the adaptive kernel rounds the bounds of its windows in float32


def tiled_max_pool2d(input: ms.Tensor, size: int) -> ms.Tensor:
    """Where the windows fill the image, the adaptive kernel takes a third of the layer's time on CPU."""
    is_plain = isinstance(size, int) and input.ndim == 4 and input.dtype == ms.float32
    if is_plain and not is_compiling() and not runs_on_ascend():
        height, width = input.shape[2:]
        if height % size == width % size == 0 and max(height, width) <= _LONGEST_SIDE:
            return ops.adaptive_max_pool2d(input, (height // size, width // size))
    return nn.MaxPool2d(size, size)(input)
