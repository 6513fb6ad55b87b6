"""The containers that `torch.save` has written over the years: zip, the legacy stream, and tar.

Each gives the inert records of its pickle, in which a `TorchStorage` stands for a storage's bytes.
"""

from __future__ import annotations

import re
import struct
import tarfile
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from .byte_sources import (
    ByteRanges,
    BytesInMemory,
    ByteSource,
    DamagedFile,
    StoredZipMember,
    ZipMembers,
    read_source,
    source_as_file,
)
from .inert_pickles import pickled_name, read_inert_pickle
from .stored_values import TYPE_BY_NAME, TYPE_BY_TORCH_STORAGE, ElementType, StoredValues

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_TAR_MEMBERS = ("storages", "tensors", "pickle")
_COUNT_FIELD = struct.Struct("<q")
_RANK_FIELD = struct.Struct("<i4x")


class UnsupportedFile(ValueError):
    """A valid file that only PyTorch itself can read. The text goes on from the file's name."""


class SeveralArchives(UnsupportedFile):
    """PyTorch would read the last one, and say nothing of the others."""


@dataclass(eq=False)
class TorchStorage:
    dtype: ElementType | None  # None for quantized values
    count: int
    source: ByteSource | None = None  # in the legacy stream it follows the pickle, so it is set later
    root: TorchStorage | None = None  # up to PyTorch 0.3, a storage could be a view of another
    offset: int = 0  # in elements of the root

    def values(self, dtype: ElementType, offset: int, shape: Any, strides: Any) -> StoredValues:
        source = (self.root or self).source
        if source is None:
            raise DamagedFile("it lacks the storage of a tensor")
        if type(offset) is not int:
            raise DamagedFile("a tensor has an impossible offset")
        return StoredValues.over(source, dtype, shape, strides, (self.offset + offset) * dtype.size)


