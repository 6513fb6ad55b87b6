"""What to convert and with which rows: the caller's arguments together with `[tool.porter]`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.mapping.table import read_toml

PathLike = str | os.PathLike[str]
_KEYS = ("mappings", "include", "exclude", "also")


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


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


def _settings_file(folder: Path) -> Path | None:
    """The nearest pyproject.toml with a [tool.porter], up to the root of the repository."""
    for place in (folder, *folder.parents):
        file = place / "pyproject.toml"
        if os.path.isfile(file) and os.access(file, os.R_OK) and b"tool.porter" in file.read_bytes():
            return file
        if os.path.exists(place / ".git"):
            break
    return None


def _read_settings(file: Path) -> dict[str, list[str]]:
    tools = read_toml(file).get("tool", {})
    section = tools.get("porter", {}) if isinstance(tools, dict) else {}
    if not isinstance(section, dict):
        raise PorterError(f"{file}: tool.porter is not a table.", "Write it as [tool.porter].")
    for key, value in section.items():
        if key not in _KEYS:
            raise PorterError(f"{file}: [tool.porter] has no key {key!r}.", f"Its keys are {', '.join(_KEYS)}.")
        if not (isinstance(value, str | list) and all(isinstance(item, str) for item in value)):
            raise PorterError(f"{file}: {key} in [tool.porter] is {value!r}.", f'Write a list: {key} = ["…"].')
    return {key: _listed(value) for key, value in section.items()}


def read_options(
    folder: Path,
    mappings: Iterable[PathLike] = (),
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    also: Iterable[str] = (),
) -> Options:
    """Arguments add to the settings, but `include` replaces them. Later mapping files override earlier ones."""
    folder = folder.resolve()
    options = Options([], Patterns(), Patterns(), Patterns())
    include = _listed(include)
    if file := _settings_file(folder):
        found = _read_settings(file)
        prefix = "".join(f"{part}/" for part in folder.relative_to(file.parent).parts)
        options.mappings += [file.parent / name for name in found.get("mappings", ())]
        options.include.add(() if include else found.get("include", ()), prefix)
        options.exclude.add(found.get("exclude", ()), prefix)
        options.also.add(found.get("also", ()), prefix)
    options.mappings += map(Path, _listed(mappings))
    options.include.add(include)
    options.exclude.add(_listed(exclude))
    options.also.add(_listed(also))
    return options
