"""A port keeps the options that shaped its code, so that a rerun and later commands need not be told again."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.mapping.targets import Target
from porter.mapping.toml_files import FORMAT_VERSION, check_version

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
        file = port / _FILE
        if not os.path.isfile(file):
            return cls()
        try:
            document = json.loads(file.read_bytes())
            check_version(file, document["version"])
            target = document.get("target")
            return cls(None if target is None else Target(target), document.get("jit"))
        except (OSError, ValueError, KeyError, TypeError) as error:
            remedy = "Delete it, and convert again with the options that you want."
            raise PorterError(f"{file} is damaged ({type(error).__name__}: {error}).", remedy) from error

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
