"""What a name or a dotted chain stands for, through aliases, star imports and the project's own modules."""

import ast
import builtins
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from porter.analysis.names.bindings import Binding, Origin, unnarrowed
from porter.analysis.names.modules import Module, Project
from porter.analysis.names.optional_imports import missing_import
from porter.analysis.names.reach import MAX_BINDINGS, Bindings
from porter.analysis.source.file import SourceError
from porter.mapping import Table, settings
from porter.mapping.import_statements import imported_module


class External(NamedTuple):
    """Something of another package, by its full dotted name."""

    name: str


class Package(NamedTuple):
    """A module or package of the project."""

    place: PurePosixPath


class Local(NamedTuple):
    """Something that a file of the project defines."""

    module: Module
    bindings: Bindings


Target = External | Package | Local | None
_BUILTINS = frozenset(dir(builtins))


class Names:
    """One of these serves one converted file, and records all that its port depends on.

    Imports may run in a circle. So each answer is set to None while it is being worked out.
    """

    def __init__(self, project: Project, table: Table) -> None:
        self.project = project
        self.table = table
        self.is_library = table.is_library

        # What the port depends on.
        self.consulted: dict[PurePosixPath, Module | None] = {}  # its own file first; None for one that does not parse
        self.glanced_at: set[PurePosixPath] = set()  # consulted too, but their text sufficed
        self.searched: set[str] = set()  # searches of the whole tree

        # Answers so far.
        self._targets: dict[ast.AST | Binding, Target] = {}
        self._apis: dict[ast.AST, str | None] = {}
        self._globals: dict[tuple[Module, str], Target] = {}
        self._star_origins: dict[ast.ImportFrom, Target] = {}
        self._of_long_lists: dict[int, Target] = {}  # by the id of a tuple of bindings that many uses share
        self._mentioned: dict[tuple[str, ...], bool] = {}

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
        """The full dotted name, if the expression names something of torch or of a library that needs it."""
        if node not in self._apis:
            target = self.target(module, node)
            self._apis[node] = target.name if type(target) is External and self.is_library(target.name) else None
        return self._apis[node]

    def target(self, module: Module, node: ast.AST) -> Target:
        """None for a builtin, and for any expression but a name or a member of a module."""
        if node in self._targets:
            return self._targets[node]
        self._targets[node] = None
        if type(node) is ast.Name:
            self._targets[node] = self._of_name(module, node.id, module.scopes.reaching.get(node))
        elif type(node) is ast.Attribute and _may_be_module(module, node.value):
            self._targets[node] = self.member(self.target(module, node.value), node.attr)
        return self._targets[node]

    def _of_name(self, module: Module, name: str, bindings: Bindings | None) -> Target:
        return self.of_bindings(module, bindings) if bindings else self.from_stars(module, name)

    def of_bindings(self, module: Module, bindings: Bindings) -> Target:
        if len(bindings) == 1 and not bindings[0].earlier:  # nearly always
            return self.of_binding(module, bindings[0]) or Local(module, bindings)
        if len(bindings) <= MAX_BINDINGS:
            return self._common_target(module, bindings)
        if id(bindings) not in self._of_long_lists:
            self._of_long_lists[id(bindings)] = self._common_target(module, bindings)
        return self._of_long_lists[id(bindings)]

    def _common_target(self, module: Module, bindings: Bindings) -> Target:
        """What they all lead to, as in `try: from a import f` with `except: from b import f`. Else the variable."""
        real = unnarrowed(bindings)
        if all(binding.is_plain for binding in real):
            return Local(module, bindings)
        live = _without_replaced_imports(module, real)
        targets = {self.of_binding(module, binding) for binding in live if not _is_fallback(binding)}
        common = targets.pop() if len(targets) == 1 else self._first_choice(module, live)
        return common or Local(module, bindings)

    def _first_choice(self, module: Module, bindings: list[Binding]) -> Target:
        """`try` imports a ported package and `except` another that needs torch, so the port has the first."""
        if not bindings or not all(binding.origin is Origin.IMPORT for binding in bindings):
            return None
        in_order = sorted(bindings, key=lambda binding: getattr(binding.node, "lineno", 0))
        targets = [self.of_binding(module, binding) for binding in in_order]
        names = [target.name for target in targets if isinstance(target, External) and self.is_library(target.name)]
        row = self.table.get(names[0]) if len(names) == len(targets) else None
        are_fallbacks = all(module.enclosing(binding.node, (ast.ExceptHandler,)) for binding in in_order[1:])
        return targets[0] if row and row.namespace and are_fallbacks else None

    def of_binding(self, module: Module, binding: Binding) -> Target:
        """Where an import or a second name leads. None for any other binding."""
        if binding.is_plain:
            return None
        if binding not in self._targets:
            self._targets[binding] = None
            resolve = self._of_import if binding.origin is Origin.IMPORT else self._of_second_name
            self._targets[binding] = resolve(module, binding)
        return self._targets[binding]

    def _of_import(self, module: Module, binding: Binding) -> Target:
        if missing_import(self.project, self.table, module, binding):
            return None
        return self.imported(module, binding.target)

    def _of_second_name(self, module: Module, binding: Binding) -> Target:
        """Only that of a namespace counts, as in `F = torch.nn.functional`. A class or a function is a value."""
        name = self.api(module, binding.node)
        row = self.table.get(name) if name else None
        return External(row.name) if row and row.namespace else None

    def star_origin(self, module: Module, statement: ast.ImportFrom) -> Target:
        """The module after `from`."""
        if statement not in self._star_origins:
            self._star_origins[statement] = self.imported(module, imported_module(statement), is_module=True)
        return self._star_origins[statement]

    def imported(self, module: Module, dotted: str, *, is_module: bool = False) -> Target:
        """What importing a dotted name gives. Its last part may be any member, unless it `is_module`."""
        found, parts = self._start_of_import(module, dotted)
        if not parts:
            return found
        *packages, last = parts
        for package in packages:
            found = self._submodule(found, package) or self.member(found, package)
        if is_module and (submodule := self._submodule(found, last)):
            return submodule
        return self.member(found, last)

    def _start_of_import(self, module: Module, dotted: str) -> tuple[Target, list[str]]:
        """Where its dots or its first name lead, and the names that are left."""
        absolute = dotted.lstrip(".")
        parts = absolute.split(".") if absolute else []
        if level := len(dotted) - len(absolute):
            folder = self.project.above(module.path, level)
            return None if folder is None else Package(folder), parts
        first, *rest = parts
        place = self.project.top_level(module.path, first, library=self.is_library(first))
        return External(first) if place is None else Package(place), rest

    def _submodule(self, owner: Target, name: str) -> Package | None:
        place = self.project.child(owner.place, name) if type(owner) is Package else None
        return Package(place) if place else None

    def member(self, owner: Target, name: str) -> Target:
        if type(owner) is External:
            return _external_member(self.table, owner.name, name)
        if type(owner) is not Package:
            return None
        module = self.load(self.project.file_at(owner.place))
        found = self._global(module, name) if module else None
        # `from . import name` in a package's own `__init__` leads round in a circle.
        is_unresolved = type(found) is Local and found.bindings[0].origin is Origin.IMPORT
        if found is None or is_unresolved:
            return self._submodule(owner, name) or found or _dropped_name(owner, name)
        return found

    def _global(self, module: Module, name: str) -> Target:
        """What the name is once the file has run."""
        key = module, name
        if key not in self._globals:
            self._globals[key] = None
            self._globals[key] = self._of_name(module, name, module.scopes.final.get(name))
        return self._globals[key]

    def from_stars(self, module: Module, name: str) -> Target:
        """For a name that the file does not bind. Of several star imports that have it, the last one counts."""
        for statement in reversed(module.star_imports):
            origin = self.star_origin(module, statement)
            if isinstance(origin, External) and self._library_exports(origin.name, name):
                return self.member(origin, name)
            if isinstance(origin, Package) and (found := self._exported_by(origin, name)):
                return found
        return None

    def _exported_by(self, package: Package, name: str) -> Target:
        path = self.project.file_at(package.place)
        if path is None:
            return None
        files = self.project.stars.reach(path, self._star_files)
        if files is not None:
            self.glanced_at.update(files)
            if not self.project.stars.may_offer(files, name):
                return None
        module = self.load(path)
        return self._global(module, name) if module and module.exports(name) else None

    def _star_files(self, path: PurePosixPath) -> Iterator[PurePosixPath | None]:
        """The files that a file star-imports; None stands for a library."""
        try:
            module = self.project.module(path)
        except SourceError:
            return
        for statement in module.star_imports:
            origin = self.star_origin(module, statement)
            if isinstance(origin, External) and self.is_library(origin.name):
                yield None
            elif isinstance(origin, Package) and (file := self.project.file_at(origin.place)):
                yield file

    def _library_exports(self, package: str, name: str) -> bool:
        if not self.is_library(package) or name.startswith("_"):
            return False
        row = self.table.get(f"{package}.{name}")
        if row is None:
            return False
        # `from torch import *` brings its own max and sum, but not its int and float.
        return row.is_callable or name not in _BUILTINS


