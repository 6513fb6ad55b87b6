"""Parsing porter's own table or helpers takes longer than most commands, so the user's cache keeps the result."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.files import write_whole

_VERSION = 1  # of what the `parse` functions give
Document = dict[str, Any]


def _cache_file(name: str) -> Path:
    folder = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(folder, "porter", f"{name}-{_VERSION}.json")


def parsed_files(paths: Sequence[Path], parse: Callable[[Path], Document], name: str = "table") -> list[Document]:
    """Entries go by the digest of a file's text, so none is ever stale. Without a cache it only takes longer."""
    cached: dict[str, Any] = {}
    with suppress(OSError, ValueError, TypeError, RuntimeError):
        cached = dict(json.loads(_cache_file(name).read_bytes()))
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    documents = {
        digest: cached[digest] if isinstance(cached.get(digest), dict) else parse(path)
        for path, digest in zip(paths, digests, strict=True)
    }
    if documents.keys() != cached.keys():
        with suppress(PorterError, TypeError, RuntimeError):
            write_whole(_cache_file(name), json.dumps(documents))
    return [dict(documents[digest]) for digest in digests]
