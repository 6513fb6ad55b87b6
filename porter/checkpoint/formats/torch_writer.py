"""Writing PyTorch's zip format one chunk at a time, where `torch.save` needs every tensor in memory."""

import io
import pickle
import struct
import zipfile
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO

from porter.checkpoint.tensors import StoredTensor, Stream
from porter.checkpoint.tree import Unread
from porter.compat.byte_sources import ByteChunk
from porter.compat.stored_values import ElementType, SavedObject, StateForm, row_major_strides

_ALIGNMENT = 64  # torch.load(mmap=True) maps each storage in place
_HEADER_BYTES = 30 + 20 + 4  # the fixed part, the zip64 field and the head of the padding field


@dataclass(frozen=True)
class _Global:
    """A class or function by its name. The usual pickler would have to import it."""

    module: str
    qualname: str


@dataclass(frozen=True)
class _StorageRecord:
    key: str
    tensor: StoredTensor


class _TorchPickler(pickle._Pickler):  # the pickler in Python, since only its `save` can be extended
    write: Any

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, protocol=2)
        self.storages: dict[object, _StorageRecord] = {}

    def persistent_id(self, node: Any) -> Any:
        if not isinstance(node, _StorageRecord):
            return None
        tensor = node.tensor
        if tensor.dtype.torch_storage:
            return "storage", _Global("torch", tensor.dtype.torch_storage), node.key, "cpu", tensor.count
        return "storage", _Global("torch.storage", "UntypedStorage"), node.key, "cpu", tensor.nbytes

    def save(self, node: Any, save_persistent_id: bool = True) -> None:
        if isinstance(node, StoredTensor):
            self._save_tensor(node)
        elif isinstance(node, SavedObject):
            self._save_object(node)
        elif isinstance(node, _Global):
            self._save_global(node)
        elif isinstance(node, ElementType):
            self._save_global(_Global("torch", node.name))
        elif isinstance(node, Unread):  # a dict's key that could not be read
            self.save(node.what)
        else:
            super().save(node, save_persistent_id)  # type: ignore[misc]

    def _save_global(self, name: _Global) -> None:
        owner, _, last = name.qualname.rpartition(".")
        if owner:
            self._save_call(_Global("builtins", "getattr"), (_Global(name.module, owner), last))
            return
        # A line break would end the name, and let the rest of it be read as opcodes.
        lines = "".join(part.replace("\n", " ") + "\n" for part in (name.module, last))
        self.write(pickle.GLOBAL + lines.encode(errors="replace"))

    def _save_call(self, function: _Global, arguments: tuple[Any, ...], opcode: bytes = pickle.REDUCE) -> None:
        self.save(function)
        self.save(arguments)
        self.write(opcode)

    def _save_tensor(self, tensor: StoredTensor) -> None:
        if tensor.is_numpy:
            import numpy as np

            self.save(np.frombuffer(tensor.read(), tensor.dtype.name).reshape(tensor.shape))
            return
        storage = self.storages.setdefault(tensor.identity, _StorageRecord(str(len(self.storages)), tensor))
        arguments: tuple[Any, ...] = (storage, 0, tensor.shape, row_major_strides(tensor.shape), False, OrderedDict())
        if tensor.dtype.torch_storage:
            self._save_call(_Global("torch._utils", "_rebuild_tensor_v2"), arguments)
        else:
            self._save_call(_Global("torch._utils", "_rebuild_tensor_v3"), (*arguments, tensor.dtype))

    def _save_object(self, saved: SavedObject) -> None:
        opcode = pickle.REDUCE if saved.is_called else pickle.NEWOBJ
        self._save_call(_Global(saved.module, saved.qualname), saved.arguments, opcode)
        for element in saved.elements:
            self.save(element)
            self.write(pickle.APPEND)
        if saved.attributes:
            self.save(_pickled_state(saved))
            self.write(pickle.BUILD)


def _pickled_state(saved: SavedObject) -> Any:
    if saved.state_form is StateForm.SLOTS:
        return None, saved.attributes
    if saved.state_form is StateForm.LIST:
        return list(saved.attributes.values())
    return saved.attributes


def write_torch(file: BinaryIO, tree: Any, stream: Stream) -> None:
    pickled = io.BytesIO()
    pickler = _TorchPickler(pickled)
    pickler.dump(tree)
    with zipfile.ZipFile(file, "w") as archive:

        def add(name: str, chunks: Iterable[ByteChunk]) -> None:
            member = zipfile.ZipInfo(f"archive/{name}")
            padding = -(file.tell() + _HEADER_BYTES + len(member.filename)) % _ALIGNMENT
            member.extra = b"FB" + struct.pack("<H", padding) + b"Z" * padding
            with archive.open(member, "w", force_zip64=True) as content:
                for chunk in chunks:
                    content.write(chunk)

        add("data.pkl", [pickled.getvalue()])
        add("byteorder", [b"little"])
        for storage in pickler.storages.values():
            add(f"data/{storage.key}", stream(storage.tensor))
        add("version", [b"3\n"])
