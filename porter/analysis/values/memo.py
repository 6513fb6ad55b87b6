"""Answering each question once, also where questions depend on each other in a circle, as in a loop."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

from porter.mapping.value import NOTHING, UNKNOWN, Value

Subject = TypeVar("Subject")
Place = TypeVar("Place")

_MAX_DEPTH = 100  # of open questions; each takes several of Python's 1,000 stack frames
_MAX_ROUNDS = 4  # a circle nearly always settles in two; one that has not by now gets doubt
_NO_CIRCLE = _MAX_DEPTH


class Memo:
    """A question that depends on itself is first assumed to have no answer, then asked again until that holds."""

    def __init__(self) -> None:
        self.known: dict[Hashable, Value] = {}
        self._open: dict[Hashable, int] = {}  # the questions being worked on, with their depths
        self._assumed: dict[Hashable, Value] = {}  # what an open question answers to itself
        self._provisional: dict[Hashable, Value] = {}  # answers that rest on an assumption
        self._rests_on = _NO_CIRCLE  # the depth of the outermost open question that the current answer assumed
        self._outermost_circle = _NO_CIRCLE
        self._assumed_too_little = False

    def once(self, key: Hashable, compute: Callable[[Place, Subject], Value], place: Place, subject: Subject) -> Value:
        if key in self.known:
            return self.known[key]
        if key in self._open or key in self._provisional:
            return self._inside_circle(key)
        depth = len(self._open)
        if depth >= _MAX_DEPTH:
            return UNKNOWN
        asker_rests_on, self._rests_on = self._rests_on, _NO_CIRCLE
        self._open[key] = depth
        value = compute(place, subject)
        if self._rests_on == _NO_CIRCLE:
            self.known[key] = value
        else:
            value = self._close_circle(key, value, partial(compute, place, subject))
        del self._open[key]
        if asker_rests_on != _NO_CIRCLE:
            self._rests_on = min(self._rests_on, asker_rests_on)
        return value

    def _inside_circle(self, key: Hashable) -> Value:
        self._outermost_circle = min(self._outermost_circle, self._open.get(key, _NO_CIRCLE))
        self._rests_on = self._outermost_circle
        if key in self._open:
            return self._assumed.setdefault(key, NOTHING)
        return self._provisional[key]

    def _close_circle(self, key: Hashable, value: Value, compute: Callable[[], Value]) -> Value:
        """Only the outermost question of the circles goes round again, and settles all answers inside them."""
        depth = self._open[key]
        self._note(key, value)
        for _ in range(_MAX_ROUNDS - 1):
            if self._outermost_circle < depth or not self._assumed_too_little:
                break
            self._provisional.clear()
            self._assumed_too_little = False
            value = compute()
            self._note(key, value)
        if self._outermost_circle < depth:
            self._rests_on = self._outermost_circle
            return value
        doubt = UNKNOWN if self._assumed_too_little else NOTHING
        self.known |= {question: answer | doubt for question, answer in self._provisional.items()}
        self._provisional.clear()
        self._assumed.clear()
        self._assumed_too_little = False
        self._rests_on = self._outermost_circle = _NO_CIRCLE
        return self.known[key]

    def _note(self, key: Hashable, value: Value) -> None:
        self._provisional[key] = value
        if key in self._assumed and not value <= self._assumed[key]:
            self._assumed[key] |= value
            self._assumed_too_little = True
