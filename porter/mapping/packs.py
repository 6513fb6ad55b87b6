"""A pack is one folder with the rows, helpers and samples for a library. docs/packs.md describes it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from porter.errors import PorterError
from porter.resources import data_folder

_MANIFESTS = ("pack.toml", "pack.*.toml")
_ADDED = "added"  # the folder of the files that a pack puts into a library


@dataclass(frozen=True)
class Pack:
    """A lone mapping file counts as a pack of one file."""

    path: Path
    row_files: tuple[Path, ...]
    helper_files: tuple[Path, ...] = ()
    manifests: tuple[Path, ...] = ()
    added_files: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        """Usable in the name of a module."""
        return re.sub(r"\W|^(?=\d)", "_", self.path.name)

    @property
    def files(self) -> list[Path]:
        return [*self.manifests, *self.row_files, *self.helper_files, *self.added_files]

    def files_for(self, library: str) -> dict[str, Path]:
        """Those that it adds to a library, by their path in the package."""
        package = self.path / _ADDED / library
        return {file.relative_to(package).as_posix(): file for file in self.added_files if package in file.parents}


def read_pack(path: Path) -> Pack:
    if not path.exists():
        raise PorterError(f"Cannot read {path}: there is no such file or folder.", "Check the path.")
    if not path.is_dir():
        return Pack(path, (path,))
    folder = path.resolve()  # so that "." has a name
    manifests = [file for pattern in _MANIFESTS for file in _visible(folder, pattern)]
    row_files = [file for file in _visible(folder, "*.toml") if file not in manifests and file.name != "pyproject.toml"]
    helper_files = [file for file in _visible(folder, "*.py") if not file.name.startswith(("_", "test_"))]
    if not row_files and not manifests:
        raise PorterError(f"{path} is no pack: it holds no .toml file.", "See docs/packs.md for what a pack holds.")
    added_files = _visible(folder, f"{_ADDED}/**/*.py")
    return Pack(folder, tuple(row_files), tuple(helper_files), tuple(manifests), tuple(added_files))


def read_packs(paths: Iterable[Path]) -> list[Pack]:
    """A folder replaces an earlier one of its name, which is how a pack wins over the copy that a port keeps."""
    packs: dict[str | Path, Pack] = {}
    for pack in map(read_pack, paths):
        identity = pack.name if pack.path.is_dir() else pack.path
        packs.pop(identity, None)
        packs[identity] = pack
    return list(packs.values())


@cache
def built_in_packs() -> tuple[Pack, ...]:
    folders = _visible(data_folder("mappings") / "packs", "*")
    return tuple(read_pack(folder) for folder in folders if any(folder.glob("*.toml")))


def _visible(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
