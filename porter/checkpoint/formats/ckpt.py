"""MindSpore's .ckpt: protobuf records, read and written without holding a tensor.

    Checkpoint { repeated Value value = 1 }    Value { string tag = 1; Tensor tensor = 2 }
    Tensor { repeated int64 dims = 1; string tensor_type = 2; bytes tensor_content = 3 }

Training state goes into two more fields of Checkpoint. Protobuf skips fields it does not know, so stock MindSpore sees
exactly the model's weights in the same file from which `ms_compat.load` restores everything.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from porter.checkpoint.dtypes import BY_CKPT, BY_NAME
from porter.checkpoint.formats.manifest import decode_manifest, encode_manifest
from porter.checkpoint.storage import Chunk, Damaged, FileStorage, read_range
from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.tree import Checkpoint, KeyPath, Unread, node_at, tensors_of

SLICE_BYTES = 512 << 20  # as MindSpore slices; protobuf cannot hold 2 GiB in one record
_WEIGHT, _MANIFEST, _STATE = 1, 1000, 1001
_CRC_MARK, _CRC_BYTES = b"crc_num", 17


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _head(number: int, length: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(length)


def looks_like_ckpt(head: bytes) -> bool:
    if head.startswith(_varint(_MANIFEST << 3 | 2)):
        return True
    after_length = head[1:11].lstrip(bytes(range(0x80, 0x100)))[1:]
    return head[:1] == after_length[:1] == b"\n"


def loads_stock(tensor: StoredTensor) -> bool:
    """MindSpore reads the shape (0,) as a scalar, and drops such a tensor when it saves."""
    return tensor.shape != (0,)


def write_ckpt(
    file: BinaryIO, tree: Any, weights_path: KeyPath, stream: Callable[[StoredTensor], Iterable[Chunk]]
) -> None:
    weights = {name: tensor for name, tensor in tensors_of(node_at(tree, weights_path)).items() if loads_stock(tensor)}
    others: list[StoredTensor] = []

    def refer(path: KeyPath, tensor: StoredTensor) -> str | int:
        if path[:-1] == weights_path and path[-1] in weights:
            return str(path[-1])
        others.append(tensor)
        return len(others) - 1

    if weights_path or len(weights) < len(tree):
        manifest = encode_manifest(tree, refer)  # first, so that a cut between records is noticed
        file.write(_head(_MANIFEST, len(manifest)) + manifest)
    for name, tensor in weights.items():
        _write_tensor(file, _WEIGHT, name, tensor, stream(tensor))
    for index, tensor in enumerate(others):
        _write_tensor(file, _STATE, str(index), tensor, stream(tensor))


def _write_tensor(file: BinaryIO, number: int, name: str, tensor: StoredTensor, chunks: Iterable[Chunk]) -> None:
    tag, kind = name.encode(), (tensor.dtype.ckpt or tensor.dtype.name).encode()
    description = b"".join(b"\x08" + _varint(size) for size in tensor.shape) + _head(2, len(kind)) + kind
    source, pending = iter(chunks), memoryview(b"")
    for start in range(0, max(tensor.nbytes, 1), SLICE_BYTES):
        length = min(SLICE_BYTES, tensor.nbytes - start)
        inner = description + _head(3, length)
        outer = _head(1, len(tag)) + tag + _head(2, len(inner) + length) + inner
        file.write(_head(number, len(outer) + length) + outer)
        while length:
            pending = pending or memoryview(next(source))
            written = file.write(pending[:length])
            pending, length = pending[written:], length - written
    next(source, None)  # lets the source finish, and check what it has read


@dataclass
class _Record:
    tag: str = ""
    kind: str = ""
    dims: list[int] = field(default_factory=list)
    ranges: list[tuple[int, int]] = field(default_factory=list)


def _read_varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            raise Damaged("it is truncated inside a record")
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise Damaged("a number in it never ends")


def _fields(file: BinaryIO, end: int) -> Iterator[tuple[int, int, bool]]:
    """Yield (number, value, False) for an integer, and (number, length, True) with the file at a payload."""
    while file.tell() < end:
        key, value = _read_varint(file), _read_varint(file)
        if key & 7 not in (0, 2):
            raise Damaged(f"the bytes before offset {file.tell()} are no checkpoint record")
        following = file.tell() + (value if key & 7 else 0)
        if following > end:
            raise Damaged(f"it is truncated, or a size field ({value} bytes) is larger than what is left of the file")
        yield key >> 3, value, bool(key & 7)
        file.seek(following)


def _read_record(file: BinaryIO, length: int) -> _Record:
    record = _Record()
    for number, size, has_payload in _fields(file, file.tell() + length):
        if has_payload and number == 1:
            record.tag = file.read(size).decode()
        elif has_payload and number == 2:
            _read_tensor_fields(file, size, record)
        elif has_payload and number == 3:
            record.kind = "MapTensor"
    if not record.kind:
        raise Damaged(f"the record {record.tag!r} holds no tensor")
    return record


def _read_tensor_fields(file: BinaryIO, length: int, record: _Record) -> None:
    for number, value, has_payload in _fields(file, file.tell() + length):
        if number == 1 and not has_payload:
            record.dims.append(value)
        elif number == 1:
            end = file.tell() + value
            while file.tell() < end:
                record.dims.append(_read_varint(file))
        elif number == 2 and has_payload:
            record.kind = file.read(value).decode()
        elif number == 3 and has_payload:
            record.ranges = [(file.tell(), value)]


def _value(path: Path, record: _Record) -> Any:
    storage = FileStorage(path, record.ranges)
    if record.kind == "str":
        return read_range(storage, 0, storage.size).decode("utf-32-le").rstrip("\0")
    dtype = BY_CKPT.get(record.kind) or BY_NAME.get(record.kind)
    if dtype is None:
        return Unread(f"a tensor of type {record.kind}")
    try:
        tensor = StoredTensor.over(storage, dtype, () if record.dims == [0] and storage.size else record.dims)
    except Damaged as error:
        raise Damaged(f"in {record.tag!r}, {error}") from None
    if tensor.nbytes != storage.size:
        raise Damaged(f"{record.tag!r} has {storage.size} bytes where its shape needs {tensor.nbytes}")
    return tensor


def _checked_end(path: Path, file: BinaryIO) -> int:
    """Where the records end. A CRC after them is checked."""
    size = path.stat().st_size
    file.seek(max(0, size - _CRC_BYTES))
    trailer = file.read()
    file.seek(0)
    if len(trailer) < _CRC_BYTES or not trailer.startswith(_CRC_MARK):
        return size
    end, crc = size - _CRC_BYTES, 0
    for chunk in FileStorage(path, [(0, end)]).stream(0, end):
        crc = zlib.crc32(chunk, crc)
    if crc != int.from_bytes(trailer[len(_CRC_MARK) :], "big"):
        raise Damaged("its CRC does not match its content")
    return end


def read_ckpt(path: Path) -> Checkpoint:
    records: dict[str | int, _Record] = {}
    manifest, previous = None, None
    with path.open("rb") as file:
        for number, length, has_payload in _fields(file, _checked_end(path, file)):
            if not has_payload or number not in (_WEIGHT, _MANIFEST, _STATE):
                raise Damaged(f"the bytes before offset {file.tell()} are no checkpoint record")
            if number == _MANIFEST:
                manifest = file.read(length)
                continue
            record = _read_record(file, length)
            key = record.tag if number == _WEIGHT else int(record.tag)
            if key == previous:
                records[key].ranges += record.ranges
            elif key in records:
                raise Damaged(f"it holds {key!r} twice")
            else:
                records[key] = record
            previous = key
    values = {key: _value(path, record) for key, record in records.items()}
    try:
        return Checkpoint(values if manifest is None else decode_manifest(manifest, values), "ckpt", "mindspore")
    except KeyError as error:
        raise Damaged(f"it is truncated: the entry {error} is missing") from None
