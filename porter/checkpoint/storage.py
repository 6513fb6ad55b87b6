"""A checkpoint's file as a source of bytes. It is open only while it is streamed, so a model may have any number."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from porter.compat.byte_sources import ByteChunk, file_chunks
from porter.errors import PorterError


def damaged_file(path: Path | str, reason: object) -> PorterError:
    return PorterError(f"{path} is damaged: {reason}.", "Download or copy it again, and compare the sizes.")


class BytesOnDisk:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_file():
            raise PorterError(f"{path} is not a regular file.", "Save the checkpoint to disk first.")
        self._path = path
        self.name = str(path)
        self.size = path.stat().st_size

    def stream(self, start: int, length: int) -> Iterator[ByteChunk]:
        try:
            with self._path.open("rb", buffering=0) as file:
                file.seek(start)
                yield from file_chunks(file, length)
        except OSError as error:
            raise PorterError(f"Cannot read {self._path}: {error.strerror or error}.") from error


def file_named_by(index: Path, name: str) -> Path:
    """A shard that an index lists."""
    # Judged by the name and not by where links lead: a model hub's cache links every file to a blob elsewhere.
    spelled = PureWindowsPath(name)
    if spelled.anchor or ".." in spelled.parts or "\0" in name:
        raise PorterError(f"{index} names a shard outside its folder: {name!r}.", "Do not use this index.")
    path = index.parent / name
    if not path.exists():
        remedy = f"Fetch every file that {index.name} lists."
        raise PorterError(f"The shard {name} is missing from {index.parent}.", remedy)
    return path