def starts_as_zip(head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04")


def starts_as_pickle(head: bytes) -> bool:
    return bool(re.match(rb"\x80[\x02-\x05]", head))


def is_plain_pickle(head: bytes) -> bool:
    """Written by `pickle.dump`. The legacy stream starts with a pickle of its magic number."""
    return starts_as_pickle(head) and _LEGACY_MAGIC.to_bytes(10, "little") not in head[:32]


def starts_as_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and b"\0" in head[:100]  # the magic, after a name that is padded with zeros


def torch_zip_folder(members: ZipMembers) -> str | None:
    """The folder of PyTorch's members, if PyTorch wrote this archive."""
    for name in members.names:
        if PurePosixPath(name).parts[1:] == ("data.pkl",):
            return name.removesuffix("data.pkl")
    return None


def _storage_type(storage_class: Any) -> ElementType | None:
    name = str(pickled_name(storage_class)).rpartition(".")[2]
    if name == "UntypedStorage":
        return TYPE_BY_NAME["uint8"]
    return TYPE_BY_TORCH_STORAGE.get(name)


def read_torch_zip(members: ZipMembers) -> Any:
    folder = torch_zip_folder(members)
    if folder is None:
        raise DamagedFile("it is a zip archive without PyTorch's data.pkl")
    if members.follows_other_archives:
        raise SeveralArchives("is several archives end to end, as a part of a torch.distributed.checkpoint is")
    if f"{folder}byteorder" in members.names and read_source(members.member(f"{folder}byteorder")) == b"big":
        raise UnsupportedFile("was saved on a big-endian machine")

    def load_storage(reference: Any) -> TorchStorage:
        _, storage_class, key, _device, count = reference
        return TorchStorage(_storage_type(storage_class), count, members.member(f"{folder}data/{key}"))

    pickled = members.member(f"{folder}data.pkl")
    records = read_inert_pickle(source_as_file(BytesInMemory(memoryview(read_source(pickled)))), load_storage)
    if isinstance(pickled, StoredZipMember) and pickled.crc_failed:
        raise DamagedFile("its list of tensors does not match its CRC")
    return records


def read_torch_stream(source: ByteSource) -> Any:
    """Five pickles and then the storages; or one plain pickle."""
    file = source_as_file(source)
    first = read_inert_pickle(file)
    if first != _LEGACY_MAGIC:
        return first
    storages: dict[str, TorchStorage] = {}

    def load_reference(reference: Any) -> Any:
        if reference[0] == "module":  # the class of a layer, with its source code
            return reference[1]
        _, storage_class, key, _device, count, view = reference
        root = storages.setdefault(str(key), TorchStorage(_storage_type(storage_class), count))
        if view is None:
            return root
        _view_key, offset, view_count = view
        return TorchStorage(root.dtype, view_count, root=root, offset=offset)

    _version = read_inert_pickle(file)
    _system = read_inert_pickle(file)
    records = read_inert_pickle(file, load_reference)
    for key in read_inert_pickle(file):
        storage = storages[str(key)]
        count, storage.source = _skip_storage(file, source, storage.dtype)
        if count != storage.count:
            raise DamagedFile(f"the size field of a storage says {count} values, not {storage.count}")
    return records


def _read_field(file: BinaryIO, layout: struct.Struct) -> int:
    content = file.read(layout.size)
    if len(content) < layout.size:
        raise DamagedFile("it is truncated inside a size field")
    return int(layout.unpack(content)[0])


def _skip_storage(file: BinaryIO, source: ByteSource, dtype: ElementType | None) -> tuple[int, ByteSource]:
    """The number of values, and the bytes, of the storage at the file's position."""
    if dtype is None:
        raise UnsupportedFile("holds quantized tensors")
    count = _read_field(file, _COUNT_FIELD)
    content = ByteRanges(source, [(file.tell(), count * dtype.size)])
    file.seek(file.tell() + content.size)
    return count, content


def torch_tar_members(source: ByteSource) -> dict[str, ByteSource] | None:
    """The members, if PyTorch wrote this tar archive."""
    try:
        with tarfile.open(fileobj=source_as_file(source), mode="r:") as archive:
            ranges = {member.name: (member.offset_data, member.size) for member in archive}
    except (tarfile.TarError, OSError) as error:
        raise DamagedFile(f"it is a truncated or invalid tar archive ({error})") from error
    if not any(name in ranges for name in ("sys_info", *_TAR_MEMBERS)):
        return None
    for name in _TAR_MEMBERS:
        if name not in ranges:
            raise DamagedFile(f"it is truncated: the archive lacks {name}")
    return {name: ByteRanges(source, [ranges[name]]) for name in _TAR_MEMBERS}


def read_torch_tar(members: dict[str, ByteSource]) -> Any:
    """The format of PyTorch 0.1, in which the classic ResNet weights were published."""
    storages = _tar_storages(members["storages"])
    objects: dict[int, Any] = {**storages, **_tar_tensors(members["tensors"], storages)}

    def load_reference(reference: Any) -> Any:
        if isinstance(reference, tuple):  # the class of a layer, with its source code
            return reference[0]
        return objects[int(reference)]

    return read_inert_pickle(source_as_file(members["pickle"]), load_reference)


def _tar_storages(source: ByteSource) -> dict[int, TorchStorage]:
    file = source_as_file(source)
    storages = {}
    for _ in range(read_inert_pickle(file)):
        key, _device, storage_class = read_inert_pickle(file)
        dtype = _storage_type(storage_class)
        count, content = _skip_storage(file, source, dtype)
        storages[key] = TorchStorage(dtype, count, content)
    for key, root_key, offset, count in read_inert_pickle(file):
        root = storages[root_key]
        storages[key] = TorchStorage(root.dtype, count, root=root, offset=offset)
    return storages


def _tar_tensors(source: ByteSource, storages: dict[int, TorchStorage]) -> dict[int, StoredValues]:
    file = source_as_file(source)
    tensors = {}
    for _ in range(read_inert_pickle(file)):
        key, storage_key, _tensor_class = read_inert_pickle(file)
        rank = _read_field(file, _RANK_FIELD)
        shape = [_read_field(file, _COUNT_FIELD) for _ in range(rank)]
        strides = [_read_field(file, _COUNT_FIELD) for _ in range(rank)]
        offset = _read_field(file, _COUNT_FIELD)
        storage = storages[storage_key]
        assert storage.dtype is not None  # _skip_storage has refused the others
        tensors[key] = storage.values(storage.dtype, offset, shape, strides)
    return tensors
