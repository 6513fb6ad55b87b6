"""Writing a converted tree as a .ckpt, in the format that `ms_compat.save` writes too."""

from typing import Any, BinaryIO

from porter.checkpoint.tensors import StoredTensor, Stream
from porter.checkpoint.tree import KeyPath, node_at, tensors_of
from porter.compat.ckpt_files import stock_mindspore_loads, write_ckpt_manifest, write_ckpt_tensor
from porter.compat.ckpt_manifests import ManifestEncoder


def write_ckpt(file: BinaryIO, tree: Any, weights_path: KeyPath, stream: Stream) -> None:
    named = tensors_of(node_at(tree, weights_path))
    weights = {name: tensor for name, tensor in named.items() if stock_mindspore_loads(tensor.shape)}
    others: list[StoredTensor] = []

    def encode_tensor(tensor: Any, path: KeyPath) -> Any:
        if not isinstance(tensor, StoredTensor):  # a dict's key that could not be read
            return str(tensor)
        kind = "ndarray" if tensor.is_numpy else "tensor"
        if path[:-1] == weights_path and path[-1] in weights:
            return [kind, path[-1]]
        others.append(tensor)
        return [kind, len(others) - 1]

    is_only_weights = not weights_path and len(weights) == len(tree)
    if not is_only_weights:
        write_ckpt_manifest(file, ManifestEncoder(encode_tensor).write(tree))
    records: list[tuple[str | int, StoredTensor]] = [*weights.items(), *enumerate(others)]
    for key, tensor in records:
        write_ckpt_tensor(file, key, tensor.dtype.name_in_ckpt, tensor.shape, tensor.nbytes, stream(tensor))
