"""Writing files so that each appears whole or not at all."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from porter.errors import PorterError

_MAX_ID_DIGITS = 9  # a longer number overflows the system call


def refuse_overwrite(target: Path, force: bool) -> None:
    if target.exists() and not force:
        raise PorterError(f"{target} already exists.", "Choose another path, or pass --force to replace it.")


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a temporary path beside `target`, which replaces it once the block has succeeded."""
    temporary = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_leftovers(target)
        try:
            yield temporary
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise PorterError(
            f"Cannot write {target}: {error.strerror or error}.",
            "Check the path, its permissions and the free disk space.",
        ) from error


def _remove_leftovers(target: Path) -> None:
    """What runs that were killed had written of this file."""
    for file in target.parent.glob(f".{glob.escape(target.name)}.*.partial"):
        if has_ended(file.name.split(".")[-2]):
            with suppress(OSError):  # it may be another user's
                file.unlink()


def has_ended(process_id: str) -> bool:
    """`process_id` is part of a file's name, and so may be no number."""
    import psutil

    return process_id.isdecimal() and len(process_id) <= _MAX_ID_DIGITS and not psutil.pid_exists(int(process_id))


def write_whole(target: Path, content: bytes | str) -> None:
    with staged(target) as temporary:
        temporary.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
