"""Parsing the table, the helpers or a library takes longer than most commands, so the user's cache keeps the result."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path

from porter.errors import PorterError
from porter.files import write_whole

_VERSION = 3  # of what the `parse` functions give
_Key = TypeVar("_Key")
Document = dict[str, Any]


def parsed_files(paths: Sequence[Path], parse: Callable[[Path], Document], name: str = "table") -> list[Document]:
    return _parsed({path: path.read_bytes() for path in paths}, parse, name)


def parsed_contents(contents: Mapping[str, bytes], parse: Callable[[bytes], Document], name: str) -> list[Document]:
    return _parsed(contents, lambda key: parse(contents[key]), name)


def _parsed(contents: Mapping[_Key, bytes], parse: Callable[[_Key], Document], name: str) -> list[Document]:
    """Entries go by the digest of a file's text, so none is ever stale. Without a cache it only takes longer."""
    cache_file = user_cache_path("porter") / f"{name}-{_VERSION}.json"
    cached: dict[str, Document] = {}
    with suppress(OSError, ValueError, TypeError):
        cached = dict(json.loads(cache_file.read_bytes()))
    digests = {key: hashlib.sha256(data).hexdigest() for key, data in contents.items()}
    documents = {}
    for key, digest in digests.items():
        documents[digest] = cached[digest] if isinstance(cached.get(digest), dict) else parse(key)
    if documents.keys() != cached.keys():
        with suppress(PorterError, TypeError):
            write_whole(cache_file, json.dumps(documents))
    return [dict(documents[digest]) for digest in digests.values()]
