"""Choosing the layers to cut at: those whose boundary means the same on both sides."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from porter.verify.records import ROOT, Trace, layer_of
from porter.verify.witnesses import Observation, Outcome

_AGREES = 1e-4
_GROSS = 1e-2


def unlike_boundaries(plain: Trace, outcomes: Mapping[str, Outcome], guessed: Collection[str]) -> dict[str, str]:
    """Layers that are used in another way in the port, to the same end: a layout moved, a factor applied later.

    They are then checked as part of their parent, so this cannot excuse a port that computes something else.
    """
    seen: dict[tuple[str, str], list[Observation]] = {}
    for outcome in outcomes.values():
        for observation in outcome.observations:
            seen.setdefault((observation.about, observation.kind), []).append(observation)

    def errors(key: str | None, kind: str) -> list[float]:
        found = seen.get((key or "", kind), [])
        return [o.difference.error - 10 * plain["noise"].get(o.label, 0) for o in found if o.difference]

    def agrees(key: str) -> bool:
        return max(errors(key, "output"), default=1) < _AGREES

    def enclosing(key: str) -> Iterator[str]:
        while parent := plain["calls"][key]["parent"]:
            yield (key := parent)

    counts = Counter(call["layer"] for call in plain["calls"].values())
    reasons = {}
    for key, call in plain["calls"].items():
        observations = [*seen.get((key, "input"), ()), *seen.get((key, "output"), ())]
        differs = {kind: max(errors(key, kind), default=0) > _GROSS for kind in ("input", "output")}
        if not any(differs.values()) or not any(map(agrees, enclosing(key))):
            continue
        if any(o.difference and o.difference.problem == "shape" for o in observations):
            reasons[call["layer"]] = "its tensors have other shapes in the port, with the same result"
        elif agrees(key) or call["layer"] in guessed or (counts[call["layer"]] > 1 and differs["input"]):
            reasons[call["layer"]] = "it is given other values in the port, with the same result"
    return reasons


def uncuttable(plain: Trace, outcomes: Mapping[str, Outcome], paired: Collection[str]) -> dict[str, str]:
    """Paired layers whose calls cannot be matched one to one, with the reason."""
    expected = Counter(call["layer"] for call in plain["calls"].values())
    actual = Counter(map(layer_of, outcomes))
    # What a crash cut short says nothing about how often the port calls a layer.
    aborted = {key for key, outcome in outcomes.items() if not outcome.returned}
    for key, call in plain["calls"].items():
        if call["parent"] in aborted and key not in outcomes:
            aborted.add(key)
    crashed = set(map(layer_of, aborted))
    reasons = {
        path: f"the port calls it {_times(actual[path])}, the original {_times(expected[path])}"
        for path in paired
        if actual[path] > expected[path] or (actual[path] < expected[path] and path not in crashed)
    }
    for outcome in outcomes.values():
        if outcome.count_differs:
            reasons.setdefault(outcome.frame.layer, f"the port's {outcome.count_differs}")
    reasons.pop(ROOT, None)
    for key, outcome in outcomes.items():  # parents come first
        if outcome.frame.layer in reasons or key not in plain["calls"]:
            continue
        parent, frame = plain["calls"][key]["parent"], outcome.frame.parent
        while parent and (layer_of(parent) in reasons or layer_of(parent) not in paired):
            parent = plain["calls"][parent]["parent"]
        while frame and frame.layer in reasons:
            frame = frame.parent
        if parent != (frame.key if frame else None):
            reasons[outcome.frame.layer] = "another layer calls it in the port"
    return reasons


def _times(count: int) -> str:
    return {0: "never", 1: "once", 2: "twice"}.get(count, f"{count} times")
