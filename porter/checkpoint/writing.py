"""Choosing the output's format and files, and writing them whole or not at all."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from porter.checkpoint.formats.ckpt_writer import write_ckpt
from porter.checkpoint.formats.safetensors_writer import write_weights_as_safetensors
from porter.checkpoint.formats.torch_writer import write_torch
from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.tree import KeyPath, Side, node_at, other_side, tensors_of, walk
from porter.compat.byte_sources import ByteChunk
from porter.errors import PorterError
from porter.files import refuse_overwrite, staged

Progress = Callable[[str, int, int], None]
_SIDE_OF_SUFFIX: dict[str, Side] = {".ckpt": "mindspore", ".pt": "torch", ".pth": "torch", ".bin": "torch"}
_POWER_OF_PREFIX = {"": 0, "K": 1, "M": 2, "G": 3, "T": 4}


def choose_format(target: Path, side: Side, to: str | None, sharded: bool) -> tuple[str, Side]:
    """The format to write, and whose keys it gets."""
    if to not in (None, "torch", "mindspore"):
        raise PorterError(f"Cannot convert to {to!r}.", "--to takes torch or mindspore.")
    if to is None:
        chosen = _SIDE_OF_SUFFIX.get(target.suffix, other_side(side))
    else:
        chosen = "torch" if to == "torch" else "mindspore"
    if sharded and target.suffix in _SIDE_OF_SUFFIX:
        raise PorterError("Only safetensors can be sharded.", "Name the output NAME.safetensors, or a folder.")
    if target.suffix == ".npz":
        raise PorterError("Porter reads .npz files but does not write them.", "Use .ckpt, .safetensors or .pt.")
    if target.suffix == ".safetensors" or sharded:
        return "safetensors", chosen
    return "torch" if chosen == "torch" else "ckpt", chosen


def parse_size(size: int | str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*)\s*([KMGT]?)(I?)B?", str(size).strip().upper())
    count = 0
    if match:
        number, prefix, is_binary = match.groups()
        count = int(float(number) * (1024 if is_binary else 1000) ** _POWER_OF_PREFIX[prefix])
    if count < 1:
        raise PorterError(f"--shard-size {size!r} is no size.", "Write it as 500MB or 2GiB.")
    return count


class Output:
    """The files that a converted tree becomes."""

    def __init__(self, target: Path, kind: str, side: Side, tree: Any, weights_path: KeyPath, shard_bytes: int | None):
        self._kind, self._side, self._tree, self._weights_path = kind, side, tree, weights_path
        self._weights = tensors_of(node_at(tree, weights_path))
        self._index: Path | None = None
        self._files = {target: self._weights}
        if shard_bytes is not None:
            whole = target if target.suffix == ".safetensors" else target / "model.safetensors"
            shards = _shards(self._weights, shard_bytes)
            self._index = whole.with_name(f"{whole.name}.index.json")
            self._files = {
                whole.with_name(f"{whole.stem}-{number:05}-of-{len(shards):05}.safetensors"): shard
                for number, shard in enumerate(shards, 1)
            }
        tensors = [node for _, node in walk(tree) if isinstance(node, StoredTensor)]
        if kind == "torch":  # the only format that stores shared tensors once
            tensors = list({tensor.identity: tensor for tensor in tensors}.values())
        self.tensor_bytes = sum(tensor.nbytes for tensor in tensors)

    @property
    def paths(self) -> list[Path]:
        return [*self._files, *([self._index] if self._index else [])]

    def check(self, inputs: Sequence[Path], force: bool) -> None:
        for name, tensor in self._weights.items():
            if self._kind != "torch" and getattr(tensor.dtype, self._kind) is None:
                remedy = (
                    "Pass --dtype bfloat16, which also applies its scale."
                    if tensor.dtype.is_float
                    else "Leave it out with --drop."
                )
                raise PorterError(f"{name} is {tensor.dtype.name}, which {self._kind} files cannot hold.", remedy)
            if not name.isprintable() or name in ("", "__metadata__"):
                raise PorterError(f"{name!r} cannot be a tensor's name.", "Change it with --rename, or --drop it.")
        for path in self.paths:
            if path.is_dir():
                raise PorterError(f"{path} is a folder.", "Name a file, such as model.ckpt.")
            if path.exists() and any(path.samefile(source) for source in inputs):
                raise PorterError(f"{path} is the input.", "Choose another output: porter never changes its input.")
            if path.exists() and not path.is_file():
                raise PorterError(f"{path} is not a regular file.", "Choose another output.")
            refuse_overwrite(path, force)

    def write(self, progress: Progress | None) -> None:
        done = 0

        def stream(tensor: StoredTensor) -> Iterator[ByteChunk]:
            nonlocal done
            for chunk in tensor.chunks():
                done += len(chunk)
                if progress:
                    progress("Writing weights", done, self.tensor_bytes)
                yield chunk

        with ExitStack() as stack:  # no file takes its name before all are complete, and the index comes last
            if self._index:
                shard_of = {name: path.name for path, shard in self._files.items() for name in shard}
                document = {"metadata": {"total_size": self.tensor_bytes}, "weight_map": shard_of}
                stack.enter_context(staged(self._index)).write_text(json.dumps(document, indent=2) + "\n")
            for path, tensors in self._files.items():
                temporary = stack.enter_context(staged(path))
                _require_space(path, self.tensor_bytes - done)
                with _named_when_whole(temporary) as file:
                    if self._kind == "safetensors":
                        write_weights_as_safetensors(file, tensors, self._side, stream)
                    elif self._kind == "torch":
                        write_torch(file, self._tree, stream)
                    else:
                        write_ckpt(file, self._tree, self._weights_path, stream)


@contextmanager
def _named_when_whole(path: Path) -> Iterator[BinaryIO]:
    """Where Linux allows, write a file without a name, so that a killed process leaves no gigabytes behind."""
    with ExitStack() as stack:
        descriptor = None
        with suppress(OSError, AttributeError):
            own_files = os.open("/proc/self/fd", os.O_RDONLY)
            stack.callback(os.close, own_files)
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        with open(path if descriptor is None else descriptor, "wb") as file:
            yield file
            if descriptor is not None:
                file.flush()
                path.unlink(missing_ok=True)
                os.link(str(descriptor), path, src_dir_fd=own_files)


def _require_space(path: Path, needed: int) -> None:
    disk = shutil.disk_usage(path.parent)
    if disk.total and disk.free < needed:  # some network file systems report no size at all
        raise PorterError(
            f"Cannot write {path}: it needs {needed:,} bytes of disk space, and {disk.free:,} are free.",
            "Free some space, or write to another disk.",
        )


def _shards(tensors: Mapping[str, StoredTensor], limit: int) -> list[dict[str, StoredTensor]]:
    shards: list[dict[str, StoredTensor]] = []
    filled = 0
    for name, tensor in tensors.items():
        if not shards or filled + tensor.nbytes > limit:
            shards.append({})
            filled = 0
        shards[-1][name] = tensor
        filled += tensor.nbytes
    return shards
