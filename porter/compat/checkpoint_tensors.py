"""Between a tensor's bytes in a file and a MindSpore tensor, with as few copies as can be."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Mapping
from typing import Any, BinaryIO

import mindspore as ms
import numpy as np

from .byte_sources import ByteSource, StoredZipMember, fill_from_source
from .ckpt_files import stock_mindspore_loads, write_ckpt_tensor
from .stored_values import TYPE_BY_NAME, ElementType, StoredValues
from .whole_files import file_to_write

_DROPPED_BITS = 16  # a bfloat16 is the upper half of a float32


def element_type_of(dtype: Any) -> ElementType:
    """Of a MindSpore or NumPy dtype."""
    name = dtype.name if isinstance(dtype, np.dtype) else str(dtype).lower()
    return TYPE_BY_NAME[name]


def tensor_bytes(tensor: Any) -> memoryview:
    """The values of a tensor or an array, row-major and little-endian."""
    if isinstance(tensor, np.ndarray):
        array = tensor
    elif tensor.dtype == ms.bfloat16:
        array = (tensor.float().asnumpy().view("u4") >> _DROPPED_BITS).astype("u2")
    else:
        array = tensor.asnumpy()
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view("u1").data


def write_named_tensor(file: BinaryIO, key: str | int, tensor: Any, type_name: str) -> None:
    content = tensor_bytes(tensor)
    write_ckpt_tensor(file, key, type_name, tensor.shape, len(content), [content])


def save_weights(weights: Mapping[str, ms.Tensor], f: Any) -> None:
    """As `save`, for a model's state dict. ms.save_checkpoint would add .ckpt to the name, and make it read-only."""
    with file_to_write(f) as file:
        for name, tensor in weights.items():
            if stock_mindspore_loads(tensor.shape):
                write_named_tensor(file, name, tensor, str(tensor.dtype))


def _read_bytes(source: ByteSource, start: int, length: int) -> Any:
    content = np.empty(length, "u1")
    fill_from_source(content.data, source, start)
    if isinstance(source, StoredZipMember) and source.crc_failed:  # no error, as PyTorch loads such a file
        warnings.warn(f"A tensor of {source.name} does not match its CRC, so its values may be damaged.", stacklevel=2)
    return content


class StoredTensorReader:
    """Reads each storage once. Its contiguous tensors share that memory, as they did when they were saved."""

    def __init__(self) -> None:
        self._storages: weakref.WeakValueDictionary[ByteSource, Any] = weakref.WeakValueDictionary()

    def array(self, stored: StoredValues) -> Any:
        dtype = np.dtype("u2" if stored.stored_dtype.name == "bfloat16" else stored.stored_dtype.name)
        if not stored.count:
            return np.empty(stored.shape, dtype)
        if not stored.is_contiguous or stored.stored_dtype.name == "bfloat16":  # these are copied, so read no more
            content = _read_bytes(stored.storage, stored.start, stored.span)
            return np.require(np.ndarray(stored.shape, dtype, content, strides=stored.byte_strides), requirements="C")
        content = self._storages.get(stored.storage)
        if content is None:
            content = _read_bytes(stored.storage, 0, stored.storage.size)
            self._storages[stored.storage] = content
        return np.ndarray(stored.shape, dtype, content, stored.start)

    def tensor(self, stored: StoredValues) -> Any:
        array = self.array(stored)
        if stored.stored_dtype.name != "bfloat16":
            return ms.from_numpy(array)
        widened = array.reshape(-1).astype("u4")
        widened <<= _DROPPED_BITS
        return ms.Tensor(widened.view("f4").reshape(stored.shape), ms.bfloat16)
