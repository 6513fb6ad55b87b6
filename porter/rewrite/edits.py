"""Replacements by offset. An outer replacement swallows the inner ones that it was built from."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Span = tuple[int, int]


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class _Insertion(NamedTuple):
    offset: int
    text: str


def _count_before(edits: list[Edit], offset: int) -> int:
    """How many of the sorted edits start before the offset."""
    return bisect_left(edits, (offset,))


def _starting_in(edits: list[Edit], start: int, end: int) -> slice:
    return slice(_count_before(edits, start), _count_before(edits, end))


def _in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Insertions at one offset keep the order that they have."""
    return sorted(edits, key=lambda edit: (edit.start, edit.end))


class Edits:
    def __init__(self, text: str, protected: Sequence[Span] = ()) -> None:
        """Changes inside a `protected` span are ignored."""
        self._text = text
        self._protected = protected
        self._edits: list[Edit] = []  # sorted, and apart from each other
        self._swallowed: dict[Span, list[Edit]] = {}
        self._insertions: list[_Insertion] = []

    def __bool__(self) -> bool:
        return bool(self._edits or self._insertions)

    def replace(self, start: int, end: int, text: str) -> None:
        if self._protected and any(first <= start and end <= last for first, last in self._protected):
            return
        inside = _starting_in(self._edits, start, end)
        self._swallowed.setdefault((start, end), self._edits[inside])
        self._edits[inside] = [Edit(start, end, text)]

    def insert(self, offset: int, text: str, *, first: bool = False) -> None:
        """Whole lines at a line's start. No replacement swallows them, and `text` never shows them."""
        if any(start < offset < end for start, end in self._protected):
            return
        place = 0 if first else len(self._insertions)
        self._insertions.insert(place, _Insertion(offset, text))

    def text(self, start: int, end: int) -> str:
        """A part of something that has been replaced reads as it did just before."""
        if not self._touches(start, end):
            return self._text[start:end]
        edits = self._edits
        while count := _count_before(edits, start + 1):
            nearest = edits[count - 1]
            span = nearest.start, nearest.end
            if nearest.end < end or span == (start, end):
                break
            edits = self._swallowed[span]
        return self._spliced(start, end, edits[_starting_in(edits, start, end)])

    def _touches(self, start: int, end: int) -> bool:
        count = _count_before(self._edits, end)
        return count > 0 and self._edits[count - 1].end >= start

    def cut(self, start: int, end: int) -> str:
        """Whole lines, with their edits and insertions, to be placed elsewhere. The caller replaces them."""
        inserted = [self._placed(one) for one in self._insertions if start <= one.offset < end]
        self._insertions = [one for one in self._insertions if not start <= one.offset < end]
        replaced = self._edits[_starting_in(self._edits, start, end)]
        return self._spliced(start, end, _in_order([*inserted, *replaced]))

    def offsets_with(self, pattern: re.Pattern[str]) -> list[int]:
        """Where the changes start whose text has the pattern."""
        offsets = [one.offset for one in self._insertions if pattern.search(one.text)]
        return offsets + [edit.start for edit in self._edits if pattern.search(edit.text)]

    def spans(self) -> list[Span]:
        return [(edit.start, edit.end) for edit in self._edits] + [(one.offset, one.offset) for one in self._insertions]

    def result(self, others: Sequence[Edit] = ()) -> str:
        inserted = map(self._placed, self._insertions)
        return self._spliced(0, len(self._text), _in_order([*inserted, *self._edits, *others]))

    def _placed(self, insertion: _Insertion) -> Edit:
        """An insertion inside a replacement moves up to the line on which that starts."""
        offset = insertion.offset
        while (count := _count_before(self._edits, offset)) and self._edits[count - 1].end > offset:
            start = self._edits[count - 1].start
            offset = max(self._text.rfind(line_end, 0, start) for line_end in "\r\n") + 1
        return Edit(offset, offset, insertion.text)

    def _spliced(self, cursor: int, end: int, edits: list[Edit]) -> str:
        parts = []
        for edit in edits:
            parts += [self._text[cursor : edit.start], edit.text]
            cursor = edit.end
        return "".join(parts) + self._text[cursor:end]
