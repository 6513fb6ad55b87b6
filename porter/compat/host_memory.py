"""A CPU tensor's memory as an array. On small tensors, a call of NumPy costs a tenth of an operator's."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
import numpy as np

from .compiled_layers import runs_on_cpu
from .internals import is_tracked, wait_for_kernels
from .shared_memory import memory_address, owns_its_memory


def _is_plain(tensor: ms.Tensor) -> bool:
    return tensor.dtype == ms.float32 and not is_tracked(tensor) and owns_its_memory(tensor)


def host_arrays(tensors: Sequence[ms.Tensor]) -> list[np.ndarray] | None:
    """Arrays whose changes are the tensors' own. None on a device, or if one tensor has no such array."""
    if not runs_on_cpu() or not all(map(_is_plain, tensors)):
        return None
    wait_for_kernels()  # one that is still queued may read the old values
    arrays = [tensor.asnumpy() for tensor in tensors]
    for tensor, array in zip(tensors, arrays):
        if not array.flags.writeable or array.__array_interface__["data"][0] != memory_address(tensor):
            return None
    return arrays
