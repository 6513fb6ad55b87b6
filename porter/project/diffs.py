"""Differences between two versions of a file: unified for the terminal, side by side for the report."""

import re
from difflib import SequenceMatcher
from difflib import unified_diff as _unified_lines
from itertools import zip_longest

from porter.analysis.source.file import Source, SourceError
from porter.analysis.source.notebook import Notebook, cell_source

_CONTEXT = 3
# The line number and text on the left, the same on the right, and whether they differ. 0 is no line.
DiffRow = tuple[int, str, int, str, int]


def decoded(data: bytes) -> str:
    try:
        return Source.decode(data).text
    except SourceError:
        return data.decode(errors="replace")


def readable_lines(path: str, data: bytes) -> list[str]:
    """For a notebook, its code cells."""
    text = decoded(data)
    if path.endswith(".ipynb"):
        try:
            cells = enumerate(Notebook(data).cells, 1)
            text = "".join(f"# cell {n}\n{cell_source(cell)}\n" for n, cell in cells if cell.get("cell_type") == "code")
        except SourceError:
            text = ""
    return re.split(r"\r\n|\r|\n", text.rstrip("\r\n"))


def unified_diff(path: str, before: bytes | None, after: bytes | None) -> str:
    """None stands for no file."""
    if b"\0" in (before or b"") + (after or b""):
        return f"Binary files a/{path} and b/{path} differ\n"
    old, new = (re.findall(r".*\n|.+", decoded(data or b"")) for data in (before, after))
    names = "/dev/null" if before is None else f"a/{path}", "/dev/null" if after is None else f"b/{path}"
    lines = _unified_lines(old, new, *names)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def side_by_side(before: list[str], after: list[str]) -> list[list[DiffRow]]:
    """The hunks."""
    hunks = []
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        rows: list[DiffRow] = []
        for tag, start, end, new_start, new_end in group:
            left = list(range(start + 1, end + 1))
            right = range(new_start + 1, new_end + 1)
            for position, number in enumerate(right):  # a mark has no line opposite
                if tag != "equal" and after[number - 1].lstrip().startswith("# porter:"):
                    left.insert(position, 0)
            for old, new in zip_longest(left, right, fillvalue=0):
                if old or new:
                    text = after[new - 1] if new and tag != "equal" else ""  # an equal line is stored once
                    rows.append((old, before[old - 1] if old else "", new, text, int(tag != "equal")))
        hunks.append(rows)
    return hunks
