"""What a project's own files ask of the libraries that can be ported."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping

from porter.analysis.source.file import Source, SourceError
from porter.libraries.outline import Import, Outline, outline_of
from porter.libraries.reach import Wanted


def wanted_by(files: Mapping[str, bytes], read: Callable[[str], Source], libraries: Collection[str]) -> Wanted:
    """Only the files that name a library, or a name that was imported from one, are parsed."""
    wanted = Wanted()
    outlines = _outlines(files, read, libraries)
    meanings: dict[str, set[str]] = {}
    stars: set[str] = set()
    for one in (one for outline in outlines.values() for one in _imports(outline) if _is_of(one, libraries)):
        wanted.modules.add(one.module)
        if one.member == "*":
            stars.add(one.module)
        else:
            meanings.setdefault(one.bound, set()).add(_meaning(one))
            wanted.imported_names.add(_meaning(one))
    if not wanted.modules:
        return wanted
    others = {path: data for path, data in files.items() if path not in outlines}
    for outline in (outlines | _outlines(others, read, meanings)).values():
        wanted.used_names.update(_used_names(outline, meanings, stars, libraries))
    wanted.words = {word.decode() for data in files.values() for word in set(re.findall(rb"[A-Za-z_]\w*", data))}
    return wanted


def _outlines(files: Mapping[str, bytes], read: Callable[[str], Source], words: Collection[str]) -> dict[str, Outline]:
    outlines = {}
    encoded = [word.encode() for word in words]
    for path, data in files.items():
        if any(word in data for word in encoded):
            try:
                outlines[path] = outline_of(read(path))
            except SourceError:  # porting the file reports it
                continue
    return outlines


def _imports(outline: Outline) -> list[Import]:
    return [*outline.imports, *outline.inner_imports]


def _is_of(one: Import, libraries: Collection[str]) -> bool:
    return one.module.partition(".")[0] in libraries


def _meaning(one: Import) -> str:
    if one.member:
        return f"{one.module}.{one.member}"
    return one.module if one.aliased else one.bound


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
            known[one.bound] = known.get(one.bound, set()) | {_meaning(one)}
        elif one.member in meanings:
            known[one.bound] = known.get(one.bound, set()) | meanings[one.member]
    own_stars = stars.intersection(one.module for one in imports if one.member == "*")
    for part in outline.parts_and_methods():
        for chain in part.chains:
            first, dot, rest = chain.partition(".")
            yield from (f"{meaning}{dot}{rest}" for meaning in known.get(first, ()))
            yield from (f"{module}.{chain}" for module in own_stars)
