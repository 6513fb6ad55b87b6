"""The code of a tree, read once, so that a file saved during a run cannot get a stale port under a fresh digest."""

import hashlib
import os
import re
from pathlib import Path, PurePosixPath

from porter.analysis.names.modules import Project
from porter.analysis.source.file import MAX_BYTES, Source, SourceError
from porter.analysis.source.notebook import Notebook
from porter.project.helper_layout import HelperLayout, is_one_package
from porter.project.tree import Tree

EVERY_FILE = "/"  # in place of a path: the whole tree
_CONFIGURATIONS = (".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin", ".conf")
_MAX_CONFIGURATION_BYTES = 256 * 2**10  # anything larger is data
MAX_NOTEBOOK_BYTES = 256 * 2**20  # most of a notebook is pictures


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()[:32]


class Sources:
    def __init__(self, tree: Tree) -> None:
        self.root = tree.root
        self.paths = sorted({*tree.code, *tree.context})
        self.configurations = sorted(
            path
            for path, size in tree.data.items()
            if path.endswith(_CONFIGURATIONS) and size < _MAX_CONFIGURATION_BYTES
        )
        self._data: dict[str, bytes | str] = {}  # or why it cannot be read
        self._digests: dict[str, str] = {}
        for path in tree.code:
            self.digest(path)
        self.name = tree.root.resolve().name
        project = self.project()
        if tree.is_one_file:
            in_package = bool(re.search(rb"(?m)^from +\.", self.data(tree.code[0])))
        else:
            in_package = is_one_package(project, lambda path: self.data(str(path)))
        self.layout = HelperLayout(in_package)

    def project(self) -> Project:
        return Project(map(PurePosixPath, self.paths), self._source, self.name, map(PurePosixPath, self.configurations))

    def _load(self, path: str) -> bytes | str:
        if path not in self._data:
            limit = MAX_NOTEBOOK_BYTES if path.endswith(".ipynb") else MAX_BYTES
            try:
                too_large = os.path.getsize(self.root / path) > limit
                self._data[path] = (
                    f"the file is larger than {limit // 2**20} MiB" if too_large else (self.root / path).read_bytes()
                )
            except OSError as error:
                self._data[path] = f"it cannot be read: {error.strerror}"
        return self._data[path]

    def is_loaded(self, path: str) -> bool:
        return isinstance(self._load(path), bytes)

    def data(self, path: str) -> bytes:
        """Empty for a file that cannot be read."""
        data = self._load(path)
        return data if isinstance(data, bytes) else b""

    def digest(self, path: str) -> str:
        if path == EVERY_FILE and path not in self._digests:
            digests = [(name, self.digest(name)) for name in (*self.paths, *self.configurations)]
            self._digests[path] = digest_of(ascii(digests).encode())
        elif path not in self._digests:
            self._digests[path] = digest_of(self.data(path)) if self.is_loaded(path) else ""
        return self._digests[path]

    def checked_data(self, path: str) -> bytes:
        data = self._load(path)
        if isinstance(data, str):
            raise SourceError(data)
        return data

    def _source(self, path: PurePosixPath) -> Source:
        data = self.checked_data(str(path))
        return Source(Notebook(data).text) if path.suffix == ".ipynb" else Source.decode(data)
