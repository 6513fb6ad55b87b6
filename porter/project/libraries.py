"""The libraries that are ported along with a tree: choosing them, remembering the choice, and accounting for them."""

import ast
import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from porter.analysis.source.file import Source
from porter.errors import PorterError
from porter.findings import Finding
from porter.hub import CONFIG
from porter.libraries.architectures import ModelMentions
from porter.libraries.installed import LibraryRequest, find_installed
from porter.libraries.library import Library
from porter.libraries.reach import Index, Wanted
from porter.libraries.recipes import read_recipes
from porter.libraries.selection import COMPILED_SUFFIXES, Selection, select
from porter.libraries.wanted import wanted_by
from porter.mapping.packs import built_in_packs
from porter.mapping.parsed_files import Document
from porter.mapping.records import read_record
from porter.mapping.toml_files import FORMAT_VERSION
from porter.paths import relative_path
from porter.project.options import Options
from porter.project.requirements import without_torch
from porter.project.result import LibraryResult
from porter.project.reuse import Engine
from porter.project.sources import Sources
from porter.project.tree import Tree

RECORD = ".porter/libraries.json"
_SETTINGS_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".sh", ".cfg", ".ini")
_MAX_SETTINGS_BYTES = 100_000  # a vocabulary is larger, and has every word
_FINDER_FILE = "ms_libraries.py"
_FINDER_IMPORT = "from . import ms_libraries  # noqa: F401 (lets this package import the libraries beside it)"
_FINDER = '''"""Makes the packages that porter put into this one importable under their own names. Written by porter."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path


class PortedLibraries:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [str(Path(__file__).parent)]) if name in {names} else None


sys.meta_path.insert(0, PortedLibraries)
'''


@dataclass
class Record:
    """What a port remembers: the `--library` and `--architecture` arguments, and which libraries it holds."""

    asked: list[str] = field(default_factory=list)  # with paths relative to the port
    ported: list[str] = field(default_factory=list)
    architectures: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, port: Path) -> "Record":
        return read_record(port / RECORD, cls._parse, "Delete it, and convert again.") or cls()

    @classmethod
    def _parse(cls, document: Document) -> "Record":
        lists = document["asked"], document["ported"], document.get("architectures", ())
        return cls(*(list(map(str, names)) for names in lists))

    def requests(self, port: Path) -> list[LibraryRequest]:
        return [LibraryRequest.parse(text, port) for text in self.asked]


@dataclass
class Libraries:
    """`sources` hold the project's code and theirs."""

    sources: Sources
    selection: Selection

    @cached_property
    def names(self) -> list[str]:
        return sorted(library.name for library in self.selection.libraries)

    @property
    def top_files(self) -> list[str]:
        candidates = (path for name in self.names for path in (f"{name}/__init__.py", f"{name}.py"))
        return [path for path in candidates if path in self.selection.code]

    @property
    def from_packs(self) -> list[str]:
        added = (f"{library.name}/{path}" for library in self.selection.libraries for path in library.recipe.added)
        return [path for path in added if path in self.selection.code]

    @property
    def code(self) -> list[str]:
        finder = [_FINDER_FILE] if self.names and _FINDER_FILE in self.sources.paths else []
        return [*self.selection.code, *finder]

    def other_files(self, port: Path, asked: Iterable[LibraryRequest], architectures: list[str]) -> dict[str, bytes]:
        """Their licences and data, and the record."""
        if not self.names:
            return {}
        texts = [f"{one.name}={relative_path(one.path, port)}" if one.path else one.name for one in asked]
        document = {"version": FORMAT_VERSION, "asked": texts, "ported": self.names}
        if architectures:
            document["architectures"] = architectures
        data = {path: file.read_bytes() for path, file in self.selection.data.items()}
        return data | self.selection.generated | {RECORD: json.dumps(document, indent=2).encode() + b"\n"}

    def results(self, findings: Mapping[str, list[Finding]]) -> list[LibraryResult]:
        """`findings` are those of each of the libraries' files."""
        return [self._result(library, findings) for library in self.selection.libraries]

    def _result(self, library: Library, findings: Mapping[str, list[Finding]]) -> LibraryResult:
        paths = [path for path in library.code if path in self.selection.code]
        every = [finding for path in paths for finding in findings[path]]
        harmful = (finding for finding in every if not library.recipe.is_harmless(finding))
        reached = [finding for finding in harmful if self.selection.concerns_project(finding)]
        misfits = [finding for finding in library.misfits if finding.path in self.selection.code]
        installed = library.installed
        return LibraryResult(
            library.name,
            installed.version,
            installed.location.parent,
            paths,
            misfits + reached,
            len(every) - len(reached),
        )

    def requirements(self) -> list[str]:
        distributions = (library.installed.distribution for library in self.selection.libraries)
        return without_torch(text for one in distributions if one for text in one.requires or ())

    def notes(self) -> list[str]:
        notes = []
        for library in self.selection.libraries:
            if library.catalogue:
                chosen = ", ".join(sorted(library.choice.folders)) or "none, since the project names no model"
                notes.append(f"The architectures of {library.name} in the port: {chosen}. --architecture adds others.")
            if not library.installed.licences():
                notes.append(f"No licence of {library.name} was found; check its terms before you ship the port.")
            compiled = [path for path in library.installed.files if path.endswith(COMPILED_SUFFIXES)]
            if compiled and not library.recipe.tested:
                notes.append(f"{library.name} has compiled code, which is not copied: {compiled[0]}.")
        return notes


