"""Choosing the layers to cut at: those whose boundary means the same on both sides."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from porter.mapping import settings
from porter.runtime.paths import ROOT
from porter.verify.records import Trace, layer_of
from porter.verify.witnesses import Observation, Outcome

# Scaled errors in the uncut model, less PyTorch's own noise. Between the two lies a real fault of a small size.
_AGREES = 1e-4
_GROSS = 1e-2
SAME_RESULT = "with the same result"


class _WholeRun:
    """What the uncut port took and returned at each call."""

    def __init__(self, plain: Trace, outcomes: Mapping[str, Outcome]) -> None:
        self._plain = plain
        self._seen: dict[tuple[str, str], list[Observation]] = defaultdict(list)
        for outcome in outcomes.values():
            for seen in outcome.observations:
                self._seen[seen.about, seen.kind].append(seen)

    def _errors(self, key: str, kind: str) -> Iterator[float]:
        for seen in self._seen[key, kind]:
            if seen.difference:
                yield seen.difference.error - settings("verify")["noise_factor"] * self._plain.noise.get(seen.label, 0)

    def agrees(self, key: str) -> bool:
        return max(self._errors(key, "output"), default=_GROSS) < _AGREES

    def differs(self, key: str, kind: str) -> bool:
        return max(self._errors(key, kind), default=0) > _GROSS

    def has_other_shapes(self, key: str) -> bool:
        differences = [seen.difference for kind in ("input", "output") for seen in self._seen[key, kind]]
        return any(difference and difference.problem == "shape" for difference in differences)

    def agrees_further_out(self, key: str) -> bool:
        parent = self._plain.calls[key].parent
        return parent is not None and (self.agrees(parent) or self.agrees_further_out(parent))


def unlike_boundaries(plain: Trace, outcomes: Mapping[str, Outcome], guessed: Collection[str]) -> dict[str, str]:
    """Layers that are used in another way in the port, to the same end: a layout moved, a factor applied later.

    They are then checked as part of their parent, so this cannot excuse a port that computes something else.
    """
    run = _WholeRun(plain, outcomes)
    counts = Counter(plain.called_layers())
    reasons = {}
    for key, call in plain.calls.items():
        other_input = run.differs(key, "input")
        if not (other_input or run.differs(key, "output")) or not run.agrees_further_out(key):
            continue
        calls_may_be_reordered = other_input and counts[call.layer] > 1
        if run.has_other_shapes(key):
            reasons[call.layer] = f"its tensors have other shapes in the port, {SAME_RESULT}"
        elif run.agrees(key) or call.layer in guessed or calls_may_be_reordered:
            reasons[call.layer] = f"it is given other values in the port, {SAME_RESULT}"
    return reasons


def uncuttable(plain: Trace, outcomes: Mapping[str, Outcome], paired: Collection[str]) -> dict[str, str]:
    """Paired layers whose calls cannot be matched one to one, with the reason."""
    reasons = _called_another_number_of_times(plain, outcomes, paired)
    for outcome in outcomes.values():
        if outcome.count_differs:
            reasons.setdefault(outcome.call.layer, f"the port's {outcome.count_differs}")
    reasons.pop(ROOT, None)
    for key, outcome in outcomes.items():  # parents come first
        if outcome.call.layer in reasons or key not in plain.calls:
            continue
        if not _has_same_caller(plain, outcome, paired, merged=reasons):
            reasons[outcome.call.layer] = "another layer calls it in the port"
    return reasons


def _called_another_number_of_times(
    plain: Trace, outcomes: Mapping[str, Outcome], paired: Collection[str]
) -> dict[str, str]:
    expected, actual = Counter(plain.called_layers()), Counter(map(layer_of, outcomes))
    # What a crash cut short says nothing about how often the port calls a layer.
    aborted = {key for key, outcome in outcomes.items() if not outcome.returned}
    for key, call in plain.calls.items():
        if call.parent in aborted and key not in outcomes:
            aborted.add(key)
    cut_short = set(map(layer_of, aborted))
    reasons = {}
    for path in paired:
        if actual[path] > expected[path] or (actual[path] < expected[path] and path not in cut_short):
            reasons[path] = f"the port calls it {_times(actual[path])}, the original {_times(expected[path])}"
    return reasons


def _has_same_caller(plain: Trace, outcome: Outcome, paired: Collection[str], merged: Collection[str]) -> bool:
    """On each side, the nearest call around it that will be cut at."""
    in_original = plain.calls[outcome.call.key].parent
    while in_original and (layer_of(in_original) in merged or layer_of(in_original) not in paired):
        in_original = plain.calls[in_original].parent
    in_port = outcome.call.parent
    while in_port and in_port.layer in merged:
        in_port = in_port.parent
    return in_original == (in_port.key if in_port else None)


def _times(count: int) -> str:
    return {0: "never", 1: "once", 2: "twice"}.get(count, f"{count} times")
