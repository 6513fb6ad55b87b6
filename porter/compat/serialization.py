"""`save` and `load` for whatever a training script keeps: weights, optimizer state, counters, settings.

The file is a MindSpore checkpoint in which `mindspore.load_checkpoint` finds the model's weights. The nesting and all
other values are in two more protobuf fields, which MindSpore skips.
"""

from __future__ import annotations

import base64
import io
import json
import math
import os
import pickle
import zlib
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import mindspore as ms
import numpy as np

from .allowed_globals import AllowingUnpickler, get_safe_globals

_FORMAT_VERSION = 1
_WEIGHT_FIELD = 1
_MANIFEST_FIELD = 1000
_STATE_FIELD = 1001
_SLICE_BYTES = 512 << 20
_MODEL_KEYS = ("state_dict", "model_state_dict", "model", "net")
_MAPPING_KINDS: dict[Any, str] = {dict: "dict", defaultdict: "dict", OrderedDict: "ordered_dict", Counter: "counter"}
_NUMBER_TYPES = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex", "BOOL": "bool"}


def save(obj: Any, f: Any, *_args: Any, **_options: Any) -> None:
    """Write `obj` to a path of any name, or to a binary file. An earlier file stays intact until this one is whole."""
    if hasattr(f, "write"):
        _CheckpointWriter(obj).write(f)
        return
    path = Path(f).resolve()
    in_place = path.exists() and not path.is_file()  # a pipe or a device must not be replaced
    partial = path if in_place else path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            _CheckpointWriter(obj).write(file)
        if not in_place:
            partial.replace(path)
    finally:
        if not in_place:
            partial.unlink(missing_ok=True)


def load(
    f: Any, map_location: Any = None, pickle_module: Any = None, *, weights_only: bool | None = None, **_options: Any
) -> Any:
    """Read what `save`, `porter checkpoint` or `mindspore.save_checkpoint` wrote.

    MindSpore places tensors itself, so `map_location` has no effect. As in PyTorch, a whole model or an object of
    another class is unpickled only with `weights_only=False` or `safe_globals`, since that can run any code.
    """
    trusted = weights_only is False or (weights_only is None and pickle_module is not None)
    if hasattr(f, "read"):
        return _load_content(memoryview(f.read()), str(getattr(f, "name", "FILE")), trusted)
    path = Path(f)
    indexes = sorted(path.glob("*.safetensors.index.json")) if path.is_dir() else [path]
    if len(indexes) == 1 and indexes[0].name.endswith(".index.json"):
        return _load_shards(indexes[0])
    return _load_content(memoryview(path.read_bytes()), str(path), trusted)


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _field_head(number: int, length: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(length)


def _is_state_dict(value: Any) -> bool:
    if type(value) not in (dict, OrderedDict) or not value:
        return False
    return all(isinstance(key, str) and isinstance(tensor, ms.Tensor) for key, tensor in value.items())


def _model_weights(obj: Any) -> dict[str, Any]:
    if isinstance(obj, ms.nn.Cell):
        obj = obj.state_dict()
    elif isinstance(obj, dict) and not _is_state_dict(obj):
        obj = next(filter(_is_state_dict, [*map(obj.get, _MODEL_KEYS), *obj.values()]), None)
    # MindSpore would read the shape (0,) as a scalar.
    return {name: tensor for name, tensor in obj.items() if tensor.shape != (0,)} if _is_state_dict(obj) else {}


class _CheckpointWriter:
    def __init__(self, obj: Any) -> None:
        self.obj = obj
        self.weights = _model_weights(obj)
        self.references: dict[int, str | int] = {id(tensor): name for name, tensor in self.weights.items()}
        self.others: list[Any] = []

    def write(self, file: Any) -> None:
        if not _is_state_dict(self.obj) or len(self.weights) < len(self.obj):
            manifest = json.dumps({"schema_version": _FORMAT_VERSION, "tree": self.encode(self.obj)}).encode()
            file.write(_field_head(_MANIFEST_FIELD, len(manifest)) + manifest)
        for name, tensor in self.weights.items():
            _write_record(file, _WEIGHT_FIELD, name, tensor)
        for index, tensor in enumerate(self.others):
            _write_record(file, _STATE_FIELD, str(index), tensor)

    def refer(self, tensor: Any) -> str | int:
        if id(tensor) not in self.references:
            self.references[id(tensor)] = len(self.others)
            self.others.append(tensor)
        return self.references[id(tensor)]

    def encode(self, value: Any, key: Any = None) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if isinstance(value, ms.Tensor):
            return ["tensor", key if self.weights.get(key) is value else self.refer(value)]
        if kind is np.ndarray and value.dtype.kind in "biufc":
            return ["ndarray", self.refer(value)]
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return value.item()
        if kind in _MAPPING_KINDS or kind is Namespace:
            items = (vars(value) if kind is Namespace else value).items()
            return [_MAPPING_KINDS.get(kind, "namespace"), [[self.encode(k), self.encode(v, k)] for k, v in items]]
        if kind in (list, tuple, set):
            return [kind.__name__, [self.encode(element) for element in value]]
        if isinstance(value, PurePath):
            return ["path", str(value)]
        content = value if kind is bytes else self.pickled(value)
        return ["bytes" if kind is bytes else "pickle", base64.b64encode(content).decode()]

    def pickled(self, value: Any) -> bytes:
        """Plain pickle can neither store a Cell's operators nor keep its tensors out of the stream."""
        refer = self.refer

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: Any) -> Any:
                if isinstance(part, ms.Parameter):
                    return "parameter", refer(part), part.name, part.requires_grad
                if isinstance(part, ms.Tensor):
                    return "tensor", refer(part), {k: v for k, v in vars(part).items() if isinstance(v, bool)}
                if isinstance(part, ms.ops.Primitive):
                    return "operator", type(part), part.init_attrs, part.attrs
                return None

        content = io.BytesIO()
        Pickler(content, protocol=4).dump(value)
        return content.getvalue()


