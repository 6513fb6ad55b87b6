"""From measured differences to findings."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from porter.mapping import settings
from porter.verify.metrics import Difference, compare, distribution_gap
from porter.verify.records import ROOT, ROOT_CALL, Call, Trace, last_name, layer_of, shown
from porter.verify.result import Check, Finding
from porter.verify.runner import PROBE_NAMES, REPEATS
from porter.verify.tolerance import Tolerances
from porter.verify.witnesses import Follower, Observation, Outcome

_UNKNOWN_NOISE = 2e-5  # where the original does not run in float64
_ALL_NOISE = 1e-3  # a tensor with this much is a rounding residue, such as a sum that should be zero
# Relative L2 errors of a gradient. Rounding puts a few of a million values on the other side of a kink.
_FEW_KINKS = 0.005
_LARGE = 0.05


@dataclass
class Fault:
    """A finding, with what is needed to order, explain and reproduce it."""

    finding: Finding
    trace: Trace | None = None
    call: str | None = None  # the guilty call
    child: str | None = None  # the call that was given a wrong input


@dataclass
class Figures:
    real: Difference | None = None
    output: tuple[float, float] | None = None  # error and tolerance
    gradient: tuple[float, float] | None = None
    accumulated: float | None = None


@dataclass
class _GradientVotes:
    compared: int = 0
    failed: list[tuple[Fault, float]] = field(default_factory=list)


class Judge:
    def __init__(self, tolerances: Tolerances) -> None:
        self._tolerances = tolerances
        self.faults: list[Fault] = []
        self.warnings: list[Finding] = []
        self.figures: dict[str, Figures] = defaultdict(Figures)
        self.gaps: dict[str, dict[str, None]] = defaultdict(dict)  # what was not checked: the layers, by reason
        self.functions: dict[str, set[str]] = defaultdict(set)
        self.reached: set[str] = set()
        self._votes: dict[str, _GradientVotes] = defaultdict(_GradientVotes)

    def add(self, findings: Iterable[Finding]) -> None:
        self.faults += map(Fault, findings)

    def _fault(self, trace: Trace, key: str, check: Check, message: str, child: str | None = None) -> Fault:
        if trace["mode"] == "train":
            message = f"In training mode, {message[0].lower()}{message[1:]}"
        return Fault(Finding(layer_of(key), check, message, trace["mode"]), trace, key, child)

    def isolated(self, trace: Trace, follower: Follower, only: Collection[str] | None = None) -> set[str]:
        """Judge one run. Returns the layers whose own code is not the same part of the model on both sides."""
        unaligned, is_real = set(), trace["probe"] == "real"
        for recorded in trace["calls"].values():
            self.functions[recorded["layer"]].update(recorded["functions"])
        failed_before = len(self.faults)
        for key, outcome in follower.outcomes.items():
            call = trace["calls"].get(key)
            if call is None or (only is not None and call["layer"] not in only):
                continue
            if call["failure"] or (outcome.crash and not is_real):
                if not is_real:
                    self.gaps["Some generated inputs, which lie outside what the layer takes"][call["layer"]] = None
                continue
            self.reached.add(call["layer"])
            is_aligned = follower.is_aligned(outcome.frame)
            if is_real and outcome.crash:
                self.faults.append(self._fault(trace, key, "crash", f"The port raised {outcome.crash}"))
            if is_real and key == ROOT_CALL and outcome.count_differs:
                self.faults.append(self._fault(trace, key, "structure", f"The port {outcome.count_differs}."))
            if not is_aligned and outcome.returned:
                unaligned.add(call["layer"])
            # Real values are the ones that flow anyway, so they can be compared wherever the cuts lie.
            if is_aligned or (is_real and not _hides_randomness(trace, call, outcome)):
                self._outputs(trace, call, outcome)
            if is_aligned:
                self._gradients(trace, call, outcome, follower)
        self.faults[failed_before:] = [self._passed_on(fault, follower) for fault in self.faults[failed_before:]]
        return unaligned

    def _passed_on(self, fault: Fault, follower: Follower) -> Fault:
        """A layer that was given another option than the original's is not the one at fault."""
        assert fault.trace and fault.call
        call, theirs = fault.trace["calls"][fault.call], follower.outcomes[fault.call].options
        for name, (value, passed) in call["options"].items():
            other, other_passed = theirs.get(name, (value, False))
            is_same = other == value or (value != value and other != other) or name in ("need_weights", "inplace")
            if call["parent"] and not is_same and (passed or other_passed):
                message = f"It calls {call['layer']} with {name}={other!r}, the original with {name}={value!r}."
                return self._fault(fault.trace, call["parent"], fault.finding.check, message, fault.call)
        return fault

    def _limit(self, trace: Trace, call: Call, seen: Observation, peers: list[Observation]) -> tuple[float, float]:
        """The error to judge, and its tolerance."""
        assert seen.difference
        difference, is_gradient = seen.difference, seen.kind == "gradient"
        noise = trace["noise"].get(seen.label, _UNKNOWN_NOISE if difference.scale else 0)
        uses_tanh = self._tolerances.uses_tanh(self.functions[call["layer"]])

        def limit(noise: float) -> float:
            return self._tolerances.limit(call["layer"], seen.dtype, trace["probe"], is_gradient, uses_tanh, noise)

        options = [(difference.error, limit(noise))]
        # Such a tensor has no scale of its own: a saturated tanh has no slope, and a residue should be zero.
        is_residue = not difference.scale or noise > _ALL_NOISE + limit(0)
        if "float" in seen.dtype and math.isfinite(difference.error) and (is_residue or (is_gradient and uses_tanh)):
            scales = [peer.difference.scale for peer in peers if peer.difference and is_gradient and is_residue]
            options.append((difference.maximum / max([1.0, *scales]), limit(0)))
        floor = self._tolerances.floor(self.functions[call["layer"]])
        if floor and not difference.problem and _excess(options[0]) > 1:
            options.append((difference.maximum, floor))
        return min(options, key=_excess)

    def _outputs(self, trace: Trace, call: Call, outcome: Outcome) -> None:
        figures = self.figures[call["layer"]]
        for seen in outcome.observations:
            if seen.kind == "gradient" or seen.difference is None:
                continue
            difference, (error, limit) = seen.difference, self._limit(trace, call, seen, [])
            if difference.problem == "nonfinite" and trace["noise"].get(seen.label, 0) >= 1e30:
                continue  # float32 overflows here, and where exactly is a matter of rounding
            if trace["probe"] != "small" or error > limit:  # its wider tolerance would only blur the report
                figures.output = _worse(figures.output, (error, limit))
            is_measured = trace["probe"] == "real" and math.isfinite(difference.error)
            if is_measured and (figures.real is None or difference.maximum > figures.real.maximum):
                figures.real = difference
            if difference.problem or error > limit:
                subject = _subject(trace, seen)
                self.faults.append(self._measured(trace, outcome.frame.key, seen, subject, error, limit))

    def _measured(self, trace: Trace, key: str, seen: Observation, subject: str, error: float, limit: float) -> Fault:
        assert seen.difference
        difference = seen.difference
        if difference.problem:
            message = f"{subject} {difference.detail}."
        elif seen.is_absent:
            message = f"{subject} is missing or zero in the port."
        elif seen.kind == "gradient" and not difference.scale:
            message = f"{subject} is zero in the original, and up to {difference.maximum:.2g} in the port."
        else:
            measure = f"scaled error {error:.2g}, tolerance {limit:.2g}"
            message = f"{subject} is up to {difference.maximum:.2g} off on {PROBE_NAMES[trace['probe']]} ({measure})."
        check = cast(Check, "gradient" if seen.kind == "gradient" else difference.problem or "output")
        fault = self._fault(trace, key, check, message, seen.about if seen.kind == "input" else None)
        return replace(fault, finding=replace(fault.finding, error=error, tolerance=limit))

    def _gradients(self, trace: Trace, call: Call, outcome: Outcome, follower: Follower) -> None:
        layer, key = call["layer"], outcome.frame.key
        if call["gradient_failure"] and trace["probe"] == "real":
            self.gaps[f"Gradients, where the original's backward pass raised {call['gradient_failure']}"][layer] = None
        if outcome.gradient_crash.startswith("_Recomputed"):
            self.gaps["Gradients, where the port recomputes layers in the backward pass"][layer] = None
        elif outcome.gradient_crash and trace["probe"] == "real":
            message = f"The port's backward pass raised {outcome.gradient_crash}"
            self.faults.append(self._fault(trace, key, "gradient", message))
        if not outcome.differentiated:
            return
        votes, figures = self._votes[key], self.figures[layer]
        votes.compared += 1
        peers = [seen for seen in outcome.observations if seen.kind == "gradient"]
        judged = [(seen, self._limit(trace, call, seen, peers)) for seen in peers]
        judged = [pair for pair in judged if trace["noise"].get(pair[0].label, 0) < 1e30]
        if not judged:
            return
        seen, (error, limit) = max(judged, key=lambda pair: _excess(pair[1]))
        figures.gradient = _worse(figures.gradient, (error, limit))
        if failing := [other.difference for other, pair in judged if pair[0] > pair[1] and other.difference]:
            fault = self._measured(trace, key, seen, _subject(trace, seen), error, limit)
            votes.failed.append((self._passed_on(fault, follower), self._weight(trace, call, outcome, failing)))

    def _weight(self, trace: Trace, call: Call, outcome: Outcome, failing: list[Difference]) -> float:
        """How much a wrong gradient on one input counts. A total of one convicts."""
        if any(difference.problem for difference in failing):
            return 1
        if call["tied"] and trace["probe"] == "real":
            return 0.4  # both modes together fall short
        size = max(difference.relative_l2 for difference in failing)
        rounds = any(
            seen.difference.maximum for seen in outcome.observations if seen.difference and seen.kind != "gradient"
        )
        if size < _FEW_KINKS and rounds and not self.functions[call["layer"]].isdisjoint(settings("verify")["kinks"]):
            return 0.2
        return 1 if size > _LARGE else 0.6

    def count_gradient_votes(self) -> None:
        """Where a gradient has no one value, two correct programs differ; but not on several independent inputs."""
        for votes in self._votes.values():
            faults = [fault for fault, _ in votes.failed]
            total = sum(weight for _, weight in votes.failed)
            if total >= 1 or (votes.compared == 1 and total > 0.5):
                self.faults += faults
            elif faults:
                reason = " That is what values give that tie, or sit on a kink such as ReLU's."
                self.warnings.append(replace(faults[0].finding, message=faults[0].finding.message + reason))

    def random(self, trace: Trace, drawn: Mapping[str, list[list[float]]], only: Collection[str] | None) -> None:
        for label, expected in trace["moments"].items():
            about, place, _ = label.rsplit(" ", 2)
            key = about if place == "out" else trace["calls"][about]["parent"] or ROOT_CALL
            if only is not None and layer_of(key) not in only:
                continue
            actual = drawn.get(label, [])
            if min(len(expected), len(actual)) < REPEATS // 2:
                self.gaps["Random tensors that were not drawn alike on both sides"][layer_of(key)] = None
                continue
            self.gaps[f"Exact values and gradients of random code in {trace['mode']} mode, compared as distributions"][
                layer_of(key)
            ] = None
            if gap := distribution_gap(expected, actual):
                subject = "Its output" if place == "out" else f"What it passes to {layer_of(about)}"
                message = f"{subject} is random in another way: over {REPEATS} runs {gap}."
                self.faults.append(self._fault(trace, key, "random", message, about if place == "in" else None))

    def updated(
        self, trace: Trace, layer: str, key: str, expected: Any, actual: Any, states: tuple[bool, bool]
    ) -> None:
        """Compare a tensor that a run changed; `states` says on which sides it did."""
        difference = compare(expected, actual, self._tolerances.atol(layer))
        limit = self._tolerances.limit(layer, str(expected.dtype), "real", False, False, _UNKNOWN_NOISE)
        if difference.error > limit:
            how = {
                (True, True): f"is up to {difference.maximum:.2g} off after one step",
                (True, False): "is updated in the original, but not in the port",
                (False, True): "is updated in the port, but not in the original",
            }[states]
            fault = self._fault(trace, f"{layer}#0", "buffer", f"Its {last_name(key)} {how}.")
            self.faults.append(replace(fault, finding=replace(fault.finding, error=difference.error, tolerance=limit)))

    def whole(self, plain: Trace, outcomes: Mapping[str, Outcome], failure: str, cut: Collection[str]) -> None:
        """The model as it is. This convicts only where no layer was found guilty on its own."""
        beyond = []
        floor = max(map(self._tolerances.floor, self.functions.values()), default=0)
        for key, outcome in outcomes.items():
            for seen in outcome.observations:
                if seen.difference and layer_of(seen.about) in cut:
                    pair = (
                        seen.difference.error,
                        self._tolerances.end_to_end(seen.dtype, plain["noise"].get(seen.label, 0)),
                    )
                    if plain["mode"] == "eval" and seen.kind == "output":
                        figures = self.figures[outcome.frame.layer]
                        figures.accumulated = max(figures.accumulated or 0, pair[0])
                    if (pair[0] > pair[1] and seen.difference.maximum > floor) or seen.difference.problem:
                        beyond.append((key, seen, pair))
        if self.faults:
            return
        if failure:
            key = next((key for key, outcome in outcomes.items() if outcome.crash), ROOT_CALL)
            self.faults.append(self._fault(plain, key, "crash", f"The port raised {failure}"))
        elif any(seen.about == ROOT_CALL for _, seen, _ in beyond):
            key, seen, pair = min(beyond, key=lambda item: moment_of(plain, item[1].about, item[1].kind == "input"))
            fault = self._measured(plain, key, seen, _subject(plain, seen), *pair)
            message = fault.finding.message.replace("on whole model", "in the whole model")
            hint = " Each layer agrees on its own, so look for a tensor that is shared and changed in place."
            self.faults.append(replace(fault, finding=replace(fault.finding, message=message + hint)))


