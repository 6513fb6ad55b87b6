"""Which names a star import can bring, told from the text: a large package must not be parsed for each lookup."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import PurePosixPath

from porter.analysis.source.file import Source, SourceError

_STAR_IMPORT = re.compile(r"import[\s\\]*\*")
_EXPORT_LIST = re.compile(r"""\n__all__ *= *\[((?:\s|,|"\w+"|'\w+'|#.*\n)*)\][ \t]*(?:[\r\n]|$)""")
# The files that a file star-imports; None stands for a library.
StarOrigins = Callable[[PurePosixPath], Iterable[PurePosixPath | None]]


class StarIndex:
    def __init__(self, read: Callable[[PurePosixPath], Source]) -> None:
        self._read = read
        self._reach: dict[PurePosixPath, frozenset[PurePosixPath] | None] = {}
        self._glance = cache(self._glance_at)
        self.may_offer = cache(self._may_offer)

    def _glance_at(self, path: PurePosixPath) -> tuple[str, bool]:
        """A text that has every name that the file exports by itself, and whether star imports may add others."""
        try:
            text = self._read(path).text
        except SourceError:
            return "", False
        if text.count("__all__") == 1 and (listed := _EXPORT_LIST.search(f"\n{text}")):
            return listed[1], False
        return text, bool(_STAR_IMPORT.search(text))

    def reach(self, path: PurePosixPath, origins: StarOrigins) -> frozenset[PurePosixPath] | None:
        """The files whose names `from path import *` can bring; None if a library's are among them."""
        if path not in self._reach:
            seen: set[PurePosixPath | None] = {path}
            pending = [path]
            while pending:
                fresh = set(origins(file)) - seen if self._glance(file := pending.pop())[1] else set()
                seen |= fresh
                pending += filter(None, fresh)
            self._reach[path] = None if None in seen else frozenset(filter(None, seen))
        return self._reach[path]

    def _may_offer(self, files: frozenset[PurePosixPath], name: str) -> bool:
        return any(name in self._glance(file)[0] for file in files)
