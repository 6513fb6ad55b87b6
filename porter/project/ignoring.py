"""Which paths git ignores."""

import os
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any


class Ignored:
    """The .gitignore files inside the source. Those above it do not count: the source was asked for by name."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._specs: list[tuple[str, Any]] = []

    def read(self, folder: str) -> None:
        """Call it for outer folders first. `folder` is empty or ends in a slash."""
        from pathspec import GitIgnoreSpec

        patterns: list[Any] = []
        with suppress(OSError):
            for line in os.fsdecode((self._root / folder / ".gitignore").read_bytes()).lstrip("\ufeff").splitlines():
                with suppress(ValueError):  # git passes over a wrong pattern too
                    patterns += GitIgnoreSpec.from_lines([line]).patterns
        self._specs.append((folder, GitIgnoreSpec(patterns)))

    def match(self, path: str) -> bool:
        for folder, spec in reversed(self._specs):
            if path.startswith(folder) and (verdict := spec.check_file(path[len(folder) :]).include) is not None:
                return bool(verdict) and path not in self._tracked
        return False

    @cached_property
    def _tracked(self) -> frozenset[str]:
        """Files that are committed in spite of a pattern, such as data/loader.py under `data/`, and their folders."""
        command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z"]
        try:
            listing = subprocess.run(command, cwd=self._root, capture_output=True, check=False, timeout=60).stdout
        except (OSError, subprocess.TimeoutExpired):
            return frozenset()
        files = os.fsdecode(listing).split("\0")
        return frozenset(files) | {f"{folder}/" for file in files for folder in PurePosixPath(file).parents}
