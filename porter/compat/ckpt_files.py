"""MindSpore's .ckpt: protobuf records, read and written without holding a tensor.

Checkpoint { repeated Value value = 1 }    Value { string tag = 1; Tensor tensor = 2 }
Tensor { repeated int64 dims = 1; string tensor_type = 2; bytes tensor_content = 3 }
"""

from __future__ import annotations

import zlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from .byte_sources import ByteRanges, ByteSource, DamagedFile, read_source, source_as_file
from .ckpt_manifests import ManifestDecoder
from .stored_values import TYPE_BY_NAME, StoredValues, ValueBuilder

_SLICE_BYTES = 512 << 20  # as MindSpore slices; protobuf cannot hold 2 GiB in one record
_WEIGHT_FIELD = 1
_MANIFEST_FIELD = 1000
_STATE_FIELD = 1001
_TAG_FIELD = 1
_TENSOR_FIELD = 2
_MAP_TENSOR_FIELD = 3
_DIMS_FIELD = 1
_TYPE_FIELD = 2
_CONTENT_FIELD = 3
_NUMBER_WIRE_TYPE = 0
_PAYLOAD_WIRE_TYPE = 2
_LONGEST_VARINT = 10
_CRC_MARK = b"crc_num"
_CRC_TRAILER_BYTES = 17


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _payload_key(number: int) -> bytes:
    return _varint(number << 3 | _PAYLOAD_WIRE_TYPE)


def _payload_head(number: int, length: int) -> bytes:
    return _payload_key(number) + _varint(length)


def _payload_field(number: int, payload: bytes) -> bytes:
    return _payload_head(number, len(payload)) + payload


def starts_as_ckpt(head: bytes) -> bool:
    if head.startswith(_payload_key(_MANIFEST_FIELD)):
        return True
    continued_bytes = bytes(range(0x80, 0x100))
    after_length = head[1 : 1 + _LONGEST_VARINT].lstrip(continued_bytes)[1:]
    return head.startswith(_payload_key(_WEIGHT_FIELD)) and after_length.startswith(_payload_key(_TAG_FIELD))


def stock_mindspore_loads(shape: Sequence[int]) -> bool:
    """MindSpore reads the shape (0,) as a scalar, and drops such a tensor when it saves."""
    return tuple(shape) != (0,)


def write_ckpt_manifest(file: BinaryIO, manifest: bytes) -> None:
    """It must come first, so that a cut between two records is noticed."""
    file.write(_payload_field(_MANIFEST_FIELD, manifest))


def write_ckpt_tensor(
    file: BinaryIO, key: str | int, kind: str, shape: Sequence[int], size: int, chunks: Iterable[bytes | memoryview]
) -> None:
    """`key` is a weight's name, or the number of any other tensor. `kind` names its type; `chunks` are its bytes."""
    number = _WEIGHT_FIELD if isinstance(key, str) else _STATE_FIELD
    tag = _payload_field(_TAG_FIELD, str(key).encode())
    dims = b"".join(_varint(_DIMS_FIELD << 3) + _varint(length) for length in shape)
    description = dims + _payload_field(_TYPE_FIELD, kind.encode())
    remaining = iter(chunks)
    pending = memoryview(b"")
    for start in range(0, max(size, 1), _SLICE_BYTES):
        length = min(_SLICE_BYTES, size - start)
        tensor_head = description + _payload_head(_CONTENT_FIELD, length)
        value_head = tag + _payload_head(_TENSOR_FIELD, len(tensor_head) + length) + tensor_head
        file.write(_payload_head(number, len(value_head) + length) + value_head)
        while length:
            pending = pending or memoryview(next(remaining))
            piece, pending = pending[:length], pending[length:]
            file.write(piece)
            length -= len(piece)
    next(remaining, None)  # lets the source finish, and check what it has read


class _Field(NamedTuple):
    number: int
    value: int  # the length, if there is a payload
    has_payload: bool


@dataclass
class _Record:
    tag: str = ""
    kind: str = ""
    dims: list[int] = field(default_factory=list)
    ranges: list[tuple[int, int]] = field(default_factory=list)


def _read_varint(file: BinaryIO) -> int:
    number = 0
    for count in range(_LONGEST_VARINT):
        byte = file.read(1)
        if not byte:
            raise DamagedFile("it is truncated inside a record")
        number |= (byte[0] & 0x7F) << 7 * count
        if byte[0] < 0x80:
            return number
    raise DamagedFile("a number in it never ends")


