"""safetensors. The library validates a file; its tensors are then streamed, which the library cannot do."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from porter.checkpoint.dtypes import BY_SAFETENSORS
from porter.checkpoint.storage import Chunk, Damaged, FileStorage
from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.tree import Checkpoint, Side, Unread

_SIDES: dict[str, Side] = {"pt": "torch", "ms": "mindspore"}


def read_safetensors(path: Path) -> Checkpoint:
    from safetensors import SafetensorError, safe_open

    size = path.stat().st_size
    with path.open("rb") as file:
        data_start = 8 + int.from_bytes(file.read(8), "little")
        if data_start > size:
            raise Damaged(
                f"its header's size field ({data_start - 8} bytes) is larger than the file, or it is truncated"
            )
        try:
            with safe_open(path, "numpy") as validated:
                side = _SIDES.get((validated.metadata() or {}).get("format", ""))
        except SafetensorError as error:
            raise Damaged(f"it is truncated, or its header is wrong ({error})") from error
        header = json.loads(file.read(data_start - 8))
    header.pop("__metadata__", None)
    tree: dict[str, Any] = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        if dtype := BY_SAFETENSORS.get(entry["dtype"]):
            tree[name] = StoredTensor.over(
                FileStorage(path, [(data_start + start, end - start)]), dtype, entry["shape"]
            )
        else:
            tree[name] = Unread(f"a tensor of type {entry['dtype']}")
    return Checkpoint(tree, "safetensors", side)


def write_safetensors(
    file: BinaryIO, tensors: Mapping[str, StoredTensor], side: Side, stream: Callable[[StoredTensor], Iterable[Chunk]]
) -> None:
    header: dict[str, Any] = {}  # MindSpore's reader needs it in the order of the data
    widest_first = sorted(tensors, key=lambda name: -tensors[name].dtype.size)  # keeps every tensor aligned
    position = 0
    for name in widest_first:
        tensor = tensors[name]
        offsets = [position, position + tensor.nbytes]
        header[name] = {"dtype": tensor.dtype.safetensors, "shape": tensor.shape, "data_offsets": offsets}
        position += tensor.nbytes
    if "format" not in tensors:  # MindSpore takes metadata under a tensor's name for that tensor's type
        header["__metadata__"] = {"format": "pt" if side == "torch" else "ms"}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in widest_first:
        file.writelines(stream(tensors[name]))
