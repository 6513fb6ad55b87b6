"""Following the names that a project uses through its libraries."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from porter.libraries.library import Library, LibraryModule
from porter.libraries.outline import Import, Part


@dataclass
class Wanted:
    """What a project's own files ask of other packages."""

    modules: set[str] = field(default_factory=set)  # imported
    imported_names: set[str] = field(default_factory=set)  # dotted, after `from module import`
    used_names: set[str] = field(default_factory=set)  # dotted, in expressions
    words: set[str] = field(default_factory=set)  # every word of the project's code


class Index:
    """The libraries' modules by name, and where each of their names comes from."""

    def __init__(self, libraries: Iterable[Library]) -> None:
        self.libraries = list(libraries)
        self._by_name = {library.name: library for library in self.libraries}
        self.modules = {name: module for library in self.libraries for name, module in library.modules.items()}
        self._imports: dict[str, dict[str, list[Import]]] = {}
        self._definitions: dict[str, dict[str, list[Part]]] = {}
        self._offered: dict[str, set[str]] = {}

    def imports(self, module: LibraryModule) -> dict[str, list[Import]]:
        if module.name not in self._imports:
            found = self._imports[module.name] = defaultdict(list)
            for one in (*module.outline.imports, *module.outline.inner_imports):
                found[one.bound].append(one)
        return self._imports[module.name]

    def definitions(self, module: LibraryModule) -> dict[str, list[Part]]:
        if module.name not in self._definitions:
            found = self._definitions[module.name] = defaultdict(list)
            for part in module.outline.parts:
                for name in part.names:
                    found[name].append(part)
        return self._definitions[module.name]

    def can_do_without(self, module: LibraryModule, imported: str) -> bool:
        """A library that this file uses only where it is there, and that nothing else has brought along."""
        package = imported.partition(".")[0]
        library = self._by_name[module.name.partition(".")[0]]
        if package in self._by_name or package not in library.recipe.optional:
            return False
        return not library.has_among(module.path, library.recipe.optional[package])

    def stars(self, module: LibraryModule) -> Iterator[tuple[Import, LibraryModule]]:
        for star in self.imports(module).get("*", ()):
            if source := self.modules.get(module.absolute(star.module)):
                yield star, source

    def names(self, module: LibraryModule) -> set[str]:
        return {*self.definitions(module), *self.imports(module), *self._from_stars(module)} - {"*"}

    def _from_stars(self, module: LibraryModule) -> set[str]:
        return {name for _, source in self.stars(module) for name in self.offered(source)}

    def offered(self, module: LibraryModule) -> set[str]:
        """What a star import of the module may bring."""
        if module.name not in self._offered:
            self._offered[module.name] = set()  # star imports may run in a circle
            lists = self.definitions(module).get("__all__", [])
            listed = {word for part in lists for word in part.words}
            is_literal = len(lists) == 1 and lists[0].chains == ["__all__"] and not self._extends_all(module)
            public = {name for name in self.names(module) if not name.startswith("_")}
            self._offered[module.name] = listed if is_literal and not self._registers(module) else listed | public
        return self._offered[module.name]

    def _extends_all(self, module: LibraryModule) -> bool:
        others = (part for part in module.outline.parts if not part.names)
        return any(chain.startswith("__all__") for part in others for chain in part.chains)

    def _registers(self, module: LibraryModule) -> bool:
        """A registry's decorator may add to `__all__`."""
        packages = (package for library in self.libraries for package in library.recipe.registries.values())
        return any(module.name.startswith(f"{package}.") for package in packages)


