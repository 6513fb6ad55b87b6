"""The ms_compat of one output: what the ports need, and what hand-written code there still uses."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from porter.errors import PorterError
from porter.project.helper_layout import forwarders
from porter.project.plan import Generated, Plan
from porter.project.reuse import Engine
from porter.project.sources import Sources, digest_of
from porter.project.state import Entry, EntryKind, State
from porter.project.tree import CODE_SUFFIXES

_USE = re.compile(rb"\bms_compat_*\.(\w+)|\bms_compat import (\([^)]*|.*)")


def helper_files(
    engine: Engine, sources: Sources, plan: Plan, new: State, libraries: Sequence[str], from_packs: Iterable[str]
) -> dict[str, Generated]:
    """Also notes in `new` which helpers the files hold.

    `libraries` are the top files of those that are ported, and `from_packs` the files that packs add to them.
    """
    old = plan.state
    ports = {path: entry.port for path, entry in plan.entries.items() if entry.port}
    used = {path: set(port.helpers) for path, port in ports.items() if port.helpers}
    helpers = {name for names in used.values() for name in names}
    by_hand = {path: _mentions(data) for path, data in plan.edited.items() if path in ports}
    by_hand |= {path: _mentions(sources.data(path)) | by_hand.get(path, set()) for path in from_packs}
    if not helpers.issuperset(old.helpers):
        by_hand |= {path: _mentions(data) for path, data in _own_code(old.root, plan)}
    if wanted := {name for names in by_hand.values() for name in names} - helpers:
        helpers |= wanted & {*engine.table.helpers.homes, *old.adapters}
    used |= {path: names for path, names in by_hand.items() if names & helpers}
    if not (helpers or libraries) or _source_provides(sources, plan, helpers):
        return {}
    adapters = old.adapters | {name: subject for port in ports.values() for name, subject in port.adapters.items()}
    new.helpers = sorted(helpers)
    new.adapters = {name: adapters[name] for name in new.helpers if name in adapters}
    scripts = sorted(path for path, port in ports.items() if port.is_script)
    facts = engine.digest, sources.layout, sources.paths, new.helpers, new.adapters, sorted(used), scripts, libraries
    new.helper_key = digest_of(ascii(facts).encode())
    earlier = {path: entry for path, entry in old.entries.items() if entry.kind == EntryKind.HELPER and not entry.stays}
    if new.helper_key == old.helper_key and all(entry.digest in old.texts for entry in earlier.values()):
        return {path: Generated(entry) for path, entry in earlier.items()}
    from porter.rewrite.helper_package import helper_package

    package = helper_package(engine.table, helpers, new.adapters)
    files = {PurePosixPath("ms_compat", name): text for name, text in package.items()}
    folders = _entry_folders(sources, used, scripts, libraries)
    for file in ("ms_compat/__init__.py", *libraries):
        files |= forwarders(folders, file)
    contents = {str(path): text.encode() for path, text in files.items() if str(path) not in ports}
    return {path: Generated(Entry(EntryKind.HELPER, digest_of(data)), data) for path, data in sorted(contents.items())}


def _entry_folders(
    sources: Sources, users: Iterable[str], scripts: list[str], libraries: Sequence[str]
) -> set[PurePosixPath]:
    """With libraries, every script counts as a user: without a forwarder it would import the installed one."""
    inside_libraries = tuple(file.removesuffix("__init__.py") for file in libraries)
    paths = [path for path in (sources.paths if libraries else users) if not path.startswith(inside_libraries)]
    return sources.layout.entry_folders(sources.project(), map(PurePosixPath, paths), map(PurePosixPath, scripts))


def _mentions(data: bytes) -> set[str]:
    return {name.decode() for use in _USE.finditer(data) for name in re.findall(rb"\w+", use[1] or use[2])}


def _own_code(root: Path, plan: Plan) -> Iterator[tuple[str, bytes]]:
    """Files in the output that the user added, or kept after their source had gone."""
    for folder, subfolders, names in os.walk(root):
        is_other = "pyvenv.cfg" in names or (Path(folder) != root and ".porter" in subfolders)
        subfolders[:] = [] if is_other else [name for name in subfolders if name[0] != "." and name != "ms_compat"]
        for file in (Path(folder, name) for name in names if name.endswith(CODE_SUFFIXES) and not is_other):
            path = file.relative_to(root).as_posix()
            is_own = plan.entries[path].stays if path in plan.entries else path not in plan.state.entries
            if is_own and file.is_file() and os.access(file, os.R_OK):
                yield path, file.read_bytes()


def _source_provides(sources: Sources, plan: Plan, helpers: set[str]) -> bool:
    """A source that is partly a port has an ms_compat already."""
    own = [path for path in ("ms_compat/__init__.py", "ms_compat.py") if path in plan.entries and path in sources.paths]
    if own and (missing := {name for name in helpers if f'"{name}"'.encode() not in sources.data(own[0])}):
        raise PorterError(
            f"{sources.root / own[0]} takes the name of porter's helper package, and lacks {min(missing)}.",
            "Convert the original PyTorch tree rather than a port of it, or rename that module.",
        )
    return bool(own)
