"""PyTorch's zip and legacy files.

`torch.load(weights_only=True)` is not used: it refuses the settings objects and pickle protocols of ordinary training
checkpoints, holds a legacy file in memory, and keeps every page of a mapped one resident.
"""

import io
import mmap
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

from porter.checkpoint.dtypes import BY_NAME, BY_TORCH_STORAGE
from porter.checkpoint.formats.archives import member_storage
from porter.checkpoint.formats.pickles import name_of, read_pickle
from porter.checkpoint.formats.torch_objects import StorageReference, TreeBuilder
from porter.checkpoint.storage import Damaged, FileStorage, Storage, read_range
from porter.checkpoint.tree import Checkpoint
from porter.errors import PorterError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


def _reference(saved: Any) -> StorageReference:
    _, storage_class, key, _device, count, *view = saved
    if view and view[0] is not None:
        raise Damaged("it holds storage views, which only PyTorch 0.3 and older wrote; load and save it with PyTorch")
    name = str(name_of(storage_class)).rpartition(".")[2]
    dtype = BY_NAME["uint8"] if name == "UntypedStorage" else BY_TORCH_STORAGE.get(name)
    return StorageReference(str(key), dtype, count)


def read_zip(path: Path, archive: zipfile.ZipFile, folder: str) -> Checkpoint:
    @cache
    def storage(name: str) -> Storage:
        return member_storage(path, archive, folder + name)

    def content(name: str) -> bytearray:
        return read_range(storage(name), 0, storage(name).size)

    if folder + "byteorder" in archive.namelist() and content("byteorder") == b"big":
        raise PorterError(f"{path} was saved on a big-endian machine.", "Pass --trust-pickle to have PyTorch read it.")
    records = read_pickle(io.BytesIO(content("data.pkl")), _reference)
    if getattr(storage("data.pkl"), "failed", False):
        raise Damaged("its list of tensors does not match its CRC")
    tree = TreeBuilder(lambda reference: storage(f"data/{reference.key}")).build(records)
    return Checkpoint(tree, "torch", "torch")


def read_legacy(path: Path) -> Checkpoint:
    """Five pickles and then the storages; or one plain pickle, as of NumPy arrays."""
    references: dict[str, StorageReference] = {}
    storages: dict[str, Storage] = {}

    def remember(saved: Any) -> Any:
        if saved[0] == "module":  # the class of a whole model, with its source
            return saved[1]
        reference = _reference(saved)
        return references.setdefault(reference.key, reference)

    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stream:
        records = read_pickle(stream)
        if records == _LEGACY_MAGIC:
            _version, _system, records, keys = (read_pickle(stream, remember) for _ in range(4))
            position = stream.tell()
            for key in keys:
                dtype = references[key].dtype
                if dtype is None:
                    raise PorterError(f"{path} holds quantized tensors.", "Convert the model before quantization.")
                file.seek(position)
                count = int.from_bytes(file.read(8), "little")
                start, position = position + 8, position + 8 + references[key].count * dtype.size
                if position > len(stream):
                    raise Damaged(f"it is truncated: it has {len(stream)} bytes and needs at least {position}")
                if count != references[key].count:
                    raise Damaged(f"the size field of a storage says {count} values, not {references[key].count}")
                storages[key] = FileStorage(path, [(start, position - start)])
    return Checkpoint(TreeBuilder(lambda reference: storages[reference.key]).build(records), "torch-legacy", "torch")