def _write_record(file: Any, number: int, name: str, tensor: Any) -> None:
    if isinstance(tensor, ms.Tensor) and tensor.dtype == ms.bfloat16:
        kind, array = "BFloat16", (tensor.astype(ms.float32).asnumpy().view("u4") >> 16).astype("u2")
    else:
        array = tensor if isinstance(tensor, np.ndarray) else tensor.asnumpy()
        kind = array.dtype.name.capitalize().replace("Uint", "UInt")
    content = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view("u1").data
    description = b"".join(b"\x08" + _varint(size) for size in tensor.shape) + _field_head(2, len(kind)) + kind.encode()
    tag = name.encode()
    for start in range(0, max(len(content), 1), _SLICE_BYTES):
        piece = content[start : start + _SLICE_BYTES]
        inner = description + _field_head(3, len(piece))
        outer = _field_head(1, len(tag)) + tag + _field_head(2, len(inner) + len(piece)) + inner
        file.write(_field_head(number, len(outer) + len(piece)) + outer)
        file.write(piece)


def _unconverted(name: str) -> ValueError:
    return ValueError(
        f"{name} is a PyTorch checkpoint. Convert it once, and load the result:\n"
        f"    porter checkpoint {name} -o {Path(name).stem}.ms.ckpt --model FILE.py:MODEL()\n"
        "To give the result a name that ends in .pt or .pth, add --to mindspore."
    )


def _load_content(content: memoryview, name: str, trusted: bool) -> Any:
    head = bytes(content[:10])
    is_safetensors = head[8:] == b'{"' and head[5:8] == bytes(3)
    if not is_safetensors and head.startswith((b"PK\x03\x04", b"\x80")):
        raise _unconverted(name)
    try:
        if is_safetensors:
            return _read_safetensors(content, name)
        values, manifest = _read_records(content)
        if manifest is None:
            return OrderedDict((key, _tensor_of(*value)) for key, value in values.items())
        if manifest["schema_version"] != _FORMAT_VERSION:
            raise ValueError(f"{name} has format version {manifest['schema_version']}: it needs a newer ms_compat.")
        return _CheckpointReader(values, name, trusted).decode(manifest["tree"])
    except (EOFError, LookupError, TypeError, AttributeError, SyntaxError, UnicodeError, json.JSONDecodeError) as error:
        raise ValueError(f"{name} is truncated, damaged or no checkpoint ({error}).") from error


