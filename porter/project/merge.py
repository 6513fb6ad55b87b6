"""Three-way merging of what porter generated last, what it generates now, and the user's edits."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from porter.analysis.source.file import SourceError
from porter.analysis.source.notebook import Notebook, cell_source, with_source

_MARKS = ("<<<<<<< your edit", "||||||| porter, last run", "=======", ">>>>>>> porter, this run")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n|\r|\n")


def first_conflict(data: bytes) -> int | None:
    """The line of the first conflict that is still open."""
    found = re.search(rb'(?:^|[\r\n"])(' + _MARKS[0].encode() + rb")(?:[\r\n]|\\n)", data)
    return len(data[: found.start(1) + 1].splitlines()) if found else None


def merge_file(path: str, base: bytes, mine: bytes, new: bytes) -> bytes | None:
    """None where the file is not text."""
    if any(b"\0" in data for data in (base, mine, new)):
        return None
    if path.endswith(".ipynb"):
        try:
            return _merge_notebooks(base, mine, new)
        except SourceError:
            return None
    texts = [data.decode("latin-1") for data in (base, mine, new)]  # byte for byte, whatever the encoding
    ends = [found[0] if (found := _LINE_END.search(text)) else "\n" for text in texts]
    newline = ends[2] if ends[1] == ends[0] else ends[1]
    if len(set(ends)) > 1:  # an editor or git changed every line end, which is no edit of the lines
        texts = [_LINE_END.sub(newline, text) for text in texts]
    old, ours, theirs = map(_LINE.findall, texts)
    return "".join(merge_lines(old, ours, theirs, newline)).encode("latin-1")


def _kept(base: Sequence[str], other: Sequence[str]) -> dict[int, int]:
    """Where each line of `base` that survives stands in `other`."""
    blocks = SequenceMatcher(None, base, other, autojunk=len(base) > 5000).get_matching_blocks()
    return {block.a + step: block.b + step for block in blocks for step in range(block.size)}


def merge_lines(base: list[str], mine: list[str], new: list[str], newline: str) -> Iterator[str]:
    in_mine, in_new = _kept(base, mine), _kept(base, new)
    anchors = [(index, in_mine[index], in_new[index]) for index in sorted(in_mine.keys() & in_new.keys())]
    start = (0, 0, 0)
    for end in [*anchors, (len(base), len(mine), len(new))]:
        old, ours, theirs = (lines[a:b] for lines, a, b in zip((base, mine, new), start, end, strict=True))
        if theirs in (old, ours):
            yield from ours
        elif ours == old:
            yield from theirs
        else:
            for mark, side in zip(_MARKS, (ours, old, theirs, []), strict=True):
                yield mark + newline
                yield from (line if line.endswith(("\r", "\n")) else line + newline for line in side)
        yield from mine[end[1] : end[1] + 1]
        start = end[0] + 1, end[1] + 1, end[2] + 1


class _CellStart(str):
    """Stands for a cell among the lines, and carries its outputs and metadata, which are not compared."""

    cell: dict[str, Any]


def _cell_lines(notebook: Notebook) -> list[str]:
    lines: list[str] = []
    for cell in notebook.cells:
        start = _CellStart(f"\0{cell.get('cell_type')}\n")
        start.cell = cell
        lines += [start, *_LINE.findall(cell_source(cell) + "\n")]
    return lines


def _merge_notebooks(base: bytes, mine: bytes, new: bytes) -> bytes:
    """The cells' sources are merged, so a conflict stands inside a cell and the notebook still opens."""
    notebooks = [Notebook(data) for data in (base, mine, new)]
    old, ours, theirs = map(_cell_lines, notebooks)
    cells: list[tuple[dict[str, Any], list[str]]] = []
    for line in merge_lines(old, ours, theirs, "\n"):
        if isinstance(line, _CellStart):
            cells.append((line.cell, []))
        elif cells:
            cells[-1][1].append(line)
        else:
            cells.append(({"cell_type": "raw", "metadata": {}}, [line]))
    return notebooks[1].with_cells([with_source(cell, "".join(lines).removesuffix("\n")) for cell, lines in cells])