def _fields(file: BinaryIO, length: int) -> Iterator[_Field]:
    """The fields of the next `length` bytes. When one is yielded, the file is at its payload."""
    end = file.tell() + length
    while file.tell() < end:
        number, wire_type = divmod(_read_varint(file), 8)
        value = _read_varint(file)
        if wire_type not in (_NUMBER_WIRE_TYPE, _PAYLOAD_WIRE_TYPE):
            raise DamagedFile(f"the bytes before offset {file.tell()} are no checkpoint record")
        has_payload = wire_type == _PAYLOAD_WIRE_TYPE
        following = file.tell() + (value if has_payload else 0)
        if following > end:
            raise DamagedFile(f"it is truncated, or a size field ({value} bytes) is larger than the rest of the file")
        yield _Field(number, value, has_payload)
        file.seek(following)


def _read_record(file: BinaryIO, length: int) -> _Record:
    record = _Record()
    for number, size, has_payload in _fields(file, length):
        if has_payload and number == _TAG_FIELD:
            record.tag = file.read(size).decode()
        elif has_payload and number == _TENSOR_FIELD:
            _read_tensor_fields(file, size, record)
        elif has_payload and number == _MAP_TENSOR_FIELD:
            record.kind = "MapTensor"
    if not record.kind:
        raise DamagedFile(f"the record {record.tag!r} holds no tensor")
    return record


def _read_tensor_fields(file: BinaryIO, length: int, record: _Record) -> None:
    for number, value, has_payload in _fields(file, length):
        if number == _DIMS_FIELD and not has_payload:
            record.dims.append(value)
        elif number == _DIMS_FIELD:  # packed into one payload
            end = file.tell() + value
            while file.tell() < end:
                record.dims.append(_read_varint(file))
        elif number == _TYPE_FIELD and has_payload:
            record.kind = file.read(value).decode()
        elif number == _CONTENT_FIELD and has_payload:
            record.ranges = [(file.tell(), value)]


def _record_value(source: ByteSource, record: _Record, builder: ValueBuilder) -> Any:
    """StoredValues, unless the record is text or cannot be read."""
    storage = ByteRanges(source, record.ranges)
    if record.kind == "str":
        return read_source(storage).decode("utf-32-le").rstrip("\0")
    dtype = TYPE_BY_NAME.get(record.kind.lower())
    if dtype is None:
        return builder.unreadable_tensor(f"a tensor of type {record.kind}")
    is_old_scalar = record.dims == [0] and storage.size > 0
    try:
        stored = StoredValues.over(storage, dtype, () if is_old_scalar else record.dims)
    except DamagedFile as error:
        raise DamagedFile(f"in {record.tag!r}, {error}") from None
    if stored.count * dtype.size != storage.size:
        raise DamagedFile(f"{record.tag!r} has {storage.size} bytes where its shape needs {stored.count * dtype.size}")
    return stored


def _checked_length(source: ByteSource) -> int:
    """The length of the records. A CRC after them is checked."""
    length = source.size - _CRC_TRAILER_BYTES
    trailer = read_source(source, length) if length >= 0 else b""
    if not trailer.startswith(_CRC_MARK):
        return source.size
    crc = 0
    for chunk in source.stream(0, length):
        crc = zlib.crc32(chunk, crc)
    if crc != int.from_bytes(trailer[len(_CRC_MARK) :], "big"):
        raise DamagedFile("its CRC does not match its content")
    return length


def _read_records(source: ByteSource) -> tuple[dict[str | int, _Record], bytes | None]:
    """The records by a weight's name or another tensor's number, and the manifest."""
    records: dict[str | int, _Record] = {}
    manifest = None
    previous_key = None
    file = source_as_file(source)
    for number, length, has_payload in _fields(file, _checked_length(source)):
        if not has_payload or number not in (_WEIGHT_FIELD, _MANIFEST_FIELD, _STATE_FIELD):
            raise DamagedFile(f"the bytes before offset {file.tell()} are no checkpoint record")
        if number == _MANIFEST_FIELD:
            manifest = file.read(length)
            continue
        record = _read_record(file, length)
        key = record.tag if number == _WEIGHT_FIELD else int(record.tag)
        if key == previous_key:  # the next slice of a large tensor
            records[key].ranges += record.ranges
        elif key in records:
            raise DamagedFile(f"it holds {key!r} twice")
        else:
            records[key] = record
        previous_key = key
    return records, manifest


def read_ckpt(source: ByteSource, builder: ValueBuilder) -> Any:
    records, manifest = _read_records(source)
    values = {key: _record_value(source, record, builder) for key, record in records.items()}
    if manifest is not None:
        return ManifestDecoder(values, builder).read(manifest)
    if not values:
        raise DamagedFile("it is empty")
    return OrderedDict(
        (key, builder.tensor(value) if isinstance(value, StoredValues) else value) for key, value in values.items()
    )