def _read_varint(content: memoryview, position: int) -> tuple[int, int]:
    number = 0
    for count, byte in enumerate(content[position : position + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, position + count + 1
    raise EOFError("it ends inside a number")


def _protobuf_fields(content: memoryview) -> Iterator[tuple[int, Any]]:
    position = 0
    while position < len(content):
        key, position = _read_varint(content, position)
        value, position = _read_varint(content, position)
        if key & 7 == 0:
            yield key >> 3, value
        elif key & 7 == 2 and position + value <= len(content):
            yield key >> 3, content[position : position + value]
            position += value
        else:
            raise EOFError("a record is incomplete")


def _read_records(content: memoryview) -> tuple[dict[Any, tuple[str, list[int], list[Any]]], Any]:
    if bytes(content[-17:-10]) == b"crc_num":
        content, crc = content[:-17], int.from_bytes(content[-10:], "big")
        if zlib.crc32(content) != crc:
            raise EOFError("its CRC does not match")
    values: dict[Any, tuple[str, list[int], list[Any]]] = {}
    manifest = None
    for number, payload in _protobuf_fields(content):
        if number not in (_WEIGHT_FIELD, _MANIFEST_FIELD, _STATE_FIELD) or isinstance(payload, int):
            raise EOFError("it has an unknown record")
        if number == _MANIFEST_FIELD:
            manifest = json.loads(bytes(payload))
            continue
        record = dict(_protobuf_fields(payload))
        fields = list(_protobuf_fields(record[2]))
        tag, kind = str(record[1], "utf-8"), str(dict(fields)[2], "ascii").lower()
        shape = [size for field, size in fields if field == 1]
        values.setdefault(tag if number == _WEIGHT_FIELD else int(tag), (kind, shape, []))[2].append(dict(fields)[3])
    if not values and manifest is None:
        raise EOFError("it is empty")
    return values, manifest


def _array_of(kind: str, shape: list[int], pieces: list[Any]) -> Any:
    content, dtype = bytearray().join(pieces), np.dtype("u2" if kind == "bfloat16" else kind)
    shape = [] if shape == [0] and content else shape  # how old MindSpore stored a scalar
    if len(content) != math.prod(shape) * dtype.itemsize:
        raise EOFError(f"a tensor of shape {shape} has {len(content)} bytes")
    return np.frombuffer(content, dtype).reshape(shape)


def _tensor_of(kind: str, shape: list[int], pieces: list[Any]) -> Any:
    if kind == "str":
        return b"".join(pieces).decode("utf-32-le").rstrip("\0")
    array = _array_of(kind, shape, pieces)
    if kind == "bfloat16":
        return ms.Tensor((array.reshape(-1).astype("u4") << 16).view("f4").reshape(array.shape)).astype(ms.bfloat16)
    return ms.Tensor(array)


class _CheckpointReader:
    def __init__(self, values: dict[Any, Any], name: str, trusted: bool) -> None:
        self.values, self.name, self.trusted = values, name, trusted
        self.shared: dict[Any, Any] = {}

    def decode(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        kind, value = node
        if kind in ("tensor", "ndarray"):
            return (_tensor_of if kind == "tensor" else _array_of)(*self.values[value])
        if kind in ("list", "tuple", "set"):
            return {"list": list, "tuple": tuple, "set": set}[kind](map(self.decode, value))
        if kind == "path":
            return Path(value)
        if kind in ("bytes", "pickle"):
            return base64.b64decode(value) if kind == "bytes" else self.unpickled(base64.b64decode(value))
        items = {self.decode(key): self.decode(element) for key, element in value}
        if kind == "namespace":
            return Namespace(**items)
        return {"dict": dict, "ordered_dict": OrderedDict, "counter": Counter}[kind](items)

    def unpickled(self, content: bytes) -> Any:
        if not (self.trusted or get_safe_globals()):
            raise pickle.UnpicklingError(
                f"{self.name} holds a whole model or another pickled object, and unpickling can run any code. "
                "If you trust the file, pass weights_only=False."
            )
        restore = self.restore

        class Unpickler(AllowingUnpickler):
            def persistent_load(self, saved: Any) -> Any:
                return restore(*saved)

        return Unpickler(io.BytesIO(content), self.trusted).load()

    def restore(self, kind: str, subject: Any, *details: Any) -> Any:
        if kind == "operator":
            if not issubclass(subject, ms.ops.Primitive):
                raise pickle.UnpicklingError(f"{self.name} gives {subject!r} as an operator.")
            arguments, attributes = details
            operator = subject(**arguments)
            for name, value in attributes.items():
                if name not in operator.attrs or operator.attrs[name] != value:
                    operator.add_prim_attr(name, value)
            return operator
        if subject not in self.shared:
            tensor = _tensor_of(*self.values[subject])
            if kind == "parameter":
                tensor = ms.Parameter(tensor, name=details[0], requires_grad=details[1])
            else:
                vars(tensor).update(details[0])
            self.shared[subject] = tensor
        return self.shared[subject]


def _read_safetensors(content: memoryview, name: str) -> OrderedDict[str, Any]:
    start = 8 + int.from_bytes(content[:8], "little")
    if start > len(content):
        raise EOFError("its header is incomplete")
    header = json.loads(bytes(content[8:start]))
    if header.pop("__metadata__", {}).get("format") == "pt":
        raise _unconverted(name)
    tensors = OrderedDict()
    for key, entry in header.items():
        letters = entry["dtype"].rstrip("0123456789")
        first, end = entry["data_offsets"]
        kind = _NUMBER_TYPES[letters] + entry["dtype"][len(letters) :]
        tensors[key] = _tensor_of(kind, entry["shape"], [content[start + first : start + end]])
    return tensors


def _load_shards(index: Path) -> OrderedDict[str, Any]:
    shard_of = json.loads(index.read_bytes())["weight_map"]
    tensors = {}
    for shard in dict.fromkeys(shard_of.values()):
        if Path(shard).name != shard:
            raise ValueError(f"{index} names a shard outside its folder: {shard!r}.")
        tensors.update(_load_content(memoryview((index.parent / shard).read_bytes()), str(index), trusted=False))
    return OrderedDict((key, tensors[key]) for key in shard_of)
