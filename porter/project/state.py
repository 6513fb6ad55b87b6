"""What porter remembers in OUT/.porter: which files are its own, how each was made, and its text as generated."""

import json
import os
import re
import zlib
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path, PurePath
from typing import Literal

from porter.errors import PorterError
from porter.findings import Finding, Loop, Use
from porter.mapping.parsed_files import Document

FOLDER = ".porter"
STATE_FILE = f"{FOLDER}/state.json"
TEXTS = f"{FOLDER}/generated"
_VERSION = 2
_READABLE_VERSIONS = (1, _VERSION)  # version 1 has no searches
_DIGEST = re.compile("[0-9a-f]+")
# The fields of `State` that are stored as they are, with their types in JSON.
_PLAIN_FIELDS = {
    "source": str,
    "code_paths": list,
    "helper_key": str,
    "helpers": list,
    "adapters": dict,
    "extras": dict,
}

Status = Literal["ported", "unchanged", "failed"]  # as `--json` prints it


class EntryKind(str, Enum):
    CODE = "code"
    COPY = "copy"
    LINK = "link"
    HELPER = "helper"  # a file of ms_compat


@dataclass
class FilePort:
    """The port of one file, but for its text."""

    status: Status
    findings: list[Finding] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    helpers: list[str] = field(default_factory=list)  # the names that it uses of ms_compat
    adapters: dict[str, str] = field(default_factory=dict)  # the generated ones among them, each with its row
    consulted: list[str] = field(default_factory=list)  # the other files that it depends on
    is_script: bool = False
    kept_libraries: list[str] = field(default_factory=list)  # torch and its like, where skipped code imports them
    loops: list[Loop] = field(default_factory=list)
    key: str = ""  # a digest of all that it was made from; empty if a rerun must redo it
    searched: list[str] = field(default_factory=list)  # what it looked for in the whole tree, such as callers
    answers: str = ""  # a digest of what those searches found


@dataclass
class Entry:
    """One file as porter generated it."""

    kind: EntryKind
    digest: str
    executable: bool = False
    port: FilePort | None = None
    stays: bool = False  # it was converted alone or has lost its source, so a folder without it does not remove it


@dataclass
class State:
    root: Path  # the output folder
    source: str = ""  # the source folder, relative to `root`
    code_paths: list[str] = field(default_factory=list)  # all the source's code, ported or not
    entries: dict[str, Entry] = field(default_factory=dict)  # by path in the output
    helper_key: str = ""  # a digest of all that ms_compat was made from
    helpers: list[str] = field(default_factory=list)
    adapters: dict[str, str] = field(default_factory=dict)
    extras: dict[str, str] = field(default_factory=dict)  # digests of what other commands wrote into the output
    stored: bytes | None = field(default=None, compare=False)  # the file that this was read from

    @cached_property
    def texts(self) -> frozenset[str]:
        """The digests whose text is kept, as the base of later merges."""
        folder = self.root / TEXTS
        return frozenset(os.listdir(folder)) if os.path.isdir(folder) else frozenset()

    def text(self, digest: str) -> bytes | None:
        """None if it is not kept, or is damaged."""
        if digest not in self.texts:
            return None
        try:
            return zlib.decompress((self.root / TEXTS / digest).read_bytes())
        except (OSError, zlib.error):
            return None

    def to_bytes(self) -> bytes:
        """One line a file, so that the state can be committed along with the port."""
        lines = ["{", _json_member("version", _VERSION) + ","]
        lines += [_json_member(name, getattr(self, name)) + "," for name in _PLAIN_FIELDS]
        files = [_json_member(path, _entry_document(self.entries[path])) for path in sorted(self.entries)]
        lines += ['"files":{', ",\n".join(files), "}}\n"]
        return "\n".join(lines).encode()


def _json_member(key: str, value: object) -> str:
    return json.dumps(key) + ":" + json.dumps(value, separators=(",", ":"))


def _entry_document(entry: Entry) -> Document:
    port = _port_document(entry.port) if entry.port else None
    return vars(entry) | {"port": port}


def _port_document(port: FilePort) -> Document:
    """Findings and uses are lists without keys, since a large tree has many thousands."""
    findings = [(one.path, one.line, one.column, one.code, one.message, one.api, one.cell) for one in port.findings]
    uses = [(use.api, use.line, use.column, use.cell) for use in port.uses]
    loops = [vars(loop) for loop in port.loops]
    return vars(port) | {"findings": findings, "uses": uses, "loops": loops}


def _parse_port(path: str, document: Document) -> FilePort:
    findings = [Finding(*values) for values in document["findings"]]
    uses = [Use(api, path, line, column, cell) for api, line, column, cell in document["uses"]]
    loops = [Loop(**loop) for loop in document.get("loops", ())]
    fields: Document = document | {"findings": findings, "uses": uses, "loops": loops}
    return FilePort(**fields)


def _parse_entry(path: str, document: Document) -> Entry:
    # Both become paths that porter writes or removes, and those must lie inside the output.
    leaves_the_output = PurePath(path).anchor or ".." in PurePath(path).parts
    if leaves_the_output or not _DIGEST.fullmatch(document["digest"]):
        raise ValueError(f"the entry of {path!r} is wrong")
    port = _parse_port(path, document["port"]) if document["port"] else None
    fields: Document = document | {"kind": EntryKind(document["kind"]), "port": port}
    return Entry(**fields)


def _parse_state(root: Path, stored: bytes) -> State:
    document = json.loads(stored)
    version = document["version"]
    if version not in _READABLE_VERSIONS:
        cause = f"{root / STATE_FILE} has format version {version!r}; this porter reads up to {_VERSION}."
        raise PorterError(cause, "Upgrade porter.")
    for name, json_type in _PLAIN_FIELDS.items():
        if not isinstance(document[name], json_type):
            raise ValueError(f"{name} has the wrong type")
    plain_fields = {name: document[name] for name in _PLAIN_FIELDS}
    entries = {path: _parse_entry(path, entry) for path, entry in document["files"].items()}
    return State(root, entries=entries, stored=stored, **plain_fields)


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
        return _parse_state(root, stored)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise PorterError(
            f"{root / STATE_FILE} is damaged ({type(error).__name__}: {error}).",
            "Restore it, or convert into a new folder. Without it porter cannot tell your edits from its own text.",
        ) from error