class LibraryReach:
    """With `whole_files`, a file's every line counts, which tells what must be copied for it to import and run.

    Without, only the definitions that are named count, which tells whose findings concern the project.
    """

    def __init__(self, index: Index, wanted: Wanted, *, whole_files: bool) -> None:
        self.index = index
        self.whole_files = whole_files
        self.files: set[str] = set()
        self.kept_imports: set[tuple[str, Import]] = set()  # with the path of their file
        self.parts: set[tuple[str, int]] = set()  # by path and first line
        self.elsewhere: set[str] = set()  # dotted names that lead out of these libraries
        self._project_words = wanted.words
        self._words = set(wanted.words)
        self._registries = {name: to for one in index.libraries for name, to in one.recipe.registries.items()}
        self._unnamed_methods: dict[str, list[tuple[LibraryModule, Part]]] = defaultdict(list)
        self._looked_up: set[tuple[str, tuple[str, ...], bool]] = set()
        self._pending: deque[Callable[[], None]] = deque()  # in place of recursion, which a library would overflow
        self._start(wanted)
        while self._pending:
            self._pending.popleft()()

    def _start(self, wanted: Wanted) -> None:
        for library in self.index.libraries:
            for module in library.modules.values():
                if self.whole_files and library.is_loaded_by_name(module.path):
                    self._run(module.name)
                elif library.is_of_a_chosen_model(module.path):  # an Auto class may build any of its classes
                    self._run(module.name)
                    for part in module.outline.parts:
                        self._reach(module, part)
        for name in wanted.modules:
            self._run(name)
        for names, is_used in ((wanted.imported_names, False), (wanted.used_names, True)):
            for dotted in names:
                package, *attributes = dotted.split(".")
                self._look_up(package, attributes, is_used)

    def _run(self, name: str) -> None:
        """Import a module, after the packages around it."""
        if "." in name:
            self._run(name.rpartition(".")[0])
        module = self.index.modules.get(name)
        if module and module.path not in self.files:
            self.files.add(module.path)
            self._pending.append(partial(self._run_body, module))

    def _run_body(self, module: LibraryModule) -> None:
        for one in module.running_imports:
            self._follow(module, one, (), is_used=False)
        for part in module.outline.parts:
            if self.whole_files or not part.names:
                self._reach(module, part)

    def _follow(self, module: LibraryModule, one: Import, attributes: Sequence[str], *, is_used: bool) -> None:
        self.kept_imports.add((module.path, one))
        source = module.absolute(one.module)
        if self.index.can_do_without(module, source):
            return
        self._run(source)
        if one.member == "*":
            self._follow_star(source)
        elif one.member:
            self._look_up(source, [one.member, *attributes], is_used)
        else:
            self._look_up(source if one.aliased else one.bound, attributes, is_used)

    def _follow_star(self, source: str) -> None:
        """It fails if a name in `__all__` is missing."""
        if module := self.index.modules.get(source):
            for part in self.index.definitions(module).get("__all__", ()):
                for name in part.words:
                    self._look_up(source, [name], False)

    def _look_up(self, owner: str, attributes: Sequence[str], is_used: bool) -> None:
        """`owner.a.b`, where `owner` is a module. A name that is only imported is not used."""
        key = owner, tuple(attributes), is_used
        if key not in self._looked_up:
            self._looked_up.add(key)
            self._pending.append(partial(self._resolve, *key))

    def _resolve(self, owner: str, attributes: tuple[str, ...], is_used: bool) -> None:
        module = self.index.modules.get(owner)
        if module is None and is_used:
            self.elsewhere.add(".".join([owner, *attributes]))
        self._run(owner)
        is_module_itself = attributes[:1] in ((), ("__dict__",))
        if not is_module_itself:
            submodule = f"{owner}.{attributes[0]}"
            if submodule in self.index.modules:
                self._look_up(submodule, attributes[1:], is_used)
            if module:
                self._resolve_name(module, attributes, is_used)
        elif module and is_used:
            self._use_everything(module)

    def _resolve_name(self, module: LibraryModule, chain: Sequence[str], is_used: bool) -> None:
        name = chain[0]
        if is_used:
            if package := self._registries.pop(f"{module.name}.{name}", None):
                self._open_registry(package)
            for part in self.index.definitions(module).get(name, ()):
                self._reach(module, part)
        for one in self.index.imports(module).get(name, ()):
            self._follow(module, one, chain[1:], is_used=is_used)
        for star, source in self.index.stars(module):
            if name in self.index.offered(source):
                self._follow(module, star, (), is_used=False)
                self._look_up(source.name, chain, is_used)

    def _use_everything(self, module: LibraryModule) -> None:
        """Code that holds a module, as in `getattr(models, name)`, may take any of its names."""
        names = self.index.names(module)
        if module.is_lazy and module.is_package:  # it offers thousands, and says which option adds a missing one
            names &= self._project_words
        for name in names:
            inner = self.index.modules.get(f"{module.name}.{name}")
            if inner is None or not inner.is_package:
                self._look_up(module.name, [name, "__call__"], True)  # which opens no module that this one imports
            elif self.whole_files and name in self._project_words:  # a mere word is no reason to report a package
                self._look_up(module.name, [name], True)

    def _reach(self, module: LibraryModule, part: Part) -> None:
        key = module.path, part.first_line
        if key not in self.parts:
            self.parts.add(key)
            self._pending.append(partial(self._read, module, part))

    def _read(self, module: LibraryModule, part: Part) -> None:
        for chain in part.chains:
            names = chain.split(".")
            self._resolve_name(module, names, True)
        for word in set(part.words) - self._words:
            self._words.add(word)
            for home, method in self._unnamed_methods.pop(word, ()):
                self._reach(home, method)
        for method in part.methods:
            (name,) = method.names
            if self.whole_files or name in self._words or name == "forward" or name.startswith("__"):
                self._reach(module, method)
            else:
                self._unnamed_methods[name].append((module, method))

    def _open_registry(self, package: str) -> None:
        """A function that takes a model's name may need any model, and those that the project names concern it."""
        module = self.index.modules.get(package)
        if module is None:
            return
        if self.whole_files:
            for one in module.outline.imports:
                self._follow(module, one, (), is_used=False)
        for name in self._project_words & self.index.names(module):
            self._look_up(package, [name], True)
