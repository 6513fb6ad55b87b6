"""Finding the user's copy of a library, without importing it."""

import os
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path

from porter.errors import PorterError

_LICENCES = ("LICEN[CS]E*", "COPYING*", "NOTICE*")


@dataclass
class Installed:
    """`location` is the package's folder, or the file of a library that is one module."""

    name: str
    location: Path

    @cached_property
    def files(self) -> dict[str, Path]:
        """By their path in a port."""
        if self.location.is_file():
            return {f"{self.name}.py": self.location}
        found: dict[str, Path] = {}
        for folder, subfolders, names in os.walk(self.location):
            subfolders[:] = [name for name in subfolders if name != "__pycache__" and not name.startswith(".")]
            inside = Path(self.name, Path(folder).relative_to(self.location)).as_posix()
            found |= {f"{inside}/{name}": Path(folder, name) for name in names if not name.startswith(".")}
        return dict(sorted(found.items()))

    @cached_property
    def _metadata_folder(self) -> Path | None:
        """A distribution's name may differ from its package's, so its list of files decides."""
        start = f"\n{self.location.name}".encode() + (b"," if self.location.is_file() else b"/")
        records = self.location.parent.glob("*.dist-info/RECORD")
        likeliest_first = sorted(records, key=lambda record: not record.parent.name.startswith(f"{self.name}-"))
        return next((record.parent for record in likeliest_first if start in b"\n" + record.read_bytes()), None)

    @cached_property
    def distribution(self) -> Distribution | None:
        return PathDistribution(self._metadata_folder) if self._metadata_folder else None

    @cached_property
    def version(self) -> str:
        if self.distribution:
            return self.distribution.version
        top_file = self.location if self.location.is_file() else self.location / "__init__.py"
        stated = re.search(rb"""^__version__ = ["']([\w.+!-]+)""", top_file.read_bytes(), re.MULTILINE)
        return stated[1].decode() if stated else ""

    def licences(self) -> list[Path]:
        """Those of the installed distribution, or else of the checkout that holds the package."""
        if self._metadata_folder:
            found = [file for pattern in _LICENCES for file in self._metadata_folder.rglob(pattern)]
        else:
            checkout = self.location.parents[1] if self.location.parent.name == "src" else self.location.parent
            found = [file for pattern in _LICENCES for file in checkout.glob(pattern)]
        return sorted(file for file in found if file.is_file())


@dataclass(frozen=True)
class LibraryRequest:
    """`--library NAME[=PATH]`."""

    name: str
    path: Path | None = None

    @classmethod
    def parse(cls, text: str, folder: Path = Path()) -> "LibraryRequest":
        name, _, path = text.partition("=")
        if not name.isidentifier() or name in ("torch", "mindspore", "ms_compat"):
            raise PorterError(f"{name!r} is no library that can be ported.", "Give its import name, such as timm.")
        return cls(name, folder / os.path.expanduser(path) if path else None)

    def find(self) -> Installed:
        if self.path:
            return _library_at(self.name, self.path)
        if installed := find_installed(self.name):
            return installed
        remedy = f"Install it in the Python that runs porter, or give its folder: --library {self.name}=PATH."
        raise PorterError(f"There is no pure-Python package {self.name} to port.", remedy)


def find_installed(name: str) -> Installed | None:
    """On the path of the Python that runs porter. A port that happens to be on it is passed over."""
    folders = [folder for folder in sys.path if not os.path.isdir(os.path.join(folder, ".porter"))]
    spec = PathFinder.find_spec(name, folders)
    if spec is None or spec.origin is None or not spec.origin.endswith(".py"):
        return None
    file = Path(spec.origin).resolve()
    return Installed(name, file.parent if file.name == "__init__.py" else file)


def _library_at(name: str, path: Path) -> Installed:
    """`path` is the package itself, or a folder that holds it, such as a checkout or site-packages."""
    for location in (path / name, path / "src" / name, path):
        if (location / "__init__.py").is_file():
            return Installed(name, location.resolve())
    for location in (path / f"{name}.py", path):
        if location.suffix == ".py" and location.is_file():
            return Installed(name, location.resolve())
    raise PorterError(f"{path} holds no Python package {name}.", f"Give the folder that has {name}/__init__.py.")
