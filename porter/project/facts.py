"""The facts from runs of the original, kept with the port so that every later conversion gives the same code."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from porter.analysis.source.seen import FileFacts
from porter.files import write_whole
from porter.mapping.parsed_files import Document
from porter.mapping.records import read_record
from porter.mapping.toml_files import FORMAT_VERSION
from porter.project.state import FOLDER

FACTS_FILE = f"{FOLDER}/facts.json"

Facts = Mapping[str, FileFacts]  # by the file's path in the source


class Fact(NamedTuple):
    path: str
    line: str  # its text
    subject: str
    word: str


def read_facts(port: Path) -> Facts:
    return _nested(_stored_facts(port))


def _stored_facts(port: Path) -> list[Fact]:
    remedy = "Delete it; `porter migrate --run` makes it again."
    return read_record(port / FACTS_FILE, _parse_facts, remedy) or []


def _parse_facts(document: Document) -> list[Fact]:
    return [Fact(*map(str, fields)) for fields in document["facts"]]


def _nested(facts: Iterable[Fact]) -> Facts:
    nested: dict[str, dict[str, dict[str, frozenset[str]]]] = {}
    for fact in facts:
        subjects = nested.setdefault(fact.path, {}).setdefault(fact.line, {})
        subjects[fact.subject] = subjects.get(fact.subject, frozenset()) | {fact.word}
    return nested


@contextmanager
def adding_facts(port: Path, facts: Iterable[Fact]) -> Iterator[None]:
    """They join those of earlier runs, and are taken back if the conversion in this block fails."""
    file = port / FACTS_FILE
    before = file.read_bytes() if os.path.isfile(file) else None
    new_folders = [folder for folder in file.parents if not folder.exists()]
    rows = ",\n".join(json.dumps(fact) for fact in sorted({*_stored_facts(port), *facts}))
    write_whole(file, f'{{"version": {FORMAT_VERSION}, "facts": [\n{rows}\n]}}\n')  # a line each, for version control
    try:
        yield
    except BaseException:
        if before is not None:
            write_whole(file, before)
        else:
            file.unlink()
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()
        raise
