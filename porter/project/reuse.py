"""Porting only the files whose earlier port no longer holds."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath

import porter
from porter.errors import PorterError
from porter.findings import Reason
from porter.mapping import Table, load_table
from porter.mapping.packs import built_in_packs, read_packs
from porter.project.sources import EVERY_FILE, Sources, digest_of
from porter.project.state import FilePort
from porter.resources import data_folder

Progress = Callable[[str, int, int], None]
_ENGINE = ("analysis", "compat", "mapping", "project", "rewrite")


class Engine:
    """The rewriter and its table. A rerun with nothing to do needs only their digest, so the rest loads on demand."""

    def __init__(self, mappings: list[Path]) -> None:
        self.packs = read_packs(mappings)
        package = Path(porter.__file__).parent
        files = [file for name in _ENGINE for file in sorted((package / name).rglob("*.py"))]
        files += sorted(data_folder("mappings").rglob("*.toml"))
        files += [file for pack in built_in_packs() for file in pack.helper_files]
        files += [file for pack in self.packs for file in pack.files]
        try:
            contents = [file.read_bytes() for file in files]
        except OSError as error:
            raise PorterError(f"Cannot read {error.filename}: {error.strerror}.", "Check the path.") from error
        names = porter.__version__, sys.version_info[:2], [file.name for file in files], [p.name for p in self.packs]
        self.digest = digest_of(b"\0".join([ascii(names).encode(), *contents]))

    @cached_property
    def table(self) -> Table:
        return load_table(pack.path for pack in self.packs)

    def _key(self, sources: Sources, path: str, port: FilePort) -> str:
        digests = [(name, sources.digest(name)) for name in (path, *port.consulted)]
        return digest_of(ascii((self.digest, sources.name, sources.layout, digests)).encode())

    def still_valid(
        self, sources: Sources, earlier: Mapping[str, FilePort], earlier_paths: Iterable[str]
    ) -> dict[str, FilePort]:
        moved = _moved_names(set(earlier_paths), set(sources.paths))
        mentions = {path: bool(moved and moved.search(sources.data(path))) for path in sources.paths if moved}
        known = {*sources.paths, EVERY_FILE}
        return {
            path: port
            for path, port in earlier.items()
            if known.issuperset(port.consulted)
            and port.key == self._key(sources, path, port)
            and not any(mentions.get(name) for name in (path, *port.consulted))
        }

    def port(
        self, sources: Sources, paths: list[str], jobs: int | None, progress: Progress | None
    ) -> dict[str, tuple[FilePort, bytes | None]]:
        if jobs is not None and jobs < 1:
            raise PorterError(f"--jobs is {jobs}.", "Give 1 or more, or leave it out to use every core.")
        if not paths:
            return {}
        from porter.project.workers import port_files

        outcomes = {}
        for path, (port, data) in port_files(sources, self.table, paths, jobs):
            if not any(finding.code == Reason.INTERNAL_ERROR.value for finding in port.findings):
                port.key = self._key(sources, path, port)
            outcomes[path] = port, data
            if progress:
                progress("Porting", len(outcomes), len(paths))
        return outcomes


def _moved_names(before: set[str], after: set[str]) -> re.Pattern[bytes] | None:
    """A file that comes or goes changes what an import means only where its name, or its new folder's, is written."""
    if not before or before == after:
        return None

    def places(paths: set[str]) -> set[PurePosixPath]:
        return {place for path in map(PurePosixPath, paths) for place in (path, *path.parents)}

    names = {place.name.removesuffix(".py") for place in places(before) ^ places(after)}
    if "__init__" in names or not all(name.isascii() for name in names if name.isidentifier()):
        return re.compile(b"")
    words = [name.encode() for name in sorted(names) if name.isidentifier()]
    return re.compile(rb"\b(?:" + b"|".join(words) + rb")\b") if words else None
