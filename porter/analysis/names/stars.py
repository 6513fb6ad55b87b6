"""Which names a star import can bring, told from the text: a large package must not be parsed for each lookup."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from porter.analysis.source.file import Source, SourceError

_STAR_IMPORT = re.compile(r"import[\s\\]*\*")
_EXPORT_LIST = re.compile(
    r"""
    \n__all__ [ ]*=[ ]* \[
    ( (?: \s | , | "\w+" | '\w+' | \#.*\n )* )  # only quoted names and comments
    \] [ \t]* (?: [\r\n] | $ )                  # and nothing is added on its line
    """,
    re.VERBOSE,
)
# Gives the files that a file star-imports; None stands for a library.
StarOrigins = Callable[[PurePosixPath], Iterable[PurePosixPath | None]]


class _Exports(NamedTuple):
    text: str  # every name that the file exports by itself stands in it
    passes_on_stars: bool  # its own star imports may add others


class StarIndex:
    def __init__(self, read: Callable[[PurePosixPath], Source]) -> None:
        self._read = read
        self._reach: dict[PurePosixPath, frozenset[PurePosixPath] | None] = {}
        self._exports = cache(self._read_exports)
        self.may_offer = cache(self._may_offer)

    def reach(self, path: PurePosixPath, origins: StarOrigins) -> frozenset[PurePosixPath] | None:
        """The files whose names `from path import *` can bring; None if a library's are among them."""
        if path not in self._reach:
            self._reach[path] = self._follow_stars(path, origins)
        return self._reach[path]

    def _follow_stars(self, start: PurePosixPath, origins: StarOrigins) -> frozenset[PurePosixPath] | None:
        reached = {start}
        pending = [start]
        while pending:
            file = pending.pop()
            if not self._exports(file).passes_on_stars:
                continue
            for origin in origins(file):
                if origin is None:
                    return None
                if origin not in reached:
                    reached.add(origin)
                    pending.append(origin)
        return frozenset(reached)

    def _may_offer(self, files: frozenset[PurePosixPath], name: str) -> bool:
        return any(name in self._exports(file).text for file in files)

    def _read_exports(self, path: PurePosixPath) -> _Exports:
        try:
            text = self._read(path).text
        except SourceError:  # reported when that file's own turn comes
            return _Exports("", passes_on_stars=False)
        export_list = _EXPORT_LIST.search(f"\n{text}")
        is_never_changed = text.count("__all__") == 1
        if export_list and is_never_changed:
            return _Exports(export_list[1], passes_on_stars=False)
        return _Exports(text, passes_on_stars=bool(_STAR_IMPORT.search(text)))
