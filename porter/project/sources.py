"""The code of a tree, read once, so that a file saved during a run cannot get a stale port under a fresh digest."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath

from porter.analysis.names.mentions import Mentions
from porter.analysis.names.modules import Project
from porter.analysis.source.file import MAX_BYTES, Source, SourceError
from porter.analysis.source.notebook import Notebook
from porter.project.facts import Facts
from porter.project.helper_layout import HelperLayout, is_one_package
from porter.project.notebooks import scripts_in
from porter.project.tree import Tree

EVERY_FILE = "/"  # in place of a path: the whole tree
MAX_NOTEBOOK_BYTES = 256 * 2**20  # most of a notebook is pictures
_CONFIGURATIONS = (".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin", ".conf")
_MAX_CONFIGURATION_BYTES = 256 * 2**10  # anything larger is data
_DIGEST_LENGTH = 32  # 128 bits tell any two files apart, and keep the state short
_RELATIVE_IMPORT = re.compile(rb"^from +\.", re.MULTILINE)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGEST_LENGTH]


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()[:_DIGEST_LENGTH]


def answers_digest(mentions: Mentions, searches: Iterable[str]) -> str:
    """It changes when a file starts or stops mentioning something that was searched for."""
    return digest_of(ascii([mentions.answer(query) for query in searches]).encode())


def _top_level_names(paths: Iterable[str]) -> set[str]:
    return {path.partition("/")[0].removesuffix(".py") for path in paths}


class Sources:
    """`added` has files that are not on disk under the tree's root, or another text for one that is."""

    def __init__(self, tree: Tree, added: Mapping[str, bytes] | None = None) -> None:
        self.root = tree.root
        self.name = tree.root.resolve().name
        self.is_one_file = tree.is_one_file
        self.paths = sorted({*tree.code, *tree.context})
        self.configurations = sorted(
            path
            for path, size in tree.data.items()
            if path.endswith(_CONFIGURATIONS) and size < _MAX_CONFIGURATION_BYTES
        )
        self.facts: Facts = {}  # from runs of the original
        self.jit = False
        self.scripts: dict[str, list[str]] = {}  # by notebook, the files that its cells write
        self._data: dict[str, bytes] = dict(added or {})
        self._failures: dict[str, str] = {}  # why a file cannot be read
        self._digests: dict[str, str] = {}
        for path in tree.code:
            self._add_scripts_of(path)
        self._ported_along: set[str] = set()
        self.is_one_package = self._is_one_package(tree)
        self._ported_along = _top_level_names(added or ()) - _top_level_names(self.paths)
        self.paths = sorted({*self.paths, *(added or ())})
        self.layout = HelperLayout(self.is_one_package and not added)

    def _add_scripts_of(self, path: str) -> None:
        if scripts := scripts_in(path, self.data(path), self.paths):
            self.scripts[path] = list(scripts)
            self._data |= scripts
            self.paths = sorted([*self.paths, *scripts])

    def _is_one_package(self, tree: Tree) -> bool:
        if tree.is_one_file:
            return bool(_RELATIVE_IMPORT.search(self.data(tree.code[0])))
        return is_one_package(self.project(), lambda path: self.data(str(path)))

    def project(self) -> Project:
        paths, configurations = map(PurePosixPath, self.paths), map(PurePosixPath, self.configurations)
        return Project(paths, self._source, self.name, configurations, self._ported_along, jit=self.jit)

    def is_loaded(self, path: str) -> bool:
        if path not in self._data and path not in self._failures:
            self._load(path)
        return path in self._data

    def _load(self, path: str) -> None:
        limit = MAX_NOTEBOOK_BYTES if path.endswith(".ipynb") else MAX_BYTES
        try:
            if os.path.getsize(self.root / path) > limit:
                self._failures[path] = f"the file is larger than {limit // 2**20} MiB"
            else:
                self._data[path] = (self.root / path).read_bytes()
        except OSError as error:
            self._failures[path] = f"it cannot be read: {error.strerror}"

    def data(self, path: str) -> bytes:
        """Empty for a file that cannot be read."""
        return self._data[path] if self.is_loaded(path) else b""

    def checked_data(self, path: str) -> bytes:
        if not self.is_loaded(path):
            raise SourceError(self._failures[path])
        return self._data[path]

    def digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = self._tree_digest() if path == EVERY_FILE else self._own_digest(path)
        return self._digests[path]

    @cached_property
    def facts_digest(self) -> str:
        """Of them all, since a search that starts in one file may meet a fact in any other."""
        return digest_of(json.dumps(self.facts, default=sorted, sort_keys=True).encode())

    def _own_digest(self, path: str) -> str:
        return digest_of(self._data[path]) if self.is_loaded(path) else ""

    def _tree_digest(self) -> str:
        digests = [(path, self.digest(path)) for path in (*self.paths, *self.configurations)]
        return digest_of(ascii(digests).encode())

    def _source(self, path: PurePosixPath) -> Source:
        data = self.checked_data(str(path))
        source = Source(Notebook(data).text) if path.suffix == ".ipynb" else Source.decode(data)
        source.facts = self.facts.get(str(path), {})
        return source
