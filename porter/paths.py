"""Paths as a port stores them."""

import os
from pathlib import Path


def relative_path(path: Path, start: Path) -> str:
    """Relative and with forward slashes, so that it holds in a colleague's clone too."""
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:  # on another drive
        return path.resolve().as_posix()
