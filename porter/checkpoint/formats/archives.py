"""Members of a zip archive as storages. Uncompressed ones are read straight from the file."""

import struct
import zipfile
from pathlib import Path

from porter.checkpoint.storage import ChecksummedStorage, CompressedStorage, Damaged, Storage

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_BEST_DEFLATE_RATIO = 1032


def open_archive(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise Damaged("it starts as a zip archive but has no valid directory at its end, so it is truncated") from error


def member_storage(path: Path, archive: zipfile.ZipFile, name: str) -> Storage:
    try:
        member = archive.getinfo(name)
    except KeyError:
        raise Damaged(f"the archive lacks {name}") from None
    stored = member.compress_type == zipfile.ZIP_STORED
    if not stored and member.compress_type != zipfile.ZIP_DEFLATED:
        raise Damaged(f"{name} uses compression method {member.compress_type}, which PyTorch and NumPy never write")
    size = path.stat().st_size
    if not 0 <= member.header_offset <= size - _LOCAL_HEADER.size:
        raise Damaged(f"{name} starts outside the file")
    with path.open("rb") as file:
        file.seek(member.header_offset)
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    if signature != b"PK\x03\x04":
        raise Damaged(f"{name} is not where the archive's directory says")
    start = member.header_offset + _LOCAL_HEADER.size + name_length + extra_length
    if member.file_size > (size - start) * (1 if stored else _BEST_DEFLATE_RATIO):
        raise Damaged(f"the size field of {name} ({member.file_size} bytes) is larger than the file")
    return ChecksummedStorage(path, start, member) if stored else CompressedStorage(archive, member)
