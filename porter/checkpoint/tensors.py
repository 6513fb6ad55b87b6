"""A tensor that stays in its file: reshaping, transposing and casting only change how it will be streamed."""

import hashlib
import math
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from porter.checkpoint.storage import damaged_file
from porter.compat.byte_sources import CHUNK_BYTES, ByteChunk, BytesInMemory, DamagedFile, read_source
from porter.compat.stored_values import TYPE_BY_NAME, ElementType, StoredValues

Shape = tuple[int, ...]
_BLOCK = 16 * CHUNK_BYTES  # how much of a strided tensor is gathered at once


@dataclass
class Cast:
    """A cast to `dtype`; streaming counts the finite values that it made infinite."""

    dtype: ElementType
    overflowed: int | None = None


@dataclass(frozen=True)
class StoredTensor(StoredValues):
    cast: Cast | None = None
    is_numpy: bool = False  # an ndarray in a training checkpoint stays one

    @classmethod
    def of(cls, stored: StoredValues, is_numpy: bool = False) -> "StoredTensor":
        return cls(stored.storage, stored.stored_dtype, stored.shape, stored.strides, stored.start, is_numpy=is_numpy)

    @classmethod
    def full(cls, shape: Shape, value: float, dtype: ElementType) -> "StoredTensor":
        if dtype.is_float:
            element, stored_dtype = struct.pack("<f", value), TYPE_BY_NAME["float32"]
        else:
            element, stored_dtype = int(value).to_bytes(dtype.size, "little"), dtype
        return cls.over(BytesInMemory(element * math.prod(shape)), stored_dtype, shape).cast_to(dtype)

    @property
    def dtype(self) -> ElementType:
        return self.cast.dtype if self.cast else self.stored_dtype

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

    def rows(self, first: int, end: int) -> "StoredTensor":
        start = self.start + first * self.strides[0] * self.stored_dtype.size
        return replace(self, shape=(end - first, *self.shape[1:]), start=start)

    def transposed(self) -> "StoredTensor":
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def cast_to(self, dtype: ElementType) -> "StoredTensor":
        return replace(self, cast=None if dtype == self.stored_dtype else Cast(dtype))

    def chunks(self) -> Iterator[ByteChunk]:
        """The values as row-major, little-endian bytes."""
        try:
            yield from self._cast_chunks(self.cast) if self.cast else self._stored_chunks()
        except DamagedFile as error:
            raise damaged_file(self.storage.name, error) from error

    def read(self) -> bytearray:
        content = bytearray()
        for chunk in self.chunks():
            content += chunk
        return content

    def count_overflow(self) -> int:
        if self.cast is None:
            return 0
        if self.cast.overflowed is None:  # not streamed yet, as in a dry run
            for _ in self.chunks():
                pass
        return self.cast.overflowed or 0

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

    def _stored_chunks(self) -> Iterator[ByteChunk]:
        if not self.count:
            return
        if self.is_contiguous:
            yield from self.storage.stream(self.start, self.span)
        elif self.shape[0] == 1:
            yield from self.without_axis(0)._stored_chunks()
        elif self.span > _BLOCK and self.strides[0] == max(self.strides):
            # Rows lie apart, so a narrow view of a huge storage never has to hold all of it.
            half = self.shape[0] // 2
            yield from self.rows(0, half)._stored_chunks()
            yield from self.rows(half, self.shape[0])._stored_chunks()
        else:
            import numpy as np

            content = read_source(self.storage, self.start, self.span)
            yield from _gathered(np.ndarray(self.shape, raw_type(self.stored_dtype), content, 0, self.byte_strides))

    def _cast_chunks(self, cast: Cast) -> Iterator[ByteChunk]:
        import torch

        overflowed = 0
        pending = bytearray()
        for chunk in self._stored_chunks():
            pending += chunk
            whole = len(pending) - len(pending) % self.stored_dtype.size  # a slice of a .ckpt may end inside an element
            if not whole:
                continue
            before = torch.frombuffer(pending[:whole], dtype=getattr(torch, self.stored_dtype.name))
            after = before.to(getattr(torch, cast.dtype.name))
            if after.isinf().any():
                overflowed += int((after.isinf() & before.double().isfinite()).sum())
            del pending[:whole]
            yield after.view(torch.uint8).numpy().data
        cast.overflowed = overflowed


Stream = Callable[[StoredTensor], Iterable[ByteChunk]]  # a tensor's chunks, counted for the progress bar


def raw_type(dtype: ElementType) -> str:
    """A NumPy type of the same size, for moving elements without reading them."""
    return "c16" if dtype.size == 16 else f"u{dtype.size}"


def _gathered(view: Any) -> Iterator[ByteChunk]:
    row_bytes = view.nbytes // len(view)
    if row_bytes > _BLOCK:
        for row in view:
            yield from _gathered(row)
        return
    step = _BLOCK // row_bytes
    for first in range(0, len(view), step):
        yield view[first : first + step].copy(order="C").reshape(-1).view("u1").data


def _digest(chunks: Iterable[ByteChunk]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def from_torch(tensor: Any) -> StoredTensor:
    import torch

    dtype = TYPE_BY_NAME.get(str(tensor.dtype).removeprefix("torch."))
    if dtype is None:
        raise DamagedFile(f"it holds a tensor of type {tensor.dtype}, which MindSpore does not have")
    dense = tensor.detach().to_dense().cpu().resolve_conj().resolve_neg().contiguous()
    content = dense.as_strided((dense.numel(),), (1,)).view(torch.uint8).numpy().data if dense.numel() else b""
    return StoredTensor.over(BytesInMemory(content), dtype, tuple(dense.shape))
