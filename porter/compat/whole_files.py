"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

import psutil  # MindSpore needs it too


def _remove_abandoned_copies(target: Path) -> None:
    """A process that was killed while it wrote `target` has left its partial file."""
    for partial in target.parent.glob(f".{glob.escape(target.name)}.*.partial"):
        writer = partial.name[len(target.name) + 2 :].removesuffix(".partial")
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            with suppress(OSError):  # it may be another user's, or gone already
                partial.unlink()


@contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that replaces `path` once the block has succeeded."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open("wb") as file:
            yield file
        return
    _remove_abandoned_copies(target)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def file_to_write(f: Any) -> AbstractContextManager[BinaryIO]:
    """Of a path, or of a file that is open already."""
    return nullcontext(f) if hasattr(f, "write") else written_whole(f)
