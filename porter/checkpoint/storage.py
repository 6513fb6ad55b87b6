"""Where a tensor's bytes are. Nothing is read until they are streamed."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from porter.errors import PorterError

CHUNK = 1 << 20  # stays in the processor's cache between the read and the write
Chunk = bytes | memoryview


class Damaged(Exception):
    """A file contradicts its own format. The reader's caller adds the file's name and the remedy."""


class Storage(Protocol):
    size: int

    def stream(self, start: int, length: int) -> Iterator[Chunk]: ...


def damaged_file(path: Path, reason: object) -> PorterError:
    return PorterError(f"{path} is damaged: {reason}.", "Download or copy it again, and compare the sizes.")


class MemoryStorage:
    def __init__(self, content: Chunk) -> None:
        self._content = memoryview(content)
        self.size = len(self._content)

    def stream(self, start: int, length: int) -> Iterator[Chunk]:
        for position in range(start, start + length, CHUNK):
            yield self._content[position : min(position + CHUNK, start + length)]


class FileStorage:
    """The concatenation of (offset, length) ranges of a file."""

    def __init__(self, path: Path, ranges: Sequence[tuple[int, int]]) -> None:
        self._path = path
        self._ranges = ranges
        self.size = sum(length for _, length in ranges)

    def stream(self, start: int, length: int) -> Iterator[Chunk]:
        try:
            with self._path.open("rb", buffering=0) as file:
                for offset, available in self._ranges:
                    wanted = max(0, min(length, available - start))
                    file.seek(offset + start)
                    start, length = max(0, start - available), length - wanted
                    while wanted:
                        chunk = file.read(min(wanted, CHUNK))
                        if not chunk:
                            raise damaged_file(self._path, "it became shorter while it was being read")
                        wanted -= len(chunk)
                        yield chunk
        except OSError as error:
            raise PorterError(f"Cannot read {self._path}: {error.strerror or error}.") from error


class ChecksummedStorage(FileStorage):
    """An uncompressed member of a zip archive. Its CRC is compared whenever all of it is streamed."""

    def __init__(self, path: Path, start: int, member: zipfile.ZipInfo) -> None:
        super().__init__(path, [(start, member.file_size)])
        self._crc = member.CRC
        self.failed = False

    def stream(self, start: int, length: int) -> Iterator[Chunk]:
        checked = self._crc != 0 and length == self.size  # PyTorch writes 0 when told to skip the CRC
        crc = 0
        for chunk in super().stream(start, length):
            crc = zlib.crc32(chunk, crc) if checked else 0
            yield chunk
        self.failed |= checked and crc != self._crc


class CompressedStorage:
    """A compressed member of a zip archive."""

    def __init__(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        self._archive = archive
        self._member = member
        self.size = member.file_size

    def stream(self, start: int, length: int) -> Iterator[Chunk]:
        try:
            with self._archive.open(self._member) as file:
                file.seek(start)
                while length:
                    chunk = file.read(min(length, CHUNK))
                    if not chunk:
                        raise EOFError(f"{self._member.filename} is shorter than its size field says")
                    length -= len(chunk)
                    yield chunk
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RuntimeError) as error:
            raise damaged_file(Path(str(self._archive.filename)), error) from error


def read_range(storage: Storage, start: int, length: int) -> bytearray:
    content = bytearray(length)
    position = 0
    for chunk in storage.stream(start, length):
        content[position : position + len(chunk)] = chunk
        position += len(chunk)
    return content
