"""Cells that share their names, as the text of one Python module, and the way back."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, TypeVar

from porter.findings import Finding, Loop, Use

Placed = TypeVar("Placed", Finding, Loop, Use)
_SEPARATOR = "# porter-cell-boundary\n"


class CodeCell(Protocol):
    head: str  # the lines above the Python code
    python: str

    def restored(self, port: str) -> str: ...


@dataclass
class FileCell:
    """Plain Python under a line such as `%%writefile model.py`."""

    head: str
    python: str

    def restored(self, port: str) -> str:
        return self.head + port


@dataclass
class CellModule:
    cells: dict[int, CodeCell] = field(default_factory=dict)  # by their index in the notebook
    file_name: str = ""  # where `%%writefile` puts it

    @cached_property
    def text(self) -> str:
        return "".join(f"{_SEPARATOR}{cell.python}\n" for cell in self.cells.values())

    @cached_property
    def _separator_lines(self) -> list[int]:
        return [number for number, line in enumerate(self.text.split("\n"), 1) if f"{line}\n" == _SEPARATOR]

    def located(self, item: Placed) -> Placed:
        """From a line of `text` to a cell, counted from 1, and a line in it."""
        position = max(bisect_left(self._separator_lines, item.line) - 1, 0)
        index = list(self.cells)[position]
        line = item.line - self._separator_lines[position] + self.cells[index].head.count("\n")
        return replace(item, line=line, cell=index + 1)

    def sources(self, port: str) -> dict[int, str]:
        """Each cell's source, given the port of `text`."""
        if not self.cells:
            return {}
        added_above, *bodies = port.split(_SEPARATOR)
        bodies[0] = added_above + bodies[0]
        pairs = zip(self.cells.items(), bodies, strict=True)
        return {index: cell.restored(body.removesuffix("\n")) for (index, cell), body in pairs}
