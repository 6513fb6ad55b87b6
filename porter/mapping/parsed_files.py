"""Parsing porter's own table or helpers takes longer than most commands, so the user's cache keeps the result."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from porter.errors import PorterError
from porter.files import write_whole

_VERSION = 2  # of what the `parse` functions give
Document = dict[str, Any]


def parsed_files(paths: Sequence[Path], parse: Callable[[Path], Document], name: str = "table") -> list[Document]:
    """Entries go by the digest of a file's text, so none is ever stale. Without a cache it only takes longer."""
    cache_file = user_cache_path("porter") / f"{name}-{_VERSION}.json"
    cached: dict[str, Document] = {}
    with suppress(OSError, ValueError, TypeError):
        cached = dict(json.loads(cache_file.read_bytes()))
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    documents = {}
    for path, digest in zip(paths, digests, strict=True):
        documents[digest] = cached[digest] if isinstance(cached.get(digest), dict) else parse(path)
    if documents.keys() != cached.keys():
        with suppress(PorterError, TypeError):
            write_whole(cache_file, json.dumps(documents))
    return [dict(documents[digest]) for digest in digests]
