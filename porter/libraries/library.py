"""One library's source, after its pack's changes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from porter.errors import PorterError
from porter.findings import Finding, Reason
from porter.libraries.architectures import ArchitectureChoice, Catalogue, ModelMentions
from porter.libraries.installed import Installed
from porter.libraries.outline import Import, Outline, from_document, outline_document
from porter.libraries.recipes import Recipe
from porter.mapping.parsed_files import parsed_contents


@dataclass
class LibraryModule:
    name: str
    path: str  # in the port
    outline: Outline
    is_thin: bool  # an __init__.py that keeps only the imports in use
    is_lazy: bool  # it imports for type checkers what it gives only on demand

    @property
    def running_imports(self) -> list[Import]:
        """Those that may run once the file is imported, whichever of its names are used."""
        never = Counter(self.outline.typing_imports if self.is_lazy else ())
        inner = Counter(self.outline.inner_imports) - never
        return list(inner) if self.is_thin else [*self.outline.imports, *inner]

    @property
    def is_package(self) -> bool:
        return self.path.endswith("/__init__.py")

    def absolute(self, module: str) -> str:
        """The full name of a module that this one imports."""
        rest = module.lstrip(".")
        levels = len(module) - len(rest)
        if not levels:
            return module
        package = self.name.split(".") if self.is_package else self.name.split(".")[:-1]
        base = package[: len(package) - levels + 1]
        return ".".join([*base, rest] if rest else base)


@dataclass
class Library:
    """`whole` keeps every file, and not only those that the project needs."""

    installed: Installed
    recipe: Recipe
    whole: bool
    mentions: ModelMentions = field(default_factory=ModelMentions)
    misfits: list[Finding] = field(default_factory=list)  # the pack's changes that this version has no place for

    @property
    def name(self) -> str:
        return self.installed.name

    def has_among(self, path: str, patterns: Iterable[str]) -> bool:
        return any(fnmatch(path, f"{self.name}/{pattern}") for pattern in patterns)

    @cached_property
    def _offered_files(self) -> dict[str, Path]:
        files = self.installed.files
        kept = {path: file for path, file in files.items() if not self.has_among(path, self.recipe.leave_out)}
        return kept | {f"{self.name}/{path}": file for path, file in self.recipe.added.items()}

    @cached_property
    def catalogue(self) -> Catalogue | None:
        rules = self.recipe.architectures
        return Catalogue(self.name, self._offered_files, rules) if rules else None

    @cached_property
    def choice(self) -> ArchitectureChoice:
        return self.catalogue.choose(self.mentions) if self.catalogue else ArchitectureChoice()

    @cached_property
    def files(self) -> dict[str, Path]:
        """Those that may come along."""
        if self.catalogue is None:
            return self._offered_files
        folders = {None, *self.catalogue.importable(self.choice)}
        return {path: file for path, file in self._offered_files.items() if self.catalogue.folder_of(path) in folders}

    def is_of_a_chosen_model(self, path: str) -> bool:
        return self.catalogue is not None and self.catalogue.folder_of(path) in self.choice.folders

    def is_loaded_by_name(self, path: str) -> bool:
        """Such a file comes along although no import leads to it."""
        if path in self.choice.files:
            return True
        if self.catalogue and self.catalogue.folder_of(path):
            return self.is_of_a_chosen_model(path)
        rules = self.recipe.architectures
        shared = [f"{rules.folder}/{name}/*" for name in rules.shared] if rules else []
        return self.whole or self.has_among(path, shared)

    @cached_property
    def code(self) -> dict[str, bytes]:
        try:
            code = {path: file.read_bytes() for path, file in self.files.items() if path.endswith(".py")}
        except OSError as error:
            raise PorterError(f"Cannot read {error.filename}: {error.strerror}.", "Check its permissions.") from error
        for file, text in self.recipe.replace.items():
            if f"{self.name}/{file}" in code:
                code[f"{self.name}/{file}"] = text.encode()
        self._apply_changes(code)
        return code

    def _apply_changes(self, code: dict[str, bytes]) -> None:
        for change in self.recipe.changes:
            path = f"{self.name}/{change.file}"
            if path not in code or not change.is_for(self.installed.version):
                continue
            text = code[path].replace(b"\r\n", b"\n")
            if change.old.encode() in text:
                code[path] = text.replace(change.old.encode(), change.new.encode())
                continue
            message = (
                f"porter's change to this file ({change.why}) does not fit {self.name} {self.installed.version}; "
                f"it was tested with {self.recipe.tested}. Install that version, or make the change in the port"
            )
            self.misfits.append(Finding(path, 1, 1, Reason.MAY_DIFFER.value, message, self.name))

    @cached_property
    def modules(self) -> dict[str, LibraryModule]:
        documents = parsed_contents(self.code, outline_document, f"outlines-{self.name}-{self.installed.version}")
        modules = {}
        for path, document in zip(self.code, documents, strict=True):
            name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            outline = from_document(document)
            modules[name] = LibraryModule(name, path, outline, self._is_thin(path, outline), self.recipe.lazy)
        return modules

    def _is_thin(self, path: str, outline: Outline) -> bool:
        if not self.recipe.thin or self.whole or not path.endswith("/__init__.py"):
            return False
        return not any("__getattr__" in part.names for part in outline.parts)  # a thin file gets one of ours
