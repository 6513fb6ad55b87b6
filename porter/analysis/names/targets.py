"""What a name or a dotted chain stands for, through aliases, star imports and the project's own modules."""

import ast
import builtins
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from porter.analysis.names.bindings import Binding, Origin, imported_module, unnarrowed
from porter.analysis.names.modules import Module, Project
from porter.analysis.names.optional_imports import missing_import
from porter.analysis.names.reach import MAX_BINDINGS
from porter.analysis.source.file import SourceError
from porter.mapping import Table


class External(NamedTuple):
    """Something of another package, by its full dotted name."""

    name: str


class Package(NamedTuple):
    """A module or package of the project."""

    place: PurePosixPath


class Local(NamedTuple):
    """Something that a file of the project defines."""

    module: Module
    bindings: tuple[Binding, ...]


Target = External | Package | Local | None


@lru_cache(maxsize=4096)
def _external_member(table: Table, owner: str, name: str) -> External:
    row = table.get(owner)
    return External(f"{row.name if row and row.namespace else owner}.{name}")


def _without_replaced_imports(module: Module, bindings: list[Binding]) -> list[Binding]:
    """Of two imports of one name at the top of a file, functions see the later."""
    if len(bindings) > 1 and all(binding.origin is Origin.IMPORT for binding in bindings):
        final = module.scopes.final.get(bindings[0].name, ())
        return [binding for binding in bindings if binding in final] or bindings
    return bindings


