"""The small JSON files in which a port remembers how it was made."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from porter.errors import PorterError
from porter.mapping.parsed_files import Document
from porter.mapping.toml_files import check_version

Content = TypeVar("Content")


def read_record(file: Path, parse: Callable[[Document], Content], remedy: str) -> Content | None:
    """None if there is no such file. `remedy` is what to do about one that is damaged."""
    if not os.path.isfile(file):
        return None
    try:
        document = json.loads(file.read_bytes())
        check_version(file, document["version"])
        return parse(document)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise PorterError(f"{file} is damaged ({type(error).__name__}: {error}).", remedy) from error
