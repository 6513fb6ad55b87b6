"""The files of a source tree, parsed on demand, and which of them an import statement means."""

import ast
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar

from porter.analysis.names.bindings import Function
from porter.analysis.names.mentions import Mentions
from porter.analysis.names.scopes import Scopes
from porter.analysis.names.stars import StarIndex
from porter.analysis.source.file import Source, SourceError
from porter.analysis.source.syntax import last_name

Node = TypeVar("Node", bound=ast.AST)
_FUNCTIONS: tuple[type[Function], ...] = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
LARGE_TREE = 200  # files; from here on, the search for callers keeps to those that can matter
_CACHED_CHARACTERS = 4_000_000  # a parsed file takes about 100 bytes a character


class Module:
    def __init__(self, path: PurePosixPath, source: Source) -> None:
        self.path = path
        self.source = source
        self.tree = source.parse()
        try:
            self.scopes = Scopes(self.tree, source)
        except RecursionError as error:
            raise SourceError("it is nested too deeply to analyse") from error
        self.parents = self.scopes.parents
        self._functions: dict[ast.AST, Function | None] = {}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement(self, node: ast.AST) -> ast.stmt:
        while not isinstance(node, ast.stmt):
            node = self.parents[node]
        return node

    def function(self, node: ast.AST) -> Function | None:
        """The function whose body holds the node."""
        if node not in self._functions:
            self._functions[node] = self.enclosing(node, _FUNCTIONS)
        return self._functions[node]

    def enclosing(self, node: ast.AST, kinds: tuple[type[Node], ...]) -> Node | None:
        outer: Any = self.parents.get(node)
        while outer is not None and type(outer) not in kinds:
            outer = self.parents.get(outer)
        found: Node | None = outer
        return found

    def call_of(self, node: ast.AST) -> ast.Call | None:
        """The call that has this node as its callee."""
        parent = self.parents.get(node)
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def call_taking(self, node: ast.AST) -> ast.Call | None:
        """The call that has this node as an argument."""
        parent = self.parents.get(node)
        if type(parent) is ast.keyword or type(parent) is ast.Starred:
            parent = self.parents.get(parent)
        return parent if isinstance(parent, ast.Call) and parent.func is not node else None

    @cached_property
    def attributes_by_name(self) -> dict[str, list[ast.Attribute]]:
        found = defaultdict(list)
        for attribute in self.scopes.attributes:
            found[attribute.attr].append(attribute)
        return dict(found)

    @cached_property
    def calls_by_name(self) -> dict[str, list[ast.Call]]:
        """By the last part of the callee's name."""
        found = defaultdict(list)
        for call in self.scopes.calls:
            found[last_name(call.func)].append(call)
        return dict(found)

    @cached_property
    def imports_by_name(self) -> dict[str, list[ast.alias]]:
        """By the name that is imported, not by the one after `as`."""
        found = defaultdict(list)
        for statement in self.scopes.imports:
            for alias in statement.names:
                found[alias.name].append(alias)
        return dict(found)

    @cached_property
    def facts(self) -> dict[Hashable, Any]:
        """For answers that depend on this file alone, and so serve every file that imports it."""
        return {}

    @cached_property
    def classes(self) -> list[ast.ClassDef]:
        return [node for node in self.scopes.of if isinstance(node, ast.ClassDef)]

    @cached_property
    def classes_by_base(self) -> dict[str, list[ast.ClassDef]]:
        """By the last part of each base's name."""
        found = defaultdict(list)
        for node in self.classes:
            for base in node.bases:
                found[last_name(base.value if isinstance(base, ast.Subscript) else base)].append(node)
        return dict(found)

    @cached_property
    def star_imports(self) -> list[ast.ImportFrom]:
        return [n for n in self.scopes.imports if isinstance(n, ast.ImportFrom) and n.names[0].name == "*"]

    @cached_property
    def export_list(self) -> ast.List | ast.Tuple | None:
        """`__all__`, where it is one plain display."""
        bindings = self.scopes.top.bindings.get("__all__", [])
        node = bindings[0].node if len(bindings) == 1 else None
        return node if isinstance(node, ast.List | ast.Tuple) else None

    def exports(self, name: str) -> bool:
        if self.export_list is None:
            return not name.startswith("_")
        return any(isinstance(item, ast.Constant) and item.value == name for item in self.export_list.elts)


class ImportFacts(NamedTuple):
    """The little that is kept of a file after its tree has left the cache."""

    imports: tuple[PurePosixPath, ...]
    differentiates: bool  # it calls `backward` or `grad`


class KeptAnswer(NamedTuple):
    """An answer about one file that serves every port, and what it rests on."""

    holds: bool
    consulted: frozenset[PurePosixPath]
    searched: frozenset[str]


KeptAnswers = dict[tuple[Hashable, PurePosixPath], KeptAnswer]  # by question and file


