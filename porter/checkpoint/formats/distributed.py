"""The folder of a `torch.distributed.checkpoint`.

Its `.metadata` pickle lists every entry by a flattened name. A tensor is cut into chunks, one for each rank that held
a part. Every chunk, and every value that is no tensor, is a small `torch.save` archive inside one of the .distcp files.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from porter.checkpoint.storage import BytesOnDisk, file_named_by
from porter.checkpoint.tensors import Shape, StoredTensor, raw_type
from porter.checkpoint.tree import Checkpoint, KeyPath, TreeValues, Unread
from porter.compat.byte_sources import ByteChunk, ByteRanges, BytesInMemory, DamagedFile, ZipMembers, source_as_file
from porter.compat.inert_pickles import PickledCall, read_inert_pickle
from porter.compat.torch_files import read_torch_zip
from porter.compat.torch_pickles import TorchPickleDecoder
from porter.errors import PorterError

METADATA_NAME = ".metadata"


def metadata_beside(part: Path) -> Path | None:
    """One .distcp file stands for its whole folder."""
    metadata = part.with_name(METADATA_NAME) if part.suffix == ".distcp" and part.exists() else None
    if metadata is not None and not metadata.is_file():
        raise PorterError(
            f"{part} is one part of a torch.distributed.checkpoint, and {METADATA_NAME} is not beside it.",
            "Copy the whole folder, with its hidden file.",
        )
    return metadata


def read_distributed(metadata: Path) -> Checkpoint:
    fields = read_inert_pickle(source_as_file(BytesOnDisk(metadata))).state
    parts = _Parts(metadata, fields["storage_data"])
    paths = fields.get("planner_data") or {}
    values: dict[KeyPath, Any] = {}
    for name, entry in fields["state_dict_metadata"].items():
        is_tensor = entry.name.endswith("TensorStorageMetadata")
        values[tuple(paths.get(name, (name,)))] = _tensor(name, entry, parts) if is_tensor else parts.value(name, None)
    return Checkpoint(_nested(values), "torch-distributed", "torch", tuple(parts.files))


def _size(record: PickledCall) -> Shape:
    """Of a pickled `torch.Size`."""
    return tuple(record.arguments[0])


class _Parts:
    def __init__(self, metadata: Path, storage_data: dict[PickledCall, PickledCall]) -> None:
        self._metadata = metadata
        self._places: dict[tuple[str, Shape | None], dict[str, Any]] = {}
        self.files: dict[Path, BytesOnDisk] = {}
        for index, place in storage_data.items():
            offset = index.state.get("offset")
            self._places[index.state["fqn"], None if offset is None else _size(offset)] = place.state

    def value(self, name: str, offset: Shape | None) -> Any:
        place = self._places[name, offset]
        if transforms := place.get("transform_descriptors"):
            raise PorterError(
                f"{self._metadata.parent} was written through the extensions {transforms}, which porter cannot undo.",
                "Make one file of it with torch.distributed.checkpoint.format_utils.dcp_to_torch_save.",
            )
        path = file_named_by(self._metadata, place["relative_path"])
        if path not in self.files:
            self.files[path] = BytesOnDisk(path)
        try:
            archive = ZipMembers(ByteRanges(self.files[path], [(place["offset"], place["length"])]))
            return TorchPickleDecoder(TreeValues()).decode(read_torch_zip(archive))
        except DamagedFile as error:
            raise DamagedFile(f"at {name!r} in its part {path.name}, {error}") from error


@dataclass(frozen=True)
class _Chunk:
    offset: Shape
    tensor: StoredTensor

    @property
    def region(self) -> tuple[slice, ...]:
        return tuple(slice(start, start + size) for start, size in zip(self.offset, self.tensor.shape, strict=True))


def _tensor(name: str, entry: PickledCall, parts: _Parts) -> StoredTensor | Unread:
    shape = _size(entry.state["size"])
    chunks = []
    for described in entry.state["chunks"]:
        offset = _size(described.state["offsets"])
        tensor = parts.value(name, offset)
        if isinstance(tensor, Unread):
            return tensor
        chunks.append(_Chunk(offset, tensor))
    for chunk in chunks:
        if chunk.tensor.shape == shape:
            return chunk.tensor
    assembly = _Assembly(name, shape, chunks)
    return StoredTensor.over(assembly, chunks[0].tensor.dtype, shape)


class _Assembly:
    """The bytes of a tensor that several ranks saved. It is put together in memory while it is streamed."""

    def __init__(self, key: str, shape: Shape, chunks: list[_Chunk]) -> None:
        self._key = key
        self._shape = shape
        self._chunks = [chunk for chunk in chunks if chunk.tensor.count]
        self._dtype = chunks[0].tensor.dtype
        self.name = chunks[0].tensor.storage.name
        self.size = math.prod(shape) * self._dtype.size
        if sum(chunk.tensor.count for chunk in chunks) != math.prod(shape) or not all(map(self._fits, self._chunks)):
            raise DamagedFile(f"the chunks of {key!r} do not make up its shape {shape}; a rank's part may be missing")

    def _fits(self, chunk: _Chunk) -> bool:
        is_inside = all(
            0 <= part.start <= part.stop <= size for part, size in zip(chunk.region, self._shape, strict=True)
        )
        return is_inside and chunk.tensor.dtype == self._dtype

    def stream(self, start: int, length: int) -> Iterator[ByteChunk]:
        import numpy as np

        whole = np.empty(self._shape, raw_type(self._dtype))
        is_filled = np.zeros(self._shape, bool)
        for chunk in self._chunks:
            whole[chunk.region] = np.frombuffer(chunk.tensor.read(), whole.dtype).reshape(chunk.tensor.shape)
            is_filled[chunk.region] = True
        if not is_filled.all():
            raise DamagedFile(f"the chunks of {self._key!r} overlap")
        yield from BytesInMemory(whole.reshape(-1).view("u1").data).stream(start, length)


def _nested(values: dict[KeyPath, Any]) -> Any:
    """Undo the flattening. A dict's keys were turned into text, so a number in a path is an index into a list."""
    if () in values:
        return values[()]
    groups: dict[Any, dict[KeyPath, Any]] = {}
    for path, value in values.items():
        groups.setdefault(path[0], {})[path[1:]] = value
    branches = {key: _nested(group) for key, group in groups.items()}
    if branches and set(branches) == set(range(len(branches))):
        return [branches[index] for index in range(len(branches))]
    return branches