class Names:
    """One of these serves one converted file, so `consulted` lists every file that its port depends on."""

    def __init__(self, project: Project, table: Table) -> None:
        self.project = project
        self.table = table
        self.consulted: dict[PurePosixPath, Module | None] = {}
        self.glanced_at: set[PurePosixPath] = set()  # consulted too, but their text sufficed
        self.searched: set[str] = set()  # the searches of the whole tree that its port depends on
        self._mentioned: dict[tuple[str, ...], bool] = {}
        self._long_lists: dict[int, Target] = {}
        self._stars: dict[ast.ImportFrom, Target] = {}
        self.is_library = table.is_library
        self._members: dict[tuple[Module, str], Target] = {}
        self._apis: dict[ast.AST, str | None] = {}
        self._targets: dict[ast.AST | Binding, Target] = {}

    def load(self, path: PurePosixPath | None) -> Module | None:
        if path is None:
            return None
        if path not in self.consulted:
            try:
                self.consulted[path] = self.project.module(path)
            except SourceError:  # reported when that file's own turn comes
                self.consulted[path] = None
        return self.consulted[path]

    def files_that_mention(self, *keys: str) -> tuple[PurePosixPath, ...]:
        """Those with all of the keys. A list longer than `mentions.MAX_FILES` is cut short."""
        query = " ".join(keys)
        self.searched.add(query)
        return self.project.mentions.search(query)

    def any_file_mentions(self, *keys: str) -> bool:
        if keys not in self._mentioned:
            query = " ".join(keys)
            self.searched.add(f"?{query}")
            self._mentioned[keys] = bool(self.project.mentions.search(query))
        return self._mentioned[keys]

    def api(self, module: Module, node: ast.AST) -> str | None:
        if node not in self._apis:
            target = self.target(module, node)
            self._apis[node] = target.name if isinstance(target, External) and self.is_library(target.name) else None
        return self._apis[node]

    def target(self, module: Module, node: ast.AST) -> Target:
        if node in self._targets:
            return self._targets[node]
        found: Target = None
        if type(node) is ast.Attribute:
            if self._may_have_members(module, node.value):
                self._targets[node] = None  # imports may run in a circle
                found = self.member(self.target(module, node.value), node.attr)
        elif type(node) is ast.Name:
            self._targets[node] = None
            bindings = module.scopes.reaching.get(node)
            found = self.of_bindings(module, bindings) if bindings else self.from_stars(module, node.id)
        self._targets[node] = found
        return found

    def _may_have_members(self, module: Module, owner: ast.expr) -> bool:
        """False for a variable such as `self`, which most attributes belong to."""
        if type(owner) is not ast.Name:
            return type(owner) is ast.Attribute
        bindings = module.scopes.reaching.get(owner, ())
        return len(bindings) != 1 or not bindings[0].is_plain or bool(bindings[0].earlier)

    def of_bindings(self, module: Module, bindings: tuple[Binding, ...]) -> Target:
        if len(bindings) == 1 and not bindings[0].earlier:  # nearly always
            return self.of_binding(module, bindings[0]) or Local(module, bindings)
        if len(bindings) <= MAX_BINDINGS:
            return self._common_target(module, bindings)
        if id(bindings) not in self._long_lists:  # many uses share this one tuple
            self._long_lists[id(bindings)] = self._common_target(module, bindings)
        return self._long_lists[id(bindings)]

    def _common_target(self, module: Module, bindings: tuple[Binding, ...]) -> Target:
        real = unnarrowed(bindings)
        if all(binding.is_plain for binding in real):
            return Local(module, bindings)
        live = _without_replaced_imports(module, real)
        targets = {self.of_binding(module, binding) for binding in live if not _is_fallback(binding)}
        only = targets.pop() if len(targets) == 1 else None
        return only or Local(module, bindings)

    def of_binding(self, module: Module, binding: Binding) -> Target:
        if binding.is_plain:
            return None
        if binding not in self._targets:
            self._targets[binding] = None
            if binding.origin is Origin.IMPORT:
                if not missing_import(self.project, self.table, module, binding):
                    self._targets[binding] = self.imported(module, binding.target)
            else:
                name = self.api(module, binding.node)
                row = self.table.get(name) if name else None
                self._targets[binding] = External(row.name) if row and row.namespace else None
        return self._targets[binding]

    def star_origin(self, module: Module, statement: ast.ImportFrom) -> Target:
        """The module after `from`."""
        if statement not in self._stars:
            self._stars[statement] = self.imported(module, imported_module(statement), is_module=True)
        return self._stars[statement]

    def imported(self, module: Module, dotted: str, *, is_module: bool = False) -> Target:
        rest = dotted.lstrip(".")
        parts, level = rest.split(".") if rest else [], len(dotted) - len(rest)
        found: Target
        if level:
            if (folder := self.project.above(module.path, level)) is None:
                return None
            found = Package(folder)
        else:
            first = parts.pop(0)
            place = self.project.top_level(module.path, first, library=self.is_library(first))
            found = External(first) if place is None else Package(place)
        for index, part in enumerate(parts):
            inner = self.project.child(found.place, part) if isinstance(found, Package) else None
            found = Package(inner) if inner and (is_module or index < len(parts) - 1) else self.member(found, part)
        return found

    def member(self, owner: Target, name: str) -> Target:
        if isinstance(owner, External):
            return _external_member(self.table, owner.name, name)
        if not isinstance(owner, Package):
            return None
        module = self.load(self.project.file_at(owner.place))
        found = self._top_level(module, name) if module else None
        is_self = isinstance(found, Local) and found.bindings[0].origin is Origin.IMPORT
        if (found is None or is_self) and (inner := self.project.child(owner.place, name)):
            return Package(inner)
        return found

    def _top_level(self, module: Module, name: str) -> Target:
        key = module, name
        if key not in self._members:
            self._members[key] = None  # imports may run in a circle
            bindings = module.scopes.final.get(name)
            self._members[key] = self.of_bindings(module, bindings) if bindings else self.from_stars(module, name)
        return self._members[key]

    def from_stars(self, module: Module, name: str) -> Target:
        for statement in reversed(module.star_imports):
            origin = self.star_origin(module, statement)
            if isinstance(origin, External) and self._star_offers(origin.name, name):
                return self.member(origin, name)
            if isinstance(origin, Package) and (path := self.project.file_at(origin.place)):
                files = self.project.stars.reach(path, self._star_files)
                self.glanced_at.update(files or ())
                other = self.load(path) if files is None or self.project.stars.may_offer(files, name) else None
                if other and other.exports(name) and (found := self._top_level(other, name)):
                    return found
        return None

    def _star_files(self, path: PurePosixPath) -> Iterator[PurePosixPath | None]:
        try:
            module = self.project.module(path)
        except SourceError:
            return
        for origin in (self.star_origin(module, statement) for statement in module.star_imports):
            if isinstance(origin, External) and self.is_library(origin.name):
                yield None
            elif isinstance(origin, Package) and (file := self.project.file_at(origin.place)):
                yield file

    def _star_offers(self, package: str, name: str) -> bool:
        if not self.is_library(package) or name.startswith("_"):
            return False
        if name in _BUILTINS:  # `from torch import *` brings its own max and sum, but not its int and float
            row = self.table.get(f"{package}.{name}")
            return bool(row and row.is_callable)
        return bool(self.table.get(f"{package}.{name}"))


def _is_fallback(binding: Binding) -> bool:
    """`torch = None` after a failed import."""
    return isinstance(binding.node, ast.Constant) and binding.node.value is None and binding.scope.parent is None


_BUILTINS = frozenset(dir(builtins))