class TreeCache:
    """The parsed files. Those that were asked for longest ago leave first."""

    def __init__(self, read: Callable[[PurePosixPath], Source]) -> None:
        self._read = read
        self._modules: OrderedDict[PurePosixPath, Module] = OrderedDict()
        self._characters = 0
        self._evicted: list[Module] = []

    def paths(self) -> list[PurePosixPath]:
        return list(self._modules)

    def get(self, path: PurePosixPath) -> Module:
        module = self._modules.get(path)
        if module is None:
            module = self._modules[path] = Module(path, self._read(path))
            self._characters += len(module.source.text)
        self._modules.move_to_end(path)
        while self._characters > _CACHED_CHARACTERS and len(self._modules) > 1:
            self.evict(next(iter(self._modules)))
        return module

    def evict(self, path: PurePosixPath) -> None:
        if module := self._modules.pop(path, None):
            self._evicted.append(module)
            self._characters -= len(module.source.text)

    def evict_all(self) -> None:
        for path in self.paths():
            self.evict(path)

    def release(self) -> None:
        """Between two ports: cut the cycles of the files that left the cache, so that no full collection is needed."""
        while self._evicted:
            module = self._evicted.pop()
            module.facts.clear()
            for scope in module.scopes.of.values():
                scope.bindings.clear()


class Project:
    """`name` is the root folder's, by which its files import it when it is itself a package.

    A *place* is what an import leads to: a package's folder, or a module's path without `.py`.
    """

    def __init__(
        self,
        paths: Iterable[PurePosixPath],
        read: Callable[[PurePosixPath], Source],
        name: str = "",
        configurations: Iterable[PurePosixPath] = (),
        ported_along: Iterable[str] = (),
        *,
        jit: bool = False,
    ) -> None:
        self.name = name
        self.jit = jit  # are its steps and evaluations to be compiled?
        self.ported_along = frozenset(ported_along)  # libraries, which any file finds at the root
        self.read = read
        self.paths = frozenset(paths)
        self.is_large = len(self.paths) >= LARGE_TREE
        self.folders = frozenset(folder for path in self.paths for folder in path.parents)
        self.configurations = tuple(sorted(configurations))  # files of settings, which `read` takes too
        self.trees = TreeCache(read)
        self.stars = StarIndex(read)
        self.mentions = Mentions(self.paths, read, self.ported_along)
        self.import_facts: dict[PurePosixPath, ImportFacts] = {}
        self.with_global_tensor: dict[PurePosixPath, bool] = {}
        self.answers: KeptAnswers = {}
        # Building and comparing paths is slow, and every file asks the same questions.
        self.file_at = cache(self._file_at)
        self.above = cache(self._above)
        self.files_down_to = cache(self._files_down_to)
        self._children = cache(self._child)
        self._places: dict[tuple[PurePosixPath | None, str, bool], PurePosixPath | None] = {}
        self._stems = {part.removesuffix(".py") for path in self.paths for part in path.parts}
        self._one_of = {path: path for path in self.paths | self.folders}  # equal paths that are one compare at once

    def module(self, path: PurePosixPath) -> Module:
        return self.trees.get(self._one_of.get(path, path))

    def is_package(self, folder: PurePosixPath) -> bool:
        return folder / "__init__.py" in self.paths

    def child(self, place: PurePosixPath, name: str) -> PurePosixPath | None:
        """The module or package of that name inside a package."""
        return self._children(place, name) if name in self._stems else None

    def _child(self, place: PurePosixPath, name: str) -> PurePosixPath | None:
        return self._one_of.setdefault(place / name, place / name) if self.has(place / name) else None

    def _above(self, path: PurePosixPath, levels: int) -> PurePosixPath | None:
        """Where the dots of a relative import lead."""
        return self._one_of.get(path.parents[levels - 1]) if levels <= len(path.parents) else None

    def _files_down_to(self, place: PurePosixPath) -> list[PurePosixPath]:
        """The files that importing a place runs."""
        return list(filter(None, map(self.file_at, [place, *place.parents[:-1]])))

    def _file_at(self, place: PurePosixPath) -> PurePosixPath | None:
        file = place / "__init__.py" if self.is_package(place) else place.parent / f"{place.name}.py"
        return self._one_of[file] if file in self.paths else None

    def has(self, place: PurePosixPath) -> bool:
        return place in self.folders or self.file_at(place) is not None

    def top_level(self, importer: PurePosixPath, name: str, *, library: bool) -> PurePosixPath | None:
        """Where `import name` leads inside the tree. Only a real package can hide a known `library`."""
        key = self.above(importer, 1), name, library
        if key not in self._places:
            place = self._search(importer, name, library)
            self._places[key] = place and self._one_of.setdefault(place, place)
        return self._places[key]

    def _search(self, importer: PurePosixPath, name: str, library: bool) -> PurePosixPath | None:
        root = PurePosixPath()
        if name == self.name and self.is_package(root):
            return root
        if name in self.ported_along:
            return root / name
        plain = [folder for folder in importer.parents if not self.is_package(folder)] + [root / "src"]
        if library:
            return next((folder / name for folder in plain if self.is_package(folder / name)), None)
        return next((folder / name for folder in [*plain, *importer.parents] if self.has(folder / name)), None)
