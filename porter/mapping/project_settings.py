"""`[tool.porter]` in a project's pyproject.toml."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from porter.errors import PorterError
from porter.mapping.targets import Target
from porter.mapping.toml_files import read_toml

_Item = TypeVar("_Item")
_KEYS = ("mappings", "include", "exclude", "also", "libraries", "architectures", "target", "jit")


@dataclass
class ProjectSettings:
    """Paths and patterns in `values` are relative to `folder`."""

    folder: Path
    values: dict[str, list[str]] = field(default_factory=dict)
    jit: bool = False

    @property
    def mappings(self) -> list[Path]:
        return [self.folder / name for name in self.values.get("mappings", ())]

    @property
    def target(self) -> Target:
        (name,) = self.values.get("target", [Target.PORTABLE.value])
        return Target.named(name, f"{self.folder / 'pyproject.toml'}: target in [tool.porter]")


def listed(values: Iterable[_Item]) -> list[_Item]:
    """One string or path may stand for a list of one."""
    return [values] if isinstance(values, str | os.PathLike) else list(values)  # type: ignore[list-item]


def read_project_settings(place: Path) -> ProjectSettings:
    """Those of the nearest pyproject.toml that has any, up to the root of the repository."""
    for folder in (place, *place.parents):
        file = folder / "pyproject.toml"
        if os.path.isfile(file) and os.access(file, os.R_OK) and b"tool.porter" in file.read_bytes():
            return _read_section(file)
        if os.path.exists(folder / ".git"):
            break
    return ProjectSettings(place)


def _read_section(file: Path) -> ProjectSettings:
    tools = read_toml(file).get("tool", {})
    section = tools.get("porter", {}) if isinstance(tools, dict) else {}
    if not isinstance(section, dict):
        raise PorterError(f"{file}: tool.porter is not a table.", "Write it as [tool.porter].")
    jit = section.get("jit", False)
    if not isinstance(jit, bool):
        raise PorterError(f"{file}: jit in [tool.porter] is {jit!r}.", "Write jit = true, or jit = false.")
    texts = {key: value for key, value in section.items() if key != "jit"}
    for key, value in texts.items():
        if key not in _KEYS:
            raise PorterError(f"{file}: [tool.porter] has no key {key!r}.", f"Its keys are {', '.join(_KEYS)}.")
        if key == "target" and not isinstance(value, str):
            raise PorterError(f"{file}: target in [tool.porter] is {value!r}.", 'Write a name: target = "ascend".')
        if not (isinstance(value, str | list) and all(isinstance(item, str) for item in value)):
            raise PorterError(f"{file}: {key} in [tool.porter] is {value!r}.", f'Write a list: {key} = ["…"].')
    return ProjectSettings(file.parent, {key: listed(value) for key, value in texts.items()}, jit)
