"""Three-way merging of what porter generated last, the user's edits, and what porter generates now.

The merge3 package does the same, but its licence, the GPL, would bind whoever ships porter.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import count

from porter.analysis.source.file import SourceError
from porter.analysis.source.notebook import Cell, Notebook, cell_source, with_source

_MARKS = ("<<<<<<< your edit", "||||||| porter, last run", "=======", ">>>>>>> porter, this run")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n|\r|\n")
_MAX_EXACT_LINES = 5000  # above it, difflib passes over frequent lines; else it takes quadratic time


def first_conflict(data: bytes) -> int | None:
    """The line of the first conflict that is still open."""
    found = re.search(rb'(?:^|[\r\n"])(' + _MARKS[0].encode() + rb")(?:[\r\n]|\\n)", data)
    return len(data[: found.start(1) + 1].splitlines()) if found else None


def merge_file(path: str, base: bytes, edited: bytes, new: bytes) -> bytes | None:
    """None where the file is not text."""
    if any(b"\0" in data for data in (base, edited, new)):
        return None
    if not path.endswith(".ipynb"):
        texts = [data.decode("latin-1") for data in (base, edited, new)]  # byte for byte, whatever the encoding
        return _merge_texts(*texts).encode("latin-1")
    try:
        return _merge_notebooks(Notebook(base), Notebook(edited), Notebook(new))
    except SourceError:
        return None


def _merge_texts(base: str, edited: str, new: str) -> str:
    newline = _line_end(new) if _line_end(edited) == _line_end(base) else _line_end(edited)
    if len({_line_end(base), _line_end(edited), _line_end(new)}) > 1:
        # An editor or git changed every line end, which is no edit of the lines.
        base, edited, new = (_LINE_END.sub(newline, text) for text in (base, edited, new))
    return "".join(merge_lines(_LINE.findall(base), _LINE.findall(edited), _LINE.findall(new), newline))


def _line_end(text: str) -> str:
    found = _LINE_END.search(text)
    return found[0] if found else "\n"


def _surviving_lines(base: Sequence[str], other: Sequence[str]) -> dict[int, int]:
    """Where each line of `base` that survives stands in `other`."""
    blocks = SequenceMatcher(None, base, other, autojunk=len(base) > _MAX_EXACT_LINES).get_matching_blocks()
    return {block.a + step: block.b + step for block in blocks for step in range(block.size)}


def merge_lines(base: list[str], edited: list[str], new: list[str], newline: str) -> Iterator[str]:
    """Lines that all three share cut the file into stretches, and each stretch is merged by itself."""
    in_edited = _surviving_lines(base, edited)
    in_new = _surviving_lines(base, new)
    shared = [(index, in_edited[index], in_new[index]) for index in sorted(in_edited.keys() & in_new.keys())]
    base_start = edited_start = new_start = 0
    for base_end, edited_end, new_end in [*shared, (len(base), len(edited), len(new))]:
        yield from _merge_stretch(
            base[base_start:base_end], edited[edited_start:edited_end], new[new_start:new_end], newline
        )
        yield from edited[edited_end : edited_end + 1]
        base_start, edited_start, new_start = base_end + 1, edited_end + 1, new_end + 1


def _merge_stretch(base: list[str], edited: list[str], new: list[str], newline: str) -> list[str]:
    if new in (base, edited):
        return edited
    if edited == base:
        return new
    conflict = []
    for mark, side in zip(_MARKS, (edited, base, new, []), strict=True):
        conflict.append(mark + newline)
        conflict += [line if line.endswith(("\r", "\n")) else line + newline for line in side]
    return conflict


class _CellStart(str):
    """Stands for a cell among the lines, and carries its outputs and metadata, which are not compared."""

    cell: Cell


def _cell_lines(notebook: Notebook) -> list[str]:
    lines: list[str] = []
    for cell in notebook.cells:
        start = _CellStart(f"\0{cell.get('cell_type')}\n")
        start.cell = cell
        lines += [start, *_LINE.findall(cell_source(cell) + "\n")]
    return lines


def _merge_notebooks(base: Notebook, edited: Notebook, new: Notebook) -> bytes:
    """The cells' sources are merged, so a conflict stands inside a cell and the notebook still opens."""
    parts: list[tuple[Cell, list[str]]] = []
    for line in merge_lines(_cell_lines(base), _cell_lines(edited), _cell_lines(new), "\n"):
        if isinstance(line, _CellStart):
            parts.append((line.cell, []))
        elif parts:
            parts[-1][1].append(line)
        else:
            parts.append(({"cell_type": "raw", "metadata": {}}, [line]))
    cells = [with_source(cell, "".join(lines).removesuffix("\n")) for cell, lines in parts]
    if any("id" in cell for cell in edited.cells):
        return edited.with_cells(_with_unique_ids(cells))
    # Before format 4.5, an id makes the notebook invalid.
    return edited.with_cells([{key: value for key, value in cell.items() if key != "id"} for cell in cells])


def _with_unique_ids(cells: list[Cell]) -> list[Cell]:
    """A merge can take one cell from two sides, and Jupyter refuses an id that is repeated or missing."""
    taken = {str(cell.get("id")) for cell in cells}
    free_ids = (name for number in count(1) if (name := f"merged-{number}") not in taken)
    seen: set[str] = set()
    unique = []
    for cell in cells:
        if "id" not in cell or str(cell["id"]) in seen:
            cell = cell | {"id": next(free_ids)}
        seen.add(str(cell["id"]))
        unique.append(cell)
    return unique
