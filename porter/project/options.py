"""What to convert and with which rows: the caller's arguments together with `[tool.porter]`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.libraries.installed import LibraryRequest
from porter.mapping.choices import NO_CHOICES, Choices
from porter.mapping.project_settings import listed, read_project_settings
from porter.mapping.targets import Target

PathLike = str | os.PathLike[str]


class Patterns:
    """Patterns in the syntax of .gitignore, for paths that are relative to the source."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._specs: list[tuple[str, Any]] = []

    def __bool__(self) -> bool:
        return bool(self.lines)

    def add(self, lines: Iterable[str], prefix: str = "") -> None:
        """`prefix` leads from the folder that the patterns are written for to the source."""
        if lines := [line[1:] if line.startswith("./") else line for line in lines]:
            from pathspec import GitIgnoreSpec

            try:
                self._specs.append((prefix, GitIgnoreSpec.from_lines(lines)))
            except ValueError as error:
                raise PorterError(f"A path pattern is wrong: {error}.", "Write it as in .gitignore.") from error
            self.lines += lines

    def match(self, path: str) -> bool:
        return any(spec.match_file(prefix + path) for prefix, spec in self._specs)


@dataclass
class Options:
    mappings: list[Path]
    include: Patterns
    exclude: Patterns
    also: Patterns
    libraries: list[LibraryRequest] = field(default_factory=list)
    no_libraries: bool = False
    architectures: list[str] = field(default_factory=list)
    target: Target = Target.PORTABLE
    jit: bool = False


def read_options(
    folder: Path,
    mappings: Iterable[PathLike] = (),
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    also: Iterable[str] = (),
    libraries: Iterable[LibraryRequest] = (),
    no_libraries: bool = False,
    choices: Choices = NO_CHOICES,
) -> Options:
    """Arguments add to the settings, but `include` replaces them. Later mapping files override earlier ones."""
    folder = folder.resolve()
    found = read_project_settings(folder)
    options = Options([*found.mappings, *map(Path, listed(mappings))], Patterns(), Patterns(), Patterns())
    prefix = "".join(f"{part}/" for part in folder.relative_to(found.folder).parts)
    include = listed(include)
    if not include:
        options.include.add(found.values.get("include", ()), prefix)
    options.exclude.add(found.values.get("exclude", ()), prefix)
    options.also.add(found.values.get("also", ()), prefix)
    options.include.add(include)
    options.exclude.add(listed(exclude))
    options.also.add(listed(also))
    options.no_libraries = no_libraries
    options.target = choices.target or found.target
    options.jit = found.jit if choices.jit is None else choices.jit
    options.libraries = [LibraryRequest.parse(text, found.folder) for text in found.values.get("libraries", ())]
    options.libraries += libraries
    options.architectures = found.values.get("architectures", [])
    return options


def library_requests(texts: Iterable[str], no_libraries: bool) -> list[LibraryRequest]:
    requests = [LibraryRequest.parse(text) for text in listed(texts)]
    if requests and no_libraries:
        raise PorterError("--library asks for a library, and --no-libraries for none.", "Leave one of them out.")
    return requests
