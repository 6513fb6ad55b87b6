"""Arrays on disk, so that memory holds only the layer at hand: a zip file of raw arrays and one JSON manifest."""

import hashlib
import json
import math
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from porter.errors import PorterError
from porter.verify.records import Manifest

FORMAT = "porter recording"
FORMAT_VERSION = 1
_RECORD_AGAIN = "Make it again with `porter record`."


class ArchiveError(PorterError):
    """Porter's own storage failed, which must not be taken for a failure of the model."""


class Archive:
    def __init__(self, path: Path, mode: Literal["r", "w"]) -> None:
        self.path = path
        self._written: set[str] = set()
        self._read_small = lru_cache(maxsize=512)(self._read)  # opening a member costs more than reading these
        try:
            self._zip = zipfile.ZipFile(path, mode)
        except OSError as error:
            raise ArchiveError(f"Cannot open {path}: {error.strerror}.", "Check the path.") from error
        except zipfile.BadZipFile as error:
            raise ArchiveError(f"{path} is no recording, or is cut short.", _RECORD_AGAIN) from error

    def close(self) -> None:
        self._zip.close()

    def put(self, array: Any) -> str:
        """Store an array once, however often it is put, and return its name."""
        flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        digest = hashlib.sha1(flat, usedforsecurity=False).hexdigest()[:24]
        if digest not in self._written:
            self._write(digest, flat.data)
            self._written.add(digest)
        return f"{digest} {array.dtype.str} {','.join(map(str, array.shape))}"

    def get(self, name: str) -> Any:
        """A read-only array."""
        digest, dtype, _ = name.split(" ")
        shape = stored_shape(name)
        read = self._read_small if math.prod(shape) <= 4096 else self._read
        return np.frombuffer(read(digest), dtype).reshape(shape)

    def write_manifest(self, manifest: Manifest) -> None:
        document = {"format": FORMAT, "schema_version": FORMAT_VERSION, **manifest}
        self._write("manifest.json", json.dumps(document).encode())

    def read_manifest(self) -> Manifest:
        try:
            document = json.loads(self._read("manifest.json")) if "manifest.json" in self._zip.NameToInfo else None
        except ValueError:
            document = None
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ArchiveError(f"{self.path} is no recording.", "Give a MODEL, or a file that `porter record` wrote.")
        if (version := document.get("schema_version")) != FORMAT_VERSION:
            cause = f"{self.path} is a recording of version {version}; this porter reads version {FORMAT_VERSION}."
            raise ArchiveError(cause, "Use the same porter on both machines.")
        if missing := Manifest.__required_keys__ - set(document):
            raise ArchiveError(f"The recording {self.path} lacks {', '.join(sorted(missing))}.", _RECORD_AGAIN)
        return cast(Manifest, document)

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


def stored_shape(name: str) -> tuple[int, ...]:
    return tuple(int(size) for size in name.split(" ")[2].split(",") if size)
