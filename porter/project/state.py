"""What porter remembers in OUT/.porter: which files are its own, how each was made, and its text as generated."""

import json
import os
import re
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from porter.errors import PorterError
from porter.findings import Finding, Loop, Use

FOLDER = ".porter"
STATE_FILE = f"{FOLDER}/state.json"
TEXTS = f"{FOLDER}/generated"
_VERSION = 2
_READABLE_VERSIONS = (1, _VERSION)  # version 1 has no searches


@dataclass
class FilePort:
    """The port of one file, but for its text. `key` is a digest of all that it depends on."""

    status: str
    findings: list[Finding] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    helpers: list[str] = field(default_factory=list)
    adapters: dict[str, str] = field(default_factory=dict)
    consulted: list[str] = field(default_factory=list)
    is_script: bool = False
    kept_libraries: list[str] = field(default_factory=list)  # torch and its like, where skipped code imports them
    loops: list[Loop] = field(default_factory=list)
    key: str = ""
    searched: list[str] = field(default_factory=list)  # what it looked for in the whole tree, such as callers
    answers: str = ""  # a digest of what those searches found


@dataclass
class Entry:
    """One file as porter generated it. `kind` is "code", "copy", "link" or "helper"."""

    kind: str
    digest: str
    executable: bool = False
    port: FilePort | None = None
    stays: bool = False  # it was converted alone or has lost its source, so a folder without it does not remove it


@dataclass
class State:
    root: Path
    source: str = ""  # the source folder, relative to `root`
    code_paths: list[str] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)
    helper_key: str = ""
    helpers: list[str] = field(default_factory=list)
    adapters: dict[str, str] = field(default_factory=dict)
    extras: dict[str, str] = field(default_factory=dict)  # digests of what other commands wrote into the output
    stored: bytes | None = field(default=None, compare=False)  # the file that this was read from

    @cached_property
    def texts(self) -> frozenset[str]:
        """The digests whose text is kept, as the base of later merges."""
        return frozenset(os.listdir(self.root / TEXTS) if os.path.isdir(self.root / TEXTS) else ())

    def text(self, digest: str) -> bytes | None:
        try:
            return zlib.decompress((self.root / TEXTS / digest).read_bytes()) if digest in self.texts else None
        except (OSError, zlib.error):
            return None

    def to_bytes(self) -> bytes:
        """One line a file, so that the state can be committed along with the port."""
        head = {"version": _VERSION} | {name: getattr(self, name) for name in _PLAIN_FIELDS}
        files = (f"{_compact(path)}:{_compact(_entry_json(entry))}" for path, entry in sorted(self.entries.items()))
        lines = [f"{_compact(key)}:{_compact(value)}," for key, value in head.items()]
        return "\n".join(["{", *lines, '"files":{', ",\n".join(files), "}}\n"]).encode()


_PLAIN_FIELDS = {
    "source": str,
    "code_paths": list,
    "helper_key": str,
    "helpers": list,
    "adapters": dict,
    "extras": dict,
}


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _entry_json(entry: Entry) -> dict[str, Any]:
    if (port := entry.port) is None:
        return vars(entry)
    findings = [(f.path, f.line, f.column, f.code, f.message, f.api, f.cell) for f in port.findings]
    uses = [(use.api, use.line, use.column, use.cell) for use in port.uses]
    loops = [vars(loop) for loop in port.loops]
    return vars(entry) | {"port": vars(port) | {"findings": findings, "uses": uses, "loops": loops}}


def _entry(path: str, data: dict[str, Any]) -> Entry:
    if PurePath(path).anchor or ".." in PurePath(path).parts or not re.fullmatch("[0-9a-f]+", data["digest"]):
        raise ValueError(f"the entry of {path!r} is wrong")
    if port := data.pop("port"):
        port["findings"] = [Finding(*fields) for fields in port["findings"]]
        port["uses"] = [Use(api, path, line, column, cell) for api, line, column, cell in port["uses"]]
        port["loops"] = [Loop(**fields) for fields in port.get("loops", ())]
    return Entry(**data, port=FilePort(**port) if port else None)


def stored_state(root: Path) -> bytes | None:
    try:
        return (root / STATE_FILE).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise PorterError(f"Cannot read {root / STATE_FILE}: {error.strerror}.", "Check its permissions.") from error


def read_state(root: Path) -> State:
    stored = stored_state(root)
    if stored is None:
        return State(root)
    try:
        data = json.loads(stored)
        if data["version"] not in _READABLE_VERSIONS:
            cause = f"{root / STATE_FILE} has format version {data['version']!r}; this porter reads up to {_VERSION}."
            raise PorterError(cause, "Upgrade porter.")
        if not all(isinstance(data[name], kind) for name, kind in _PLAIN_FIELDS.items()):
            raise ValueError("a field has the wrong type")
        entries = {path: _entry(path, entry) for path, entry in data["files"].items()}
        return State(root, entries=entries, stored=stored, **{name: data[name] for name in _PLAIN_FIELDS})
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise PorterError(
            f"{root / STATE_FILE} is damaged ({type(error).__name__}: {error}).",
            "Restore it, or convert into a new folder. Without it porter cannot tell your edits from its own text.",
        ) from error
