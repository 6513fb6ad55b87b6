"""`Tensor.unfold` as a view, for code that may write to the windows or to the tensor."""

from __future__ import annotations

import mindspore as ms
from mindspore import ops

from .compiled_layers import is_compiling
from .internals import grad_mode, is_tracked, strided_view
from .shared_memory import with_history
from .tensor_shapes import sliding_windows


def window_view(input: ms.Tensor, dimension: int, size: int, step: int) -> ms.Tensor:
    if not input.ndim:
        return input.reshape(1)[:size]
    windows = sliding_windows(input, dimension, size, step)
    if not windows.numel() or is_compiling():  # a graph has no views
        return windows
    strides = list(input.stride())
    strides.append(strides[dimension])
    strides[dimension % input.ndim] *= step
    if not (is_tracked(input) and grad_mode()):
        return strided_view(input, windows.shape, tuple(strides), input.storage_offset())
    view = strided_view(ops.stop_gradient(input), windows.shape, tuple(strides), input.storage_offset())
    return with_history(view, windows)  # MindSpore's own gradient of such a view is wrong
