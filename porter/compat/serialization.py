"""`save` and `load`. `load` tells by their content the files of `save`, of MindSpore, of PyTorch and of safetensors."""

from __future__ import annotations

import json
import pickle
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import mindspore as ms

from .allowed_globals import get_safe_globals
from .byte_sources import BytesInMemory, BytesInOpenFile, ByteSource, DamagedFile, ZipMembers, read_source
from .cell_pickles import CellUnpickler
from .checkpoint_objects import UnbuiltLayer, UnbuiltObject, rebuilt_object, stand_in_for
from .checkpoint_saving import CheckpointWriter
from .checkpoint_tensors import StoredTensorReader
from .ckpt_files import read_ckpt
from .ckpt_manifests import NewerFormat
from .safetensors_files import SafetensorsReader, starts_as_safetensors
from .stored_values import ElementType, SavedObject, StoredValues
from .torch_files import (
    UnsupportedFile,
    read_torch_stream,
    read_torch_tar,
    read_torch_zip,
    starts_as_pickle,
    starts_as_tar,
    starts_as_zip,
    torch_tar_members,
)
from .torch_pickles import TorchPickleDecoder
from .whole_files import file_to_write

_HEAD_BYTES = 512  # one block of a tar archive
# A damaged pickle or header can have any value where the format has a number, a name or a tuple.
_WRONG_STRUCTURE = (
    *(EOFError, LookupError, TypeError, AttributeError, SyntaxError, OverflowError, RecursionError),
    *(UnicodeError, json.JSONDecodeError, DamagedFile),
)


def save(obj: Any, f: Any, *_args: Any, **_options: Any) -> None:
    """Write `obj` to a path of any name, or to a binary file. An earlier file stays intact until this one is whole."""
    with file_to_write(f) as file:
        CheckpointWriter(obj).write(file)


def load(
    f: Any, map_location: Any = None, pickle_module: Any = None, *, weights_only: bool | None = None, **_options: Any
) -> Any:
    """Read a checkpoint. A file that PyTorch wrote keeps PyTorch's keys and layouts, and none of its code is run.

    MindSpore places tensors itself, so `map_location` has no effect. As in PyTorch, a whole Cell or another object that
    `save` pickled is opened only with `weights_only=False` or `safe_globals`, since that can run any code.
    """
    trusted = weights_only is False or (weights_only is None and pickle_module is not None)
    if hasattr(f, "read"):
        return _load_open_file(f, str(getattr(f, "name", "The file")), trusted)
    path = Path(f)
    indexes = sorted(path.glob("*.safetensors.index.json")) if path.is_dir() else [path]
    if len(indexes) == 1 and indexes[0].name.endswith(".index.json"):
        with errors_naming(str(indexes[0])):
            return _load_shards(indexes[0])
    with path.open("rb") as file:
        return _load_open_file(file, str(path), trusted)


def _load_open_file(file: Any, name: str, trusted: bool) -> Any:
    is_seekable = hasattr(file, "seekable") and file.seekable()
    source = BytesInOpenFile(file, name) if is_seekable else BytesInMemory(file.read(), name)
    return load_source(source, trusted)


def _load_shards(index: Path) -> OrderedDict[str, Any]:
    shard_of = json.loads(index.read_bytes())["weight_map"]
    tensors = {}
    for shard in dict.fromkeys(shard_of.values()):
        if Path(shard).name != shard:
            raise ValueError(f"{index} names a shard outside its folder: {shard!r}.")
        tensors.update(load(index.parent / shard))
    return OrderedDict((key, tensors[key]) for key in shard_of)


def load_source(source: ByteSource, trusted: bool) -> Any:
    builder = MindSporeValues(source.name, trusted)
    with errors_naming(source.name):
        loaded = _read_by_content(source, builder)
    if builder.unbuilt:
        warnings.warn(
            f"{source.name} holds objects that were loaded as plain data, without their classes: "
            f"{', '.join(builder.unbuilt)}. To get a class back, import it first and pass weights_only=False.",
            stacklevel=4,
        )
    return loaded


def _read_by_content(source: ByteSource, builder: MindSporeValues) -> Any:
    head = bytes(read_source(source, 0, _HEAD_BYTES))
    if starts_as_zip(head):
        return TorchPickleDecoder(builder).decode(read_torch_zip(ZipMembers(source)))
    if starts_as_safetensors(head):
        return SafetensorsReader(source).tensors(builder)
    if starts_as_pickle(head):
        return TorchPickleDecoder(builder).decode(read_torch_stream(source))
    if starts_as_tar(head) and (members := torch_tar_members(source)):
        return TorchPickleDecoder(builder).decode(read_torch_tar(members))
    return read_ckpt(source, builder)


@contextmanager
def errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except NewerFormat as error:
        raise ValueError(f"{name} {error}: it needs a newer ms_compat.") from None
    except UnsupportedFile as error:
        raise ValueError(f"{name} {error}. Convert it once with `porter checkpoint`, and load the result.") from None
    except _WRONG_STRUCTURE as error:
        raise ValueError(f"{name} is truncated, damaged or no checkpoint ({error}).") from error


class MindSporeValues:
    """The `ValueBuilder` of a port."""

    def __init__(self, name: str, trusted: bool = False) -> None:
        self._name = name
        self._trusted = trusted
        self._reader = StoredTensorReader()
        self._pickled_tensors: dict[Any, Any] = {}
        self.unbuilt: dict[str, None] = {}  # the classes that got stand-ins, in order

    def tensor(self, stored: StoredValues) -> Any:
        if stored.stored_dtype.is_float8:
            self.unreadable_tensor(f"a tensor of type {stored.stored_dtype.name}")
        return self._reader.tensor(stored)

    def parameter(self, tensor: Any, requires_grad: bool) -> Any:
        return ms.Parameter(tensor, requires_grad=requires_grad)

    def array(self, stored: StoredValues) -> Any:
        return self._reader.array(stored)

    def dtype(self, dtype: ElementType) -> Any:
        return ms.bool_ if dtype.name == "bool" else getattr(ms, dtype.name)

    def path(self, text: str) -> Path:
        return Path(text)

    def instance(self, saved: SavedObject) -> Any:
        if saved.is_torchscript:
            raise UnsupportedFile("is a TorchScript archive")
        if saved.is_layer:
            return UnbuiltLayer(saved)
        rebuilt = rebuilt_object(saved, self._trusted)
        if rebuilt is not None:
            return rebuilt
        self.unbuilt[saved.name] = None
        return stand_in_for(saved)

    def pickled(self, content: bytes, records: dict[str | int, Any]) -> Any:
        if not (self._trusted or get_safe_globals()):
            raise pickle.UnpicklingError(
                f"{self._name} holds a whole model or another pickled object, and unpickling can run any code. "
                "If you trust the file, pass weights_only=False."
            )
        unpickler = CellUnpickler(content, self._trusted, lambda key: self.tensor(records[key]), self._pickled_tensors)
        return unpickler.load()

    def unreadable_object(self, what: str) -> UnbuiltObject:
        self.unbuilt[what] = None
        return UnbuiltObject(what, {})

    def unreadable_tensor(self, what: str) -> NoReturn:
        raise UnsupportedFile(f"holds {what}, which cannot be loaded here")
