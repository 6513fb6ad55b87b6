"""A port keeps a copy of the user's rows that made it, so that later commands need not be told again."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from porter.mapping.packs import Pack
from porter.mapping.parsed_files import Document
from porter.mapping.records import read_record
from porter.mapping.toml_files import FORMAT_VERSION
from porter.paths import relative_path

FOLDER = PurePosixPath(".porter/mappings")
_INDEX = FOLDER / "index.json"


@dataclass(frozen=True)
class _Remembered:
    """One mapping file or pack. Both paths are relative to the port."""

    copy: str
    origin: str
    given: bool  # as an argument; otherwise `[tool.porter]` names it, and goes on deciding


def files_to_remember(port: Path, packs: Sequence[Pack], given: Sequence[Path]) -> dict[str, bytes]:
    """What goes into the port, by its path there."""
    if not packs:
        return {}
    origins_of_copies = {(port / earlier.copy).resolve(): earlier.origin for earlier in _read_index(port)}
    arguments = {path.resolve() for path in given}
    files, entries = {}, []
    for place, pack in enumerate(packs):
        folder, real_path = FOLDER / str(place), pack.path.resolve()
        for file in pack.files:
            files[str(folder / file.relative_to(pack.path.parent))] = file.read_bytes()
        origin = origins_of_copies.get(real_path) or relative_path(real_path, port)
        entries.append(_Remembered(str(folder / pack.path.name), origin, real_path in arguments))
    index = {"version": FORMAT_VERSION, "sources": [asdict(entry) for entry in entries]}
    return files | {str(_INDEX): json.dumps(index, indent=2).encode() + b"\n"}


def remembered_arguments(port: Path) -> list[Path]:
    """For a rerun: each file or pack where it was found, or its copy on a machine that lacks it."""
    found = []
    for entry in _read_index(port):
        origin = Path(os.path.normpath(port.resolve() / entry.origin))
        if entry.given:
            found.append(origin if origin.exists() else port / entry.copy)
    return found


def remembered_near(place: Path) -> list[Path]:
    """The copies in the port that holds this file or folder."""
    for folder in (place, *place.parents):
        if os.path.isdir(folder / FOLDER.parent):
            return [folder / entry.copy for entry in _read_index(folder)]
    return []


def _read_index(port: Path) -> list[_Remembered]:
    remedy = f"Delete {port / FOLDER}, and convert again with --mappings."
    return read_record(port / _INDEX, _parse_index, remedy) or []


def _parse_index(index: Document) -> list[_Remembered]:
    return [_Remembered(str(one["copy"]), str(one["origin"]), bool(one["given"])) for one in index["sources"]]
