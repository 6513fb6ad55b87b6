"""Tables of figures, which `stats` and `bench` print as text and as HTML."""

from dataclasses import dataclass, field

from rich.cells import cell_len


@dataclass
class FigureTable:
    """The first `labels` columns are text and the rest are numbers. `marked` holds the rows that need attention."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    marked: set[int] = field(default_factory=set)

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = [self.title]
        for index, row in enumerate(rows, start=-1):
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = [cell + gaps[at] if at < self.labels else gaps[at] + cell for at, cell in enumerate(row)]
            lines.append(("* " if index in self.marked else "  ") + "  ".join(cells).rstrip())
        return "\n".join(lines)


def printable(text: str) -> str:
    """Names come from the user's files, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"
