"""A port keeps the options that shaped its code, so that a rerun and later commands need not be told again."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from porter.mapping.parsed_files import Document
from porter.mapping.records import read_record
from porter.mapping.targets import Target
from porter.mapping.toml_files import FORMAT_VERSION

_FILE = ".porter/choices.json"


@dataclass(frozen=True)
class Choices:
    """What was given as an argument. None leaves it to `[tool.porter]`, which then goes on deciding."""

    target: Target | None = None
    jit: bool | None = None

    @classmethod
    def given(cls, target: str | None = None, jit: bool | None = None) -> "Choices":
        return cls(None if target is None else Target.named(target), jit)

    @classmethod
    def read(cls, port: Path) -> "Choices":
        remedy = "Delete it, and convert again with the options that you want."
        return read_record(port / _FILE, cls._parse, remedy) or cls()

    @classmethod
    def _parse(cls, document: Document) -> "Choices":
        target = document.get("target")
        return cls(None if target is None else Target(target), document.get("jit"))

    def over(self, earlier: "Choices") -> "Choices":
        """These, and the earlier ones where none is given."""
        return Choices(**(earlier._made() | self._made()))

    def files(self) -> dict[str, bytes]:
        """What goes into the port, by its path there."""
        if not self._made():
            return {}
        return {_FILE: json.dumps({"version": FORMAT_VERSION} | self._made(), indent=2).encode() + b"\n"}

    def _made(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


NO_CHOICES = Choices()