def read_with_libraries(tree: Tree, engine: Engine, options: Options, held: Collection[str] = ()) -> Libraries:
    """`held` are the libraries that the port has from an earlier run."""
    project = Sources(tree)
    if options.no_libraries:
        return Libraries(project, Selection(Index([]), Wanted()))
    selection = _select(project, engine, options.libraries, held, partial(_mentions, tree, project, options))
    if lost := selection.absent.intersection(held):
        raise PorterError(
            f"The port holds {min(lost)}, which is not installed here, so this run would remove it.",
            f"Install it, or pass --library {min(lost)}=PATH; --no-libraries removes it.",
        )
    if not selection.libraries:
        return Libraries(project, selection)
    added = dict(selection.code)
    if project.layout.in_package and not tree.is_one_file:  # its folder will not be on Python's path
        names = (*sorted(library.name for library in selection.libraries), "ms_compat")
        added[_FINDER_FILE] = _FINDER.format(names=names).encode()
        added["__init__.py"] = _with_first_import(project.data("__init__.py"), _FINDER_IMPORT)
    return Libraries(Sources(tree, added), selection)


def _mentions(tree: Tree, project: Sources, options: Options) -> ModelMentions:
    code = [project.data(path).decode(errors="replace").replace('\\"', '"') for path in project.paths]  # notebooks too
    small = (path for path, size in tree.data.items() if size <= _MAX_SETTINGS_BYTES)
    files = [tree.root / path for path in small if path.endswith(_SETTINGS_SUFFIXES)]
    folders = [tree.root, *(tree.root / item.path for item in tree.left_out if item.reason in ("ignored", "data set"))]
    files += [file for folder in folders for pattern in (CONFIG, f"*/{CONFIG}") for file in folder.glob(pattern)]
    readable = (file for file in files if os.path.isfile(file) and os.access(file, os.R_OK))
    return ModelMentions(options.architectures, code, [file.read_text("utf-8", "replace") for file in readable])


def _select(
    project: Sources,
    engine: Engine,
    asked: Iterable[LibraryRequest],
    held: Collection[str],
    mentions: Callable[[], ModelMentions],
) -> Selection:
    requests = {request.name: request for request in asked}
    packages = (PurePosixPath(project.name, path) for path in project.paths)
    own = {path.parent.name for path in packages if path.name == "__init__.py"}
    at_top = {path.partition("/")[0].removesuffix(".py") for path in project.paths}
    if taken := at_top & requests.keys():
        raise PorterError(f"The source has its own {min(taken)}.", "Leave out --library for it.")
    recipes = read_recipes([*built_in_packs(), *engine.packs])
    usable = {name for name in recipes.keys() - own - at_top if name in held or find_installed(name)}
    recipes = {name: recipe for name, recipe in recipes.items() if name in usable or name in requests}
    files = {path: project.data(path) for path in project.paths}
    reader = project.project().read
    wanted = wanted_by(files, lambda path: reader(PurePosixPath(path)), {*recipes, *requests})
    return select(wanted, [request.find() for request in requests.values()], recipes, lambda: engine.table, mentions)


def _with_first_import(data: bytes, line: str) -> bytes:
    source = Source.decode(data)
    tree = source.parse()
    opening = tree.body[:1] if ast.get_docstring(tree) is not None else []
    opening += [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    if len(opening) == len(tree.body):
        return (source.text + source.newline + line + source.newline).encode(source.encoding)
    first = tree.body[len(opening)]
    start = source.line_starts[min(node.lineno for node in [first, *getattr(first, "decorator_list", ())]) - 1]
    return (source.text[:start] + line + source.newline + source.text[start:]).encode(source.encoding)
