"""A tensor that stays in its file: reshaping, transposing and casting only change how it will be streamed."""

import hashlib
import math
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from porter.checkpoint.dtypes import BY_NAME, DType
from porter.checkpoint.storage import CHUNK, Chunk, Damaged, MemoryStorage, Storage, read_range

Shape = tuple[int, ...]
_BLOCK = 16 * CHUNK  # how much of a strided tensor is gathered at once


def row_major(shape: Sequence[int]) -> Shape:
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass
class Cast:
    """A cast to `dtype`; streaming counts the finite values that it made infinite."""

    dtype: DType
    overflowed: int | None = None


@dataclass(frozen=True)
class StoredTensor:
    storage: Storage
    stored_dtype: DType
    shape: Shape
    strides: Shape  # in elements
    start: int = 0  # in bytes
    cast: Cast | None = None
    is_numpy: bool = False  # an ndarray in a training checkpoint stays one

    @classmethod
    def over(
        cls, storage: Storage, dtype: DType, shape: Sequence[int], strides: Sequence[int] | None = None, start: int = 0
    ) -> "StoredTensor":
        """Build a tensor from a file's claims, which must lie inside its storage."""
        numbers = (*shape, *(strides or ()), start)
        if len(shape) > 32 or not all(type(number) is int and 0 <= number < 2**63 for number in numbers):
            raise Damaged("a tensor has an impossible shape")
        tensor = cls(storage, dtype, tuple(shape), row_major(shape) if strides is None else tuple(strides), start)
        if len(tensor.strides) != len(shape):
            raise Damaged("a tensor's strides do not fit its shape")
        if tensor.count and start + tensor._span > storage.size:
            raise Damaged(
                f"a tensor of shape {tensor.shape} needs {start + tensor._span} bytes, but has {storage.size}"
            )
        return tensor

    @classmethod
    def full(cls, shape: Shape, value: float, dtype: DType) -> "StoredTensor":
        element = struct.pack("<f", value) if dtype.is_float else int(value).to_bytes(dtype.size, "little")
        stored = BY_NAME["float32"] if dtype.is_float else dtype
        return cls.over(MemoryStorage(element * math.prod(shape)), stored, shape).cast_to(dtype)

    @property
    def dtype(self) -> DType:
        return self.cast.dtype if self.cast else self.stored_dtype

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.size

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two names of the same stored values."""
        return id(self.storage), self.start, self.shape, self.strides, self.dtype

    def with_axis(self, axis: int) -> "StoredTensor":
        shape, strides = list(self.shape), list(self.strides)
        shape.insert(axis, 1)
        strides.insert(axis, 0)
        return replace(self, shape=tuple(shape), strides=tuple(strides))

    def without_axis(self, axis: int) -> "StoredTensor":
        shape, strides = list(self.shape), list(self.strides)
        del shape[axis], strides[axis]
        return replace(self, shape=tuple(shape), strides=tuple(strides))

    def transposed(self) -> "StoredTensor":
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def cast_to(self, dtype: DType) -> "StoredTensor":
        return replace(self, cast=None if dtype == self.stored_dtype else Cast(dtype))

    def chunks(self) -> Iterator[Chunk]:
        """The values as row-major, little-endian bytes."""
        return self._cast_chunks(self.cast) if self.cast else self._stored_chunks()

    def read(self) -> bytearray:
        content = bytearray()
        for chunk in self.chunks():
            content += chunk
        return content

    def count_overflow(self) -> int:
        if self.cast and self.cast.overflowed is None:  # not streamed yet, as in a dry run
            deque(self.chunks(), maxlen=0)
        return (self.cast and self.cast.overflowed) or 0

    def same_values(self, other: "StoredTensor") -> bool:
        if self.identity == other.identity:
            return True
        return self.shape == other.shape and _digest(self.chunks()) == _digest(other.chunks())

    def to_torch(self) -> Any:
        import torch

        dtype = getattr(torch, self.dtype.name)
        if not self.count:
            return torch.empty(self.shape, dtype=dtype)
        return torch.frombuffer(self.read(), dtype=dtype).reshape(self.shape)

    @property
    def _span(self) -> int:
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.stored_dtype.size

    def _stored_chunks(self) -> Iterator[Chunk]:
        if not self.count:
            return
        axes = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        if all(size == 1 or stride == packed for size, stride, packed in axes):
            yield from self.storage.stream(self.start, self._span)
        elif self.shape[0] == 1:
            yield from self.without_axis(0)._stored_chunks()
        elif self._span > _BLOCK and self.strides[0] == max(self.strides):
            # Rows lie apart, so a narrow view of a huge storage never has to hold all of it.
            half = self.shape[0] // 2
            middle = self.start + half * self.strides[0] * self.stored_dtype.size
            yield from replace(self, shape=(half, *self.shape[1:]))._stored_chunks()
            yield from replace(self, shape=(self.shape[0] - half, *self.shape[1:]), start=middle)._stored_chunks()
        else:
            import numpy as np

            size = self.stored_dtype.size
            span = read_range(self.storage, self.start, self._span)
            strides = [
                stride * size if length > 1 else 0 for length, stride in zip(self.shape, self.strides, strict=True)
            ]
            yield from _gathered(np.ndarray(self.shape, f"u{size}" if size <= 8 else "c16", span, strides=strides))

    def _cast_chunks(self, cast: Cast) -> Iterator[Chunk]:
        import torch

        overflowed = 0
        size, pending = self.stored_dtype.size, bytearray()
        for chunk in self._stored_chunks():
            pending += chunk
            whole = len(pending) - len(pending) % size  # a slice of a .ckpt may end inside an element
            if whole:
                before = torch.frombuffer(pending[:whole], dtype=getattr(torch, self.stored_dtype.name))
                after = before.to(getattr(torch, cast.dtype.name))
                if after.isinf().any():
                    overflowed += int((after.isinf() & before.double().isfinite()).sum())
                del pending[:whole]
                yield after.view(torch.uint8).numpy().data
        cast.overflowed = overflowed


def _gathered(view: Any) -> Iterator[Chunk]:
    row_bytes = view.nbytes // len(view)
    if row_bytes > _BLOCK:
        for row in view:
            yield from _gathered(row)
        return
    step = _BLOCK // row_bytes
    for first in range(0, len(view), step):
        yield view[first : first + step].copy(order="C").reshape(-1).view("u1").data


def _digest(chunks: Iterable[Chunk]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def from_torch(tensor: Any) -> StoredTensor:
    import torch

    dtype = BY_NAME.get(str(tensor.dtype).removeprefix("torch."))
    if dtype is None:
        raise Damaged(f"it holds a tensor of type {tensor.dtype}, which MindSpore does not have")
    dense = tensor.detach().to_dense().cpu().resolve_conj().resolve_neg().contiguous()
    content = dense.as_strided((dense.numel(),), (1,)).view(torch.uint8).numpy().data if dense.numel() else b""
    return StoredTensor.over(MemoryStorage(content), dtype, tuple(dense.shape))


def from_numpy(array: Any) -> StoredTensor:
    content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return replace(StoredTensor.over(MemoryStorage(content), BY_NAME[array.dtype.name], array.shape), is_numpy=True)
