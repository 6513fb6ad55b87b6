"""Arrays on disk, so that memory holds only the layer at hand: a zip file of raw arrays and one JSON manifest."""

import hashlib
import json
import math
import zipfile
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from porter.errors import PorterError
from porter.runtime.tensors import Array
from porter.verify.records import Recording, recording_from_json, stored_shape

FORMAT = "porter recording"
FORMAT_VERSION = 1
_DIGEST_LENGTH = 24  # 96 bits: no two arrays of one recording collide
_SMALL_ARRAY = 4096  # elements; opening a member of the zip file costs more than reading these
_RECORD_AGAIN = "Make it again with `porter record`."


class ArchiveError(PorterError):
    """Porter's own storage failed, which must not be taken for a failure of the model."""


class Archive:
    def __init__(self, path: Path, mode: Literal["r", "w"]) -> None:
        self.path = path
        self._written: set[str] = set()
        self._read_small = lru_cache(maxsize=512)(self._read)
        try:
            self._zip = zipfile.ZipFile(path, mode)
        except OSError as error:
            raise ArchiveError(f"Cannot open {path}: {error.strerror}.", "Check the path.") from error
        except zipfile.BadZipFile as error:
            raise ArchiveError(f"{path} is no recording, or is cut short.", _RECORD_AGAIN) from error

    def close(self) -> None:
        self._zip.close()

    def put(self, array: Array) -> str:
        """Store an array once, however often it is put, and return its name."""
        flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        digest = hashlib.sha1(flat, usedforsecurity=False).hexdigest()[:_DIGEST_LENGTH]
        if digest not in self._written:
            self._write(digest, flat.data)
            self._written.add(digest)
        return f"{digest} {array.dtype.str} {','.join(map(str, array.shape))}"

    def get(self, name: str) -> Array:
        """A read-only array."""
        digest, dtype, _ = name.split(" ")
        shape = stored_shape(name)
        read = self._read_small if math.prod(shape) <= _SMALL_ARRAY else self._read
        return np.frombuffer(read(digest), dtype).reshape(shape)

    def write_recording(self, recording: Recording) -> None:
        document = {"format": FORMAT, "schema_version": FORMAT_VERSION, **asdict(recording)}
        self._write("manifest.json", json.dumps(document).encode())

    def read_recording(self) -> Recording:
        document = self._read_manifest()
        if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
            raise ArchiveError(f"{self.path} is no recording.", "Give a MODEL, or a file that `porter record` wrote.")
        version = document.pop("schema_version", None)
        if version != FORMAT_VERSION:
            cause = f"{self.path} is a recording of version {version}; this porter reads version {FORMAT_VERSION}."
            raise ArchiveError(cause, "Use the same porter on both machines.")
        try:
            return recording_from_json(document)
        except (KeyError, TypeError, AttributeError) as error:
            raise ArchiveError(f"The recording {self.path} is damaged: {error!r}.", _RECORD_AGAIN) from error

    def _read_manifest(self) -> object:
        if "manifest.json" not in self._zip.NameToInfo:
            return None
        try:
            return json.loads(self._read("manifest.json"))
        except ValueError:
            return None

    def _write(self, name: str, content: bytes | memoryview) -> None:
        try:
            with self._zip.open(name, "w", force_zip64=True) as member:
                member.write(content)
        except OSError as error:
            remedy = "Free some disk space, or point TMPDIR to a larger disk."
            raise ArchiveError(f"Cannot write {self.path}: {error.strerror}.", remedy) from error

    def _read(self, name: str) -> bytes:
        try:
            return self._zip.read(name)
        except (KeyError, OSError, EOFError, zipfile.BadZipFile) as error:
            raise ArchiveError(f"The recording {self.path} is damaged: {error}.", _RECORD_AGAIN) from error
