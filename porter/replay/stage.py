"""A throwaway copy of a project to run a script in, so that what it writes stays out of the user's folders.

Small files are copied. Large files and crowded folders are links, which become copies when the script writes to them.
"""

import os
import shutil
import sys
from collections import deque
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

_LARGEST_COPY = 2**18  # bytes; anything larger is data or weights
_MOST_ENTRIES = 3_000  # that are laid out in advance, which bounds the time and the disk that a data set can take
_LEVELS_ABOVE = 3  # for paths such as ../data
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CODE = (".py", ".pyc", ".pyw")
_NOT_NEEDED = ("__pycache__", ".porter")
_SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
# Python's audit events that change a folder's entries, with the positions of their paths.
_ENTRY_EVENTS = {
    "os.mkdir": [0],
    "os.remove": [0],
    "os.rmdir": [0],
    "os.rename": [0, 1],
    "os.symlink": [1],
    "os.link": [1],
}
_CONTENT_EVENTS = ("os.truncate", "os.chmod", "os.utime", "sqlite3.connect")


@dataclass(frozen=True)
class ScriptStage:
    """A port's stage has the source's name and surroundings, and the data files that the port lacks."""

    top: Path
    source: Path
    port: Path | None = None

    @property
    def root(self) -> Path:
        """What stands for the source."""
        return self.top.joinpath(*self.source.parts[1:][-_LEVELS_ABOVE:])

    def build(self) -> None:
        """Afresh for each run, so that none resumes from what another has written."""
        if self.top.exists():
            shutil.rmtree(self.top)
        self.root.mkdir(parents=True)
        for real, staged in zip(self.source.parents, self.root.parents, strict=False):
            if staged.is_relative_to(self.top):
                _link_missing(real, staged)
        if self.port is None:
            _lay_out(self.source, self.root, with_code=True)
            return
        _lay_out(self.port, self.root, with_code=True)
        _lay_out(self.source, self.root, with_code=False)

    def staged(self, text: str) -> str:
        """An argument or an import path that points into the source then points here."""
        before, found, after = text.partition(str(self.source))
        is_whole_path = found and before[-1:] in ("", "=") and after[:1] in ("", os.sep)
        return f"{before}{self.root}{after}" if is_whole_path else text

    def unstaged(self, text: str) -> str:
        """For messages: paths relative to the project."""
        return text.replace(f"{self.root}{os.sep}", "")

    def guard(self) -> None:
        """In the script's process."""
        sys.addaudithook(self._audit)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if (event == "open" and args[2] & _WRITING) or event in _CONTENT_EVENTS:
            self.before_writing(args[0])
        elif event in _ENTRY_EVENTS:
            for position in _ENTRY_EVENTS[event]:
                if path := self._own_path(args[position]):
                    self._unlink_folders(path.parent)
        elif event == "shutil.rmtree" and (path := self._own_path(args[0])):
            self._unlink_folders(path)

    def before_writing(self, target: object) -> None:
        path = self._own_path(target)
        if path is None:
            return
        self._unlink_folders(path.parent)
        if self._is_link_out(path) and path.is_file():
            real = path.resolve()
            path.unlink()
            shutil.copy2(real, path)

    def _own_path(self, target: object) -> Path | None:
        if not isinstance(target, str | bytes | os.PathLike):
            return None
        path = Path(os.path.abspath(os.fsdecode(target)))
        return path if path.is_relative_to(self.top) and path != self.top else None

    def _is_link_out(self, path: Path) -> bool:
        return path.is_symlink() and not path.resolve().is_relative_to(self.top)

    def _unlink_folders(self, folder: Path) -> None:
        """Each linked folder on the way there becomes a real one, full of links."""
        for step in reversed([folder, *folder.parents]):
            if step.is_relative_to(self.top) and self._is_link_out(step) and step.is_dir():
                real = step.resolve()
                step.unlink()
                step.mkdir()
                _link_missing(real, step)


def _entries(folder: Path, most: int | None = None) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(Path(entry.path) for entry in islice(entries, most) if entry.name not in _NOT_NEEDED)
    except PermissionError:  # the script could not list it either
        return []


def _link_missing(real: Path, staged: Path) -> None:
    for entry in _entries(real):
        if not os.path.lexists(staged / entry.name):
            (staged / entry.name).symlink_to(entry)


def _lay_out(real_root: Path, staged_root: Path, *, with_code: bool) -> None:
    """Folders nearest to the root first. What is there already stays."""
    waiting, room = deque([(real_root, staged_root)]), _MOST_ENTRIES
    while waiting:
        real, staged = waiting.popleft()
        for entry in _entries(real):
            place = staged / entry.name
            if (entry.suffix in _CODE and not with_code) or not entry.exists():
                continue
            if place.is_symlink() or place.is_file():
                continue
            if _is_projects_folder(entry):
                inside = _entries(entry, _MOST_ENTRIES)
                if place.exists() or len(inside) < room or any(one.suffix in _CODE for one in inside):
                    room -= len(inside)
                    place.mkdir(exist_ok=True)
                    waiting.append((entry, place))
                    continue
            if not place.exists():
                _copy_or_link(entry, place)


def _is_projects_folder(entry: Path) -> bool:
    if not entry.is_dir() or entry.is_symlink() or entry.name.startswith("."):
        return False
    return not any(os.path.exists(entry / sign) for sign in _SIGNS_OF_AN_ENVIRONMENT)


def _copy_or_link(entry: Path, place: Path) -> None:
    """Code is always copied, since it finds other files by its own resolved path."""
    is_readable_file = entry.is_file() and os.access(entry, os.R_OK)
    if is_readable_file and (entry.suffix in _CODE or entry.stat().st_size <= _LARGEST_COPY):
        shutil.copy2(entry, place)
    else:
        place.symlink_to(entry)
