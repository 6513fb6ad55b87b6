"""Writing files so that each appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from porter.errors import PorterError


def refuse_overwrite(target: Path, force: bool) -> None:
    if target.exists() and not force:
        raise PorterError(f"{target} already exists.", "Choose another path, or pass --force to replace it.")


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a temporary path beside `target`, which replaces it once the block has succeeded."""
    temporary = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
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


def write_whole(target: Path, content: bytes | str) -> None:
    with staged(target) as temporary:
        temporary.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