def moment_of(plain: Trace, key: str, at_entry: bool) -> float:
    call = plain["calls"].get(key)
    return math.inf if call is None else call["entered"] if at_entry else call["left"]


def _excess(pair: tuple[float, float]) -> float:
    return pair[0] / pair[1] if pair[1] else math.inf if pair[0] else 0.0


def _worse(first: tuple[float, float] | None, second: tuple[float, float]) -> tuple[float, float]:
    return second if first is None else max(first, second, key=_excess)


def _hides_randomness(trace: Trace, call: Call, outcome: Outcome) -> bool:
    """Whether a random layer of the original was not cut out in the port."""
    pending = [key for key in call["children"] if key not in outcome.frame.children]
    while pending:
        inner = trace["calls"][pending.pop()]
        if inner["random"]:
            return True
        pending += [key for key in inner["children"] if key not in outcome.frame.children]
    return False


def _subject(trace: Trace, seen: Observation) -> str:
    label = seen.label.removeprefix(f"{seen.about} gradient ")
    if seen.kind == "gradient" and label.startswith("weight "):
        return f"The gradient of {label.removeprefix('weight ')}"
    key, place, index = label.rsplit(" ", 2)
    call = trace["calls"][key]
    slots = call["inputs"] if place == "in" else call["outputs"]
    name = f" {slots[int(index)]['name']}" if len(slots) > 1 else ""
    layer = shown(call["layer"]) if call["layer"] != ROOT else "the model"
    if seen.kind == "gradient":
        source = f"its input{name}" if key == seen.about else f"the {place}put{name} of {layer}"
        return f"The gradient with respect to {source}"
    return f"Its output{name}" if place == "out" else f"The input{name} that it passes to {layer}"
