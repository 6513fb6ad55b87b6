"""safetensors: the length of a JSON header, the header, and then each tensor's bytes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Callable

from .byte_sources import ByteChunk, ByteRanges, ByteSource, DamagedFile, read_source
from .stored_values import TYPE_BY_SAFETENSORS, ElementType, StoredValues, ValueBuilder

_LENGTH_BYTES = 8
_ALIGNMENT = 8  # of the first tensor


def starts_as_safetensors(head: bytes) -> bool:
    has_header = head[_LENGTH_BYTES : _LENGTH_BYTES + 2] in (b'{"', b"{}", b"{ ", b"{\n")
    is_text = head[:_LENGTH_BYTES].decode("latin1").strip().isprintable()
    return has_header and not is_text


class SafetensorsReader:
    """The header of a file. A tensor is read only when it is asked for."""

    def __init__(self, source: ByteSource) -> None:
        header_length = int.from_bytes(read_source(source, 0, _LENGTH_BYTES), "little")
        self._source = source
        self._data_start = _LENGTH_BYTES + header_length
        if self._data_start > source.size:
            cause = f"its header's size field ({header_length} bytes) is larger than the file, or it is truncated"
            raise DamagedFile(cause)
        self.entries: dict[str, Any] = json.loads(read_source(source, _LENGTH_BYTES, header_length))
        self.metadata: dict[str, str] | None = self.entries.pop("__metadata__", None)
        self._check_offsets()

    def _check_offsets(self) -> None:
        """As the format demands, the tensors must fill the rest of the file without gaps or overlaps."""
        position = 0
        for start, end in sorted(entry["data_offsets"] for entry in self.entries.values()):
            if start != position or end < start:
                raise DamagedFile("its header is wrong: the tensors overlap or leave a gap")
            position = end
        if self._data_start + position != self._source.size:
            needed = self._data_start + position
            raise DamagedFile(f"it is truncated or too long: it has {self._source.size} bytes, and not {needed}")

    def tensor(self, name: str, builder: ValueBuilder) -> Any:
        entry = self.entries[name]
        dtype = TYPE_BY_SAFETENSORS.get(entry["dtype"])
        if dtype is None:
            return builder.unreadable_tensor(f"a tensor of type {entry['dtype']}")
        start, end = entry["data_offsets"]
        storage = ByteRanges(self._source, [(self._data_start + start, end - start)])
        stored = StoredValues.over(storage, dtype, entry["shape"])
        if stored.count * dtype.size != storage.size:
            raise DamagedFile(f"its header is wrong: {name!r} has {storage.size} bytes for the shape {stored.shape}")
        return builder.tensor(stored)

    def tensors(self, builder: ValueBuilder) -> dict[str, Any]:
        return {name: self.tensor(name, builder) for name in self.entries}


@dataclass(frozen=True)
class SafetensorsEntry:
    dtype: ElementType
    shape: Sequence[int]
    size: int  # in bytes
    chunks: Callable[[], Iterable[ByteChunk]]


def write_safetensors(
    file: BinaryIO, entries: Mapping[str, SafetensorsEntry], metadata: Mapping[str, str] | None
) -> None:
    widest_first = sorted(entries, key=lambda name: -entries[name].dtype.size)  # keeps every tensor aligned
    header: dict[str, Any] = {}  # MindSpore's reader needs it in the order of the data
    position = 0
    for name in widest_first:
        entry = entries[name]
        offsets = [position, position + entry.size]
        header[name] = {"dtype": entry.dtype.safetensors, "shape": entry.shape, "data_offsets": offsets}
        position += entry.size
    if metadata is not None:
        header["__metadata__"] = dict(metadata)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    file.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    for name in widest_first:
        file.writelines(entries[name].chunks())
