"""Where the bytes of a checkpoint are. Nothing is read until it is streamed."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, Protocol, Union

CHUNK_BYTES = 1 << 20  # stays in the processor's cache between the read and the write
ByteChunk = Union[bytes, memoryview]
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # of a zip member: its signature, and the lengths of its name and extras
_BEST_DEFLATE_RATIO = 1032


class DamagedFile(ValueError):
    """A file contradicts its own format. Whoever opened the file adds its name."""


class ByteSource(Protocol):
    name: str
    size: int

    def stream(self, start: int, length: int) -> Iterator[ByteChunk]: ...


class BytesInMemory:
    def __init__(self, content: ByteChunk, name: str = "") -> None:
        self._content = memoryview(content)
        self.name = name
        self.size = len(self._content)

    def stream(self, start: int, length: int) -> Iterator[ByteChunk]:
        end = start + length
        for position in range(start, end, CHUNK_BYTES):
            yield self._content[position : min(position + CHUNK_BYTES, end)]


class BytesInOpenFile:
    """What a seekable file holds from its present position on."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._origin = file.tell()
        self.name = name
        file.seek(0, io.SEEK_END)
        self.size = file.tell() - self._origin

    def stream(self, start: int, length: int) -> Iterator[ByteChunk]:
        self._file.seek(self._origin + start)
        yield from file_chunks(self._file, length)


class ByteRanges:
    """Some (start, length) ranges of another source, one after the other."""

    def __init__(self, whole: ByteSource, ranges: Sequence[tuple[int, int]]) -> None:
        for start, length in ranges:
            if min(start, length) < 0 or start + length > whole.size:
                raise DamagedFile(f"it is truncated: it has {whole.size} bytes and needs at least {start + length}")
        self._whole = whole
        self._ranges = ranges
        self.name = whole.name
        self.size = sum(length for _, length in ranges)

    def stream(self, start: int, length: int) -> Iterator[ByteChunk]:
        for range_start, range_length in self._ranges:
            wanted = min(length, range_length - start)
            if wanted > 0:
                yield from self._whole.stream(range_start + start, wanted)
                length -= wanted
            start = max(0, start - range_length)


class StoredZipMember(ByteRanges):
    """An uncompressed member of a zip archive. Its CRC is compared whenever all of it is streamed."""

    def __init__(self, whole: ByteSource, start: int, member: zipfile.ZipInfo) -> None:
        super().__init__(whole, [(start, member.file_size)])
        self._crc = member.CRC
        self.crc_failed = False

    def stream(self, start: int, length: int) -> Iterator[ByteChunk]:
        if self._crc == 0 or length < self.size:  # PyTorch writes 0 when told to skip the CRC
            yield from super().stream(start, length)
            return
        crc = 0
        for chunk in super().stream(start, length):
            crc = zlib.crc32(chunk, crc)
            yield chunk
        self.crc_failed = crc != self._crc


class _DeflatedZipMember:
    def __init__(self, whole: ByteSource, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        self._archive = archive
        self._member = member
        self.name = whole.name
        self.size = member.file_size

    def stream(self, start: int, length: int) -> Iterator[ByteChunk]:
        try:
            with self._archive.open(self._member) as file:
                file.seek(start)
                yield from file_chunks(file, length)
        except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeError, NotImplementedError, RuntimeError) as error:
            raise DamagedFile(f"{self._member.filename} cannot be unpacked ({error})") from error


class ZipMembers:
    """The members of a zip archive as sources. Uncompressed ones are read straight from the file."""

    def __init__(self, whole: ByteSource) -> None:
        try:
            self._archive = zipfile.ZipFile(source_as_file(whole))
        except (zipfile.BadZipFile, NotImplementedError, OSError) as error:
            cause = "it starts as a zip archive but has no valid directory at its end, so it is truncated"
            raise DamagedFile(cause) from error
        self._whole = whole
        self._opened: dict[str, ByteSource] = {}
        self.names = self._archive.namelist()

    @property
    def follows_other_archives(self) -> bool:
        """Whether the file is several archives end to end, of which this is only the last."""
        return min((member.header_offset for member in self._archive.infolist()), default=0) > 0

    def member(self, name: str) -> ByteSource:
        if name not in self._opened:
            self._opened[name] = self._open(name)
        return self._opened[name]

    def _open(self, name: str) -> ByteSource:
        try:
            member = self._archive.getinfo(name)
        except KeyError:
            raise DamagedFile(f"the archive lacks {name}") from None
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DamagedFile(f"{name} uses compression {member.compress_type}, which PyTorch and NumPy never write")
        is_stored = member.compress_type == zipfile.ZIP_STORED
        start = self._content_start(member)
        largest_possible = (self._whole.size - start) * (1 if is_stored else _BEST_DEFLATE_RATIO)
        if member.file_size > largest_possible:
            raise DamagedFile(f"the size field of {name} ({member.file_size} bytes) is larger than the file")
        if is_stored:
            return StoredZipMember(self._whole, start, member)
        return _DeflatedZipMember(self._whole, self._archive, member)

    def _content_start(self, member: zipfile.ZipInfo) -> int:
        if not 0 <= member.header_offset <= self._whole.size - _LOCAL_HEADER.size:
            raise DamagedFile(f"{member.filename} starts outside the file")
        header = read_source(self._whole, member.header_offset, _LOCAL_HEADER.size)
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        if signature != b"PK\x03\x04":
            raise DamagedFile(f"{member.filename} is not where the archive's directory says")
        return int(member.header_offset + _LOCAL_HEADER.size + name_length + extra_length)


class _RawSourceFile(io.RawIOBase):
    def __init__(self, source: ByteSource) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._source.size}[whence]
        if origin + offset < 0:
            raise OSError("cannot seek before the start")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = max(0, min(len(buffer), self._source.size - self._position))
        if length:
            fill_from_source(memoryview(buffer)[:length], self._source, self._position)
        self._position += length
        return length


class _SourceFile(io.BufferedReader):
    def __init__(self, source: ByteSource) -> None:
        super().__init__(_RawSourceFile(source))
        self._size = source.size

    def read(self, size: int | None = -1) -> bytes:
        """A damaged size field must not allocate more than the file holds."""
        return super().read(-1 if size is None else min(size, self._size))


def source_as_file(source: ByteSource) -> BinaryIO:
    """For the parsers of the standard library."""
    return _SourceFile(source)


def file_chunks(file: Any, length: int) -> Iterator[bytes]:
    while length > 0:
        chunk = file.read(min(length, CHUNK_BYTES))
        if not chunk:
            raise DamagedFile("it is shorter than its size fields say")
        length -= len(chunk)
        yield chunk


def fill_from_source(buffer: memoryview, source: ByteSource, start: int) -> None:
    position = 0
    for chunk in source.stream(start, len(buffer)):
        buffer[position : position + len(chunk)] = chunk
        position += len(chunk)


def read_source(source: ByteSource, start: int = 0, length: int | None = None) -> bytearray:
    """Up to `length` bytes; by default, all that follow `start`."""
    available = max(0, source.size - start)
    content = bytearray(available if length is None else min(length, available))
    fill_from_source(memoryview(content), source, start)
    return content
