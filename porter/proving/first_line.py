"""Finding the first statement that leaves another value in the port than in the original."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from porter.proving.statements import Statement, read_statements
from porter.proving.tracing import LineTrace, SeenValue, ValueFigures
from porter.replay.compare import NOISE_FACTOR
from porter.runtime.differences import norm, relative_distance

_LEAST_LIKENESS = 0.3  # of the texts of two statements that may be one and the same
_ONLY_ROUNDING = 1e-6  # values this small on both sides are what is left of a sum that cancels
_UNINITIALIZED = re.compile(r"empty|Tensor\(|\.new\(")

_Visit = tuple[int, str, int, str, int]  # step, file, line and variable, and how many such came before


@dataclass(frozen=True)
class ValueGap:
    original: SeenValue
    visit: _Visit
    part: str
    ported_path: str
    ported_line: int
    expected: ValueFigures
    actual: ValueFigures
    is_from_a_tensor: bool  # and so is no time, counter or other number that may differ for good reasons

    @property
    def error(self) -> float:
        return _error(self.expected, self.actual)

    @property
    def message(self) -> str:
        subject, expected, actual = f"{self.original.variable}{self.part}", self.expected, self.actual
        if expected.size != actual.size:
            return f"{subject} has {actual.size} elements, not {expected.size}"
        if expected.size == 1:
            return f"{subject} is {actual.numbers[0]:.7g}, not {expected.numbers[0]:.7g}"
        return f"{subject} is off by {self.error:.2g} of its norm"


def _error(expected: ValueFigures, actual: ValueFigures) -> float:
    if expected.size != actual.size or expected.numbers.shape != actual.numbers.shape:
        return float("inf")
    if expected.is_array and 0 < max(norm(expected.numbers), norm(actual.numbers)) < _ONLY_ROUNDING:
        return 0.0
    return relative_distance(expected.numbers, actual.numbers, norm(expected.numbers))


def _by_visit(trace: LineTrace) -> dict[_Visit, SeenValue]:
    earlier: dict[tuple[int, str, int, str], int] = defaultdict(int)
    found = {}
    for seen in trace.values:
        place = seen.step, seen.path, seen.line, seen.variable
        found[(*place, earlier[place])] = seen
        earlier[place] += 1
    return found


class TracePair:
    """`ported_paths` has the port's name of each file that both sides have."""

    def __init__(
        self, original: LineTrace, ported: LineTrace, source: Path, port: Path, ported_paths: Mapping[str, str]
    ) -> None:
        self._original, self._ported = _by_visit(original), _by_visit(ported)
        self._source, self._port, self._ported_paths = source, port, ported_paths
        self._statements = cache(read_statements)
        self._partners = cache(self._partner_lines)

    def gaps(self, last_step: int, tolerance: float) -> Iterator[ValueGap]:
        """In the order in which the original came to them."""
        for visit, seen in self._original.items():
            if seen.step > last_step:
                return
            if seen.parts and seen.path in self._ported_paths:
                yield from (gap for gap in self._compared(visit, seen) if gap.error > tolerance)

    def _compared(self, visit: _Visit, seen: SeenValue) -> Iterator[ValueGap]:
        path, line = self._ported_paths[seen.path], self._partners(seen.path, seen.variable).get(seen.line, 0)
        partner = self._ported.get((seen.step, path, line, seen.variable, visit[-1]))
        if partner is None:
            return
        reads_a_tensor = ".item(" in self._statements(self._source / seen.path)[seen.line].text
        for part, expected in seen.parts.items():
            if actual := partner.parts.get(part):
                yield ValueGap(seen, visit, part, path, line, expected, actual, expected.is_array or reads_a_tensor)

    def _partner_lines(self, path: str, variable: str) -> dict[int, int]:
        """From the original's statements that set this variable to the port's."""
        original = self._setting(self._source / path, variable)
        if any(_UNINITIALIZED.search(statement.text) and "[" not in statement.text for statement in original):
            return {}
        return _aligned(original, self._setting(self._port / self._ported_paths[path], variable))

    def _setting(self, file: Path, variable: str) -> list[Statement]:
        return [one for one in dict.fromkeys(self._statements(file).values()) if variable in one.variables]


def _aligned(original: Sequence[Statement], ported: Sequence[Statement]) -> dict[int, int]:
    """The pairs of lines, in order, whose texts are most alike in sum. Either side may have statements of its own."""
    Pairing = tuple[float, dict[int, int]]
    best: list[Pairing] = [(0.0, {})] * (len(ported) + 1)  # for the statements so far, and each start of the port's
    for statement in original:
        above, best = best, [best[0]]
        for index, candidate in enumerate(ported):
            options = [above[index + 1], best[index]]
            likeness = SequenceMatcher(None, statement.text, candidate.text, autojunk=False).ratio()
            if likeness >= _LEAST_LIKENESS:
                total, pairs = above[index]
                options.append((total + likeness, pairs | {statement.line: candidate.line}))
            best.append(max(options, key=lambda option: option[0]))
    return best[-1][1]


def first_repeatable(gaps: Sequence[ValueGap], control: LineTrace, tolerance: float) -> ValueGap | None:
    """`control` is another run of the original. What differs there too is chance, time or rounding."""
    again = _by_visit(control)
    unsteady: set[tuple[str, int, str, str]] = set()
    noise: dict[int, float] = {}
    for index, gap in enumerate(gaps):
        seen = again.get(gap.visit)
        if seen is None or gap.part not in seen.parts:
            continue
        noise[index] = _error(gap.expected, seen.parts[gap.part])
        if not gap.is_from_a_tensor and noise[index] > tolerance:
            unsteady.add(_subject(gap))
    for index, gap in enumerate(gaps):
        if index in noise and gap.error > NOISE_FACTOR * noise[index] and _subject(gap) not in unsteady:
            return gap
    return None


def _subject(gap: ValueGap) -> tuple[str, int, str, str]:
    return gap.original.path, gap.original.line, gap.original.variable, gap.part
