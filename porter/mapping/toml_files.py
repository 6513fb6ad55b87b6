"""Reading TOML, with errors that name the file."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.resources import data_folder

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSION = 1


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise PorterError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise PorterError(f"{path} is not valid TOML in UTF-8: {error}.", "Correct the file.") from error


def check_version(path: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        remedy = "Upgrade porter." if isinstance(version, int) else "Write the version as a number: version = 1."
        raise PorterError(f"{path} has format version {version!r}; this porter reads version 1.", remedy)


@cache
def settings(topic: str) -> dict[str, Any]:
    """Knowledge that is no row, from `mappings/settings/`."""
    return read_toml(data_folder("mappings") / "settings" / f"{topic}.toml")
