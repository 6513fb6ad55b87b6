"""Writing PyTorch's zip format one chunk at a time, where `torch.save` needs every tensor in memory."""

import io
import pickle
import struct
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

from porter.checkpoint.storage import Chunk
from porter.checkpoint.tensors import StoredTensor, row_major

_ALIGNMENT = 64  # torch.load(mmap=True) maps each storage in place
_HEADER_BYTES = 30 + 20 + 4  # the fixed part, the zip64 field and the head of the padding field


class _Storage:
    def __init__(self, key: str, tensor: StoredTensor) -> None:
        self.key = key
        self.tensor = tensor


class _Pickler(pickle.Pickler):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, protocol=2)
        self.storages: dict[object, _Storage] = {}

    def reducer_override(self, node: Any) -> Any:
        import numpy as np
        import torch

        if not isinstance(node, StoredTensor):
            return NotImplemented
        if node.is_numpy:
            return np.frombuffer(node.read(), node.dtype.name).reshape(node.shape).__reduce__()
        storage = self.storages.setdefault(node.identity, _Storage(str(len(self.storages)), node))
        arguments: tuple[Any, ...] = (storage, 0, node.shape, row_major(node.shape), False, OrderedDict())
        if node.dtype.torch_storage:
            return torch._utils._rebuild_tensor_v2, arguments
        return torch._utils._rebuild_tensor_v3, (*arguments, getattr(torch, node.dtype.name))

    def persistent_id(self, node: Any) -> Any:
        import torch

        if not isinstance(node, _Storage):
            return None
        if node.tensor.dtype.torch_storage:
            return "storage", getattr(torch, node.tensor.dtype.torch_storage), node.key, "cpu", node.tensor.count
        return "storage", torch.UntypedStorage, node.key, "cpu", node.tensor.nbytes


def write_torch(file: BinaryIO, tree: Any, stream: Callable[[StoredTensor], Iterable[Chunk]]) -> None:
    pickled = io.BytesIO()
    pickler = _Pickler(pickled)
    pickler.dump(tree)
    with zipfile.ZipFile(file, "w") as archive:

        def add(name: str, chunks: Iterable[Chunk]) -> None:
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
