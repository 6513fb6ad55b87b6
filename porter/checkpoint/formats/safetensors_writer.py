"""Writing converted weights as safetensors, one chunk at a time, which the library cannot do."""

from collections.abc import Mapping
from functools import partial
from typing import BinaryIO

from porter.checkpoint.tensors import StoredTensor, Stream
from porter.checkpoint.tree import Side
from porter.compat.safetensors_files import SafetensorsEntry, write_safetensors


def write_weights_as_safetensors(
    file: BinaryIO, tensors: Mapping[str, StoredTensor], side: Side, stream: Stream
) -> None:
    entries = {
        name: SafetensorsEntry(tensor.dtype, tensor.shape, tensor.nbytes, partial(stream, tensor))
        for name, tensor in tensors.items()
    }
    metadata = {"format": "pt" if side == "torch" else "ms"}
    # MindSpore takes metadata under a tensor's name for that tensor's type.
    write_safetensors(file, entries, None if "format" in tensors else metadata)
