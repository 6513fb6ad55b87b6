"""Which libraries come along with a project, and which of their files."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from porter.findings import Finding, Reason
from porter.hub import LEFT_OUT
from porter.libraries.architectures import ModelMentions
from porter.libraries.installed import Installed, find_installed
from porter.libraries.library import Library
from porter.libraries.reach import Index, LibraryReach, Wanted
from porter.libraries.recipes import Recipe
from porter.libraries.thinning import thinned
from porter.mapping import Table
from porter.mapping.toml_files import FORMAT_VERSION

COMPILED_SUFFIXES = (".so", ".pyd", ".dll", ".dylib")
_ABOUT_THE_OUTPUT = (Reason.CONFLICT.value, Reason.GONE_UPSTREAM.value)
_NOT_DATA = (".py", ".pyi", ".pyc", *COMPILED_SUFFIXES)


@dataclass
class Selection:
    """Paths are those in the port."""

    index: Index
    wanted: Wanted
    absent: set[str] = field(default_factory=set)  # needed, and not installed
    code: dict[str, bytes] = field(default_factory=dict)
    data: dict[str, Path] = field(default_factory=dict)
    generated: dict[str, bytes] = field(default_factory=dict)

    @property
    def libraries(self) -> list[Library]:
        return self.index.libraries

    @cached_property
    def _reached(self) -> LibraryReach:
        return LibraryReach(self.index, self.wanted, whole_files=False)

    @cached_property
    def _modules(self) -> dict[str, str]:
        return {module.path: name for name, module in self.index.modules.items()}

    def concerns_project(self, finding: Finding) -> bool:
        """Can the project reach the line of this finding in a library?"""
        if finding.code in _ABOUT_THE_OUTPUT:
            return True
        if finding.path not in self._reached.files:
            return False
        outline = self.index.modules[self._modules[finding.path]].outline
        parts = outline.parts_and_methods()
        around = [part.first_line for part in parts if part.first_line <= finding.line <= part.last_line]
        return finding.level == "error" or not around or (finding.path, max(around)) in self._reached.parts


def select(
    wanted: Wanted,
    asked: Iterable[Installed],
    recipes: Mapping[str, Recipe],
    table: Callable[[], Table],
    mentions: Callable[[], ModelMentions] = ModelMentions,
) -> Selection:
    """A library with a recipe comes along once something needs more of it than its rows cover."""

    def opened(installed: Installed, *, whole: bool) -> Library:
        recipe = recipes.get(installed.name, Recipe())
        return Library(installed, recipe, whole, mentions() if recipe.architectures else ModelMentions())

    libraries = {one.name: opened(one, whole=True) for one in asked}
    absent: set[str] = set()
    while True:
        index = Index(libraries.values())
        reach = LibraryReach(index, wanted, whole_files=True)
        candidates = recipes.keys() - libraries.keys() - absent
        needed = _without_rows(reach.elsewhere, candidates, table)
        if not needed:
            return _with_files(Selection(index, wanted, absent), reach)
        for name in sorted(needed):
            if installed := find_installed(name):
                libraries[name] = opened(installed, whole=False)
            else:
                absent.add(name)


def _without_rows(names: Iterable[str], packages: Collection[str], table: Callable[[], Table]) -> set[str]:
    found = set()
    for name in names:
        package = name.partition(".")[0]
        if package in packages and package not in found and not _has_row(table(), name):
            found.add(package)
    return found


def _has_row(table: Table, name: str) -> bool:
    """Its own, or that of the class or constant that it is an attribute of."""
    while name:
        if row := table.get(name):
            return not (row.todo or row.namespace)
        name = name.rpartition(".")[0]
    return False


def _with_files(selection: Selection, reach: LibraryReach) -> Selection:
    for library in selection.libraries:
        for module in library.modules.values():
            if module.path not in reach.files:
                continue
            data = library.code[module.path]
            if module.is_thin and module.outline.imports:
                kept = [one for one in module.outline.imports if (module.path, one) in reach.kept_imports]
                data = thinned(library.name, data, kept)
            selection.code[module.path] = data
        selection.data |= _data_files(library, reach.files)
        selection.generated |= _list_of_left_out(library, selection.libraries, reach.files)
    return selection


def _list_of_left_out(library: Library, ported: Iterable[Library], copied: Collection[str]) -> dict[str, bytes]:
    """With it, the port can say which option adds a model that it is asked for."""
    if library.catalogue is None:
        return {}
    absent = [module for module in library.modules.values() if module.path not in copied]
    document = {
        "version": FORMAT_VERSION,
        "libraries": {one.name: one.installed.version for one in ported},
        "modules": [module.name for module in absent if not library.catalogue.folder_of(module.path)],
        "architectures": library.catalogue.names_outside(copied),
    }
    return {f"{library.name}/{LEFT_OUT}": json.dumps(document, indent=0).encode() + b"\n"}


def _data_files(library: Library, copied: Collection[str]) -> dict[str, Path]:
    """Its licence, and the files that belong to a package that is copied."""
    installed = library.installed
    beside = f"{library.name}." if installed.location.is_file() else f"{library.name}/"
    files = {beside + licence.name: licence for licence in installed.licences()}
    for path, file in library.files.items():
        packages = (f"{folder}/__init__.py" for folder in PurePosixPath(path).parents)
        if not path.endswith(_NOT_DATA) and next((one for one in packages if one in library.code), None) in copied:
            files[path] = file
    return files
