"""What a project's own files ask of the libraries that can be ported."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from porter.analysis.source.file import Source, SourceError
from porter.libraries.outline import Import, Outline, outline_of
from porter.libraries.reach import Wanted


def wanted_by(files: Mapping[str, bytes], read: Callable[[str], Source], libraries: Collection[str]) -> Wanted:
    """Only the files that may import from a library, directly or through another file, are parsed."""
    wanted = Wanted()
    outlines = _outlines(_importing(files, libraries), read)
    meanings: dict[str, set[str]] = {}
    stars: set[str] = set()
    for one in (one for outline in outlines.values() for one in _imports(outline) if _is_of(one, libraries)):
        wanted.modules.add(one.module)
        if one.member == "*":
            stars.add(one.module)
        else:
            meanings.setdefault(one.bound, set()).add(one.target)
            wanted.imported_names.add(one.target)
    if not wanted.modules:
        return wanted
    passing_on = {PurePosixPath(path.removesuffix("/__init__.py")).stem for path in outlines}
    others = {path: data for path, data in files.items() if path not in outlines and _may_take(data, meanings)}
    for outline in (outlines | _outlines(_importing(others, passing_on), read)).values():
        wanted.used_names.update(_used_names(outline, meanings, stars, libraries))
    wanted.words = {word.decode() for data in files.values() for word in set(re.findall(rb"[A-Za-z_]\w*", data))}
    return wanted


def _importing(files: Mapping[str, bytes], modules: Collection[str]) -> list[str]:
    """At a glance: a line has `import` and one of the names."""
    names = b"|".join(re.escape(name.encode()) for name in modules)
    pattern = re.compile(rb"\bimport\b.*\b(?:%s)\b|\bfrom\b.*\b(?:%s)\b.*\bimport\b" % (names, names))
    likely = (path for path, data in files.items() if any(name.encode() in data for name in modules))
    return [path for path in likely if pattern.search(files[path])]


def _may_take(data: bytes, names: Collection[str]) -> bool:
    return any(name.encode() in data for name in names)


def _outlines(paths: Iterable[str], read: Callable[[str], Source]) -> dict[str, Outline]:
    outlines = {}
    for path in paths:
        with suppress(SourceError):  # porting the file reports it
            outlines[path] = outline_of(read(path))
    return outlines


def _imports(outline: Outline) -> list[Import]:
    return [*outline.imports, *outline.inner_imports]


def _is_of(one: Import, libraries: Collection[str]) -> bool:
    return one.module.partition(".")[0] in libraries


def _used_names(
    outline: Outline, meanings: Mapping[str, set[str]], stars: set[str], libraries: Collection[str]
) -> Iterator[str]:
    """A file may also get a library's name from another file of the project, by name or through a star."""
    imports = _imports(outline)
    defined = {name for part in outline.parts for name in part.names}
    known: dict[str, set[str]] = {}
    if any(one.member == "*" for one in imports):
        known = {name: found for name, found in meanings.items() if name not in defined}
    for one in imports:
        if _is_of(one, libraries):
            known[one.bound] = known.get(one.bound, set()) | {one.target}
        elif one.member in meanings:
            known[one.bound] = known.get(one.bound, set()) | meanings[one.member]
    own_stars = stars.intersection(one.module for one in imports if one.member == "*")
    for part in outline.parts_and_methods():
        for chain in part.chains:
            first, dot, rest = chain.partition(".")
            yield from (f"{meaning}{dot}{rest}" for meaning in known.get(first, ()))
            yield from (f"{module}.{chain}" for module in own_stars)