@lru_cache(maxsize=4096)
def _external_member(table: Table, owner: str, name: str) -> External:
    """A namespace that has several names goes by that of its row."""
    row = table.get(owner)
    namespace = row.name if row and row.namespace else owner
    return External(f"{namespace}.{name}")


def _dropped_name(owner: Package, name: str) -> External | None:
    """The ported release of a library lacks it, so its row applies."""
    dotted = ".".join([*owner.place.parts, name])
    return External(dotted) if dotted in settings("libraries")["dropped"] else None


def _may_be_module(module: Module, owner: ast.expr) -> bool:
    """False for a variable such as `self`, which most attributes belong to."""
    if type(owner) is not ast.Name:
        return type(owner) is ast.Attribute
    bindings = module.scopes.reaching.get(owner, ())
    return len(bindings) != 1 or not bindings[0].is_plain or bool(bindings[0].earlier)


def _without_replaced_imports(module: Module, bindings: list[Binding]) -> list[Binding]:
    """Of two imports of one name at the top of a file, functions see the later."""
    if len(bindings) == 1 or any(binding.origin is not Origin.IMPORT for binding in bindings):
        return bindings
    final = module.scopes.final.get(bindings[0].name, ())
    return [binding for binding in bindings if binding in final] or bindings


def _is_fallback(binding: Binding) -> bool:
    """`torch = None` after a failed import."""
    is_none = isinstance(binding.node, ast.Constant) and binding.node.value is None
    return is_none and binding.scope.parent is None
