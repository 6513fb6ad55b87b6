"""Replacements by offset. An outer replacement swallows the inner ones that it was built from."""

from bisect import bisect_left
from collections.abc import Sequence

Edit = tuple[int, int, str]


def _starting_in(edits: list[Edit], start: int, end: int) -> slice:
    return slice(bisect_left(edits, (start,)), bisect_left(edits, (end,)))


class Edits:
    def __init__(self, text: str, protected: Sequence[tuple[int, int]] = ()) -> None:
        self._text = text
        self._protected = protected
        self._edits: list[Edit] = []
        self._swallowed: dict[tuple[int, int], list[Edit]] = {}
        self._insertions: list[tuple[int, str]] = []

    def __bool__(self) -> bool:
        return bool(self._edits or self._insertions)

    def replace(self, start: int, end: int, text: str) -> None:
        if not (self._protected and any(first <= start and end <= last for first, last in self._protected)):
            inside = _starting_in(self._edits, start, end)
            self._swallowed.setdefault((start, end), self._edits[inside])
            self._edits[inside] = [(start, end, text)]

    def insert(self, offset: int, text: str, *, first: bool = False) -> None:
        """Whole lines at a line's start. No replacement swallows them, and `text` never shows them."""
        if not any(start < offset < end for start, end in self._protected):
            self._insertions.insert(0 if first else len(self._insertions), (offset, text))

    def text(self, start: int, end: int) -> str:
        """A part of something that has been replaced reads as it did just before."""
        if not self._touches(start, end):
            return self._text[start:end]
        edits = self._edits
        while index := bisect_left(edits, (start + 1,)):
            outer = edits[index - 1][:2]
            if outer[1] < end or outer == (start, end):
                break
            edits = self._swallowed[outer]
        return self._spliced(start, end, edits[_starting_in(edits, start, end)])

    def _touches(self, start: int, end: int) -> bool:
        """Does a replacement reach this part?"""
        index = bisect_left(self._edits, (end,))
        return index > 0 and self._edits[index - 1][1] >= start

    def cut(self, start: int, end: int) -> str:
        """Whole lines, with their edits and insertions, to be placed elsewhere. The caller replaces them."""
        inside = [(self._outside_edits(offset), text) for offset, text in self._insertions if start <= offset < end]
        self._insertions = [(offset, text) for offset, text in self._insertions if not start <= offset < end]
        edits = [(offset, offset, text) for offset, text in inside] + self._edits[_starting_in(self._edits, start, end)]
        return self._spliced(start, end, sorted(edits, key=lambda edit: edit[:2]))

    def first_with(self, needle: str) -> int | None:
        offsets = [start for start, _, text in self._edits if needle in text][:1]
        return min(offsets + [offset for offset, text in self._insertions if needle in text], default=None)

    def written(self) -> str:
        """All the new text, in no order."""
        return "\n".join([text for _, _, text in self._edits] + [text for _, text in self._insertions])

    def spans(self) -> list[tuple[int, int]]:
        return [edit[:2] for edit in self._edits] + [(offset, offset) for offset, _ in self._insertions]

    def result(self, others: Sequence[Edit] = ()) -> str:
        placed = [(start, start, text) for offset, text in self._insertions for start in [self._outside_edits(offset)]]
        return self._spliced(0, len(self._text), sorted([*placed, *self._edits, *others], key=lambda edit: edit[:2]))

    def _outside_edits(self, offset: int) -> int:
        index = bisect_left(self._edits, (offset,)) - 1
        if index < 0 or self._edits[index][1] <= offset:
            return offset
        start = self._edits[index][0]
        return self._outside_edits(max(self._text.rfind(end, 0, start) for end in "\r\n") + 1)

    def _spliced(self, cursor: int, end: int, edits: list[Edit]) -> str:
        parts = []
        for start, stop, text in edits:
            parts += [self._text[cursor:start], text]
            cursor = stop
        return "".join(parts) + self._text[cursor:end]
