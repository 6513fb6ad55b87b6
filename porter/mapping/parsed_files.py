"""Parsing the built-in table takes longer than most commands, so its parsed form is kept in the user's cache folder."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.files import write_whole

_VERSION = 1
Document = dict[str, Any]


def _cache_file() -> Path:
    folder = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(folder, "porter", f"table-{_VERSION}.json")


def parsed_files(paths: Sequence[Path], parse: Callable[[Path], Document]) -> list[Document]:
    """Entries go by the digest of a file's text, so none is ever stale. Without a cache it only takes longer."""
    cached: dict[str, Any] = {}
    with suppress(OSError, ValueError, TypeError, RuntimeError):
        cached = dict(json.loads(_cache_file().read_bytes()))
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    documents = {
        digest: cached[digest] if isinstance(cached.get(digest), dict) else parse(path)
        for path, digest in zip(paths, digests, strict=True)
    }
    if documents.keys() != cached.keys():
        with suppress(PorterError, TypeError, RuntimeError):
            write_whole(_cache_file(), json.dumps(documents))
    return [dict(documents[digest]) for digest in digests]
