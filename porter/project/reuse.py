"""Porting only the files whose earlier port no longer holds."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath

from porter.analysis.names.modules import LARGE_TREE
from porter.errors import PorterError
from porter.findings import Reason
from porter.mapping import Table, load_table
from porter.mapping.packs import built_in_packs, read_packs
from porter.project.options import Options
from porter.project.sources import EVERY_FILE, Sources, answers_digest, digest_of
from porter.project.state import FilePort
from porter.resources import data_folder
from porter.version import VERSION

Progress = Callable[[str, int, int], None]
_ENGINE = ("analysis", "compat", "mapping", "project", "rewrite")


class Engine:
    """The rewriter and its table. A rerun with nothing to do needs only their digest, so the rest loads on demand."""

    def __init__(self, options: Options) -> None:
        self.packs = read_packs(options.mappings)
        self.target = options.target
        package = Path(__file__).parents[1]
        files = [file for name in _ENGINE for file in sorted((package / name).rglob("*.py"))]
        files += sorted(data_folder("mappings").rglob("*.toml"))
        files += [file for pack in built_in_packs() for file in pack.helper_files]
        files += [file for pack in self.packs for file in pack.files]
        try:
            contents = [file.read_bytes() for file in files]
        except OSError as error:
            raise PorterError(f"Cannot read {error.filename}: {error.strerror}.", "Check the path.") from error
        names = VERSION, sys.version_info[:2], [file.name for file in files], [p.name for p in self.packs]
        self.digest = digest_of(b"\0".join([ascii((names, self.target.value)).encode(), *contents]))

    @cached_property
    def table(self) -> Table:
        return load_table([pack.path for pack in self.packs], self.target)

    def _key(self, sources: Sources, path: str, port: FilePort) -> str:
        digests = [(name, sources.digest(name)) for name in (path, *port.consulted)]
        digests.append(("facts", sources.facts_digest))
        digests.append(("large", str(len(sources.paths) >= LARGE_TREE)))
        digests.append(("jit", str(sources.jit)))
        return digest_of(ascii((self.digest, sources.name, sources.is_one_file, sources.layout, digests)).encode())

    def still_valid(
        self, sources: Sources, earlier: Mapping[str, FilePort], earlier_paths: Iterable[str]
    ) -> dict[str, FilePort]:
        """A port holds while the files that it read are the same, and its searches find the same files."""
        before, now = set(earlier_paths), set(sources.paths)
        doubtful = _files_whose_imports_may_differ(sources, before, now)
        readable = now | {EVERY_FILE}
        valid = {
            path: port
            for path, port in earlier.items()
            if readable.issuperset(port.consulted)
            and doubtful.isdisjoint([path, *port.consulted])
            and port.key == self._key(sources, path, port)
        }
        if before == now == valid.keys():  # nothing has changed, so no search needs repeating
            return valid
        mentions = sources.project().mentions
        return {path: port for path, port in valid.items() if port.answers == answers_digest(mentions, port.searched)}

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


def _files_whose_imports_may_differ(sources: Sources, before: set[str], now: set[str]) -> set[str]:
    """A file that comes or goes changes what an import means only where its name, or its new folder's, is written."""
    if not before or before == now:
        return set()
    moved = {place.name.removesuffix(".py") for place in _with_folders(before) ^ _with_folders(now)}
    names = sorted(name for name in moved if name.isidentifier())
    if not names:
        return set()
    if "__init__" in names or not all(name.isascii() for name in names):  # the latter's bytes depend on the encoding
        return now
    any_name = re.compile(rf"\b(?:{'|'.join(names)})\b".encode())
    return {path for path in now if any_name.search(sources.data(path))}


def _with_folders(paths: set[str]) -> set[PurePosixPath]:
    return {place for path in map(PurePosixPath, paths) for place in (path, *path.parents)}
