"""From measured differences to findings."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from porter.runtime.differences import Difference, compare
from porter.runtime.distributions import Moments, gap_between_draws
from porter.runtime.paths import last_name, parent_of
from porter.runtime.tensors import Array
from porter.verify.faults import Fault, Margin, fault_in, measured_fault, moment_of
from porter.verify.records import OVERFLOW, ROOT_CALL, CallRecord, Trace, call_key, layer_of, split_label
from porter.verify.result import LayerFinding
from porter.verify.run import Recomputed
from porter.verify.runner import REPEATS
from porter.verify.tolerance import Tolerances
from porter.verify.votes import Ballot, vote
from porter.verify.witnesses import Follower, Observation, Outcome

_UNKNOWN_NOISE = 2e-5  # where the original does not run in float64, its noise is taken to be float32's base tolerance
_ALL_NOISE = 1e-3  # a tensor with this much is a rounding residue, such as a sum that should be zero
_HARMLESS_OPTIONS = ("need_weights", "inplace")  # they change no value that the caller goes on to use


@dataclass
class Figures:
    """Of one layer, for its row in the report."""

    real: Difference | None = None  # the largest, on its real input
    output: Margin | None = None
    gradient: Margin | None = None
    accumulated: float | None = None  # its scaled error in the whole model


class Judge:
    def __init__(self, tolerances: Tolerances) -> None:
        self.tolerances = tolerances
        self.faults: list[Fault] = []
        self.warnings: list[LayerFinding] = []
        self.figures: dict[str, Figures] = defaultdict(Figures)
        self.unchecked: dict[str, list[str]] = defaultdict(list)  # the layers, by what was not checked in them
        self.functions: dict[str, set[str]] = defaultdict(set)  # that each layer's own code calls in the original
        self.reached: set[str] = set()
        self._ballots: dict[str, Ballot] = defaultdict(Ballot)

    def add(self, findings: Iterable[LayerFinding]) -> None:
        self.faults += map(Fault, findings)

    def guilty_layers(self) -> set[str]:
        return {fault.finding.layer for fault in self.faults}

    def note_unchecked(self, what: str, layer: str) -> None:
        if layer not in self.unchecked[what]:
            self.unchecked[what].append(layer)

    # Layers on their own

    def isolated(self, trace: Trace, follower: Follower, only: Collection[str] | None = None) -> set[str]:
        """Judge one run. Returns the layers whose own code is not the same part of the model on both sides."""
        for call in trace.calls.values():
            self.functions[call.layer].update(call.functions)
        unaligned, first_new = set(), len(self.faults)
        for key, outcome in follower.outcomes.items():
            if key not in trace.calls or (only is not None and layer_of(key) not in only):
                continue
            if not self._is_comparable(trace, outcome):
                continue
            self._judge_call(trace, outcome, follower)
            if outcome.returned and not follower.is_aligned(outcome.call):
                unaligned.add(layer_of(key))
        self.faults[first_new:] = [_blame_caller_for_options(fault, follower) for fault in self.faults[first_new:]]
        return unaligned

    def _is_comparable(self, trace: Trace, outcome: Outcome) -> bool:
        call = trace.calls[outcome.call.key]
        if trace.probe == "real":
            return not call.failure
        if call.failure or outcome.crash:
            self.note_unchecked("Some generated inputs, which lie outside what the layer takes", call.layer)
            return False
        return True

    def _judge_call(self, trace: Trace, outcome: Outcome, follower: Follower) -> None:
        key, is_real = outcome.call.key, trace.probe == "real"
        self.reached.add(outcome.call.layer)
        if outcome.crash:
            self.faults.append(fault_in(trace, key, "crash", f"The port raised {outcome.crash}"))
        if is_real and key == ROOT_CALL and outcome.count_differs:
            self.faults.append(fault_in(trace, key, "structure", f"The port {outcome.count_differs}."))
        if follower.is_aligned(outcome.call):
            self._judge_outputs(trace, outcome)
            self._judge_gradients(trace, outcome, follower)
        elif is_real and not _hides_randomness(trace, outcome):
            # Real values are the ones that flow anyway, so they can be compared wherever the cuts lie.
            self._judge_outputs(trace, outcome)

    def _margin(self, trace: Trace, layer: str, seen: Observation, largest_gradient: float = 0.0) -> Margin:
        """By the most lenient of the measures that suit this tensor."""
        difference, is_gradient = seen.difference, seen.kind == "gradient"
        assert difference
        noise = trace.noise.get(seen.label, _UNKNOWN_NOISE if difference.scale else 0)
        uses_tanh = self.tolerances.uses_tanh(self.functions[layer])

        def limit(noise: float) -> float:
            return self.tolerances.limit(
                layer, seen.dtype, noise=noise, probe=trace.probe, is_gradient=is_gradient, uses_tanh=uses_tanh
            )

        scaled = Margin(difference.error, limit(noise))
        margins = [scaled]
        # Some tensors have no scale of their own: a residue should be zero, and a saturated tanh has no slope.
        if "float" in seen.dtype and math.isfinite(difference.error):
            if not difference.scale or noise > _ALL_NOISE + limit(0):
                margins.append(Margin(difference.maximum / max(1.0, largest_gradient), limit(0)))
            elif is_gradient and uses_tanh:
                margins.append(Margin(difference.maximum, limit(0)))
        floor = self.tolerances.floor(self.functions[layer])
        if floor and scaled.fails and not difference.problem:
            margins.append(Margin(difference.maximum, floor))
        return min(margins, key=Margin.excess)

    def _judge_outputs(self, trace: Trace, outcome: Outcome) -> None:
        figures = self.figures[outcome.call.layer]
        for seen in outcome.observations:
            difference = seen.difference
            if seen.kind == "gradient" or difference is None:
                continue
            if difference.problem == "nonfinite" and _overflows(trace, seen):
                continue
            margin = self._margin(trace, outcome.call.layer, seen)
            if trace.probe != "small" or margin.fails:  # its wider tolerance would only blur the report
                figures.output = _worse(figures.output, margin)
            if trace.probe == "real" and math.isfinite(difference.error):
                if figures.real is None or difference.maximum > figures.real.maximum:
                    figures.real = difference
            if difference.problem or margin.fails:
                self.faults.append(measured_fault(trace, outcome.call.key, seen, margin))

    def _judge_gradients(self, trace: Trace, outcome: Outcome, follower: Follower) -> None:
        key, layer = outcome.call.key, outcome.call.layer
        self._judge_backward_failures(trace, outcome)
        if not outcome.differentiated:
            return
        self._ballots[key].inputs_tried += 1
        gradients = [seen for seen in outcome.observations if seen.kind == "gradient"]
        largest = max((seen.difference.scale for seen in gradients if seen.difference), default=0.0)
        judged = [
            (seen, self._margin(trace, layer, seen, largest)) for seen in gradients if not _overflows(trace, seen)
        ]
        if not judged:
            return
        worst, worst_margin = max(judged, key=lambda pair: pair[1].excess())
        self.figures[layer].gradient = _worse(self.figures[layer].gradient, worst_margin)
        failing = [seen.difference for seen, margin in judged if margin.fails and seen.difference]
        if failing:
            fault = _blame_caller_for_options(measured_fault(trace, key, worst, worst_margin), follower)
            self._ballots[key].cast(fault, vote(trace.calls[key], trace.probe, outcome, failing, self.functions[layer]))

    def _judge_backward_failures(self, trace: Trace, outcome: Outcome) -> None:
        call, is_real = trace.calls[outcome.call.key], trace.probe == "real"
        if call.gradient_failure and is_real:
            what = f"Gradients, where the original's backward pass raised {call.gradient_failure}"
            self.note_unchecked(what, call.layer)
        if outcome.gradient_crash.startswith(Recomputed.__name__):
            self.note_unchecked("Gradients, where the port recomputes layers in the backward pass", call.layer)
        elif outcome.gradient_crash and is_real:
            message = f"The port's backward pass raised {outcome.gradient_crash}"
            self.faults.append(fault_in(trace, outcome.call.key, "gradient", message))

    def count_gradient_votes(self) -> None:
        for ballot in self._ballots.values():
            if ballot.convicts:
                self.faults += ballot.faults
            elif ballot.faults:
                hint = "That is what values give that tie, or sit on a kink such as ReLU's."
                self.warnings.append(ballot.faults[0].with_hint(hint).finding)

    def random(self, trace: Trace, drawn: Mapping[str, list[Moments]], only: Collection[str] | None) -> None:
        for label, expected in trace.moments.items():
            about, direction, _ = split_label(label)
            if direction == "out":
                producer, child, subject = about, None, "Its output"
            else:
                producer, child = trace.calls[about].parent or ROOT_CALL, about
                subject = f"What it passes to {layer_of(about)}"
            layer, actual = layer_of(producer), drawn.get(label, [])
            if only is not None and layer not in only:
                continue
            if min(len(expected), len(actual)) < REPEATS // 2:
                self.note_unchecked("Random tensors that were not drawn alike on both sides", layer)
                continue
            what = f"Exact values and gradients of random code in {trace.mode} mode, compared as distributions"
            self.note_unchecked(what, layer)
            if gap := gap_between_draws(expected, actual):
                message = f"{subject} is random in another way: over {REPEATS} runs {gap}."
                self.faults.append(fault_in(trace, producer, "random", message, child))

    def updated(self, trace: Trace, key: str, expected: Array, actual: Array, changed_in_port: bool) -> None:
        """Compare a weight or buffer that a run changed on either side."""
        layer = parent_of(key)
        difference = compare(expected, actual, self.tolerances.atol(layer))
        margin = Margin(difference.error, self.tolerances.limit(layer, str(expected.dtype), noise=_UNKNOWN_NOISE))
        if not margin.fails:
            return
        if not changed_in_port:
            how = "is updated in the original, but not in the port"
        elif key not in trace.changed:
            how = "is updated in the port, but not in the original"
        else:
            how = f"is up to {difference.maximum:.2g} off after one step"
        fault = fault_in(trace, call_key(layer), "buffer", f"Its {last_name(key)} {how}.")
        self.faults.append(fault.with_margin(margin))

    # The model as it is

    def whole(self, plain: Trace, outcomes: Mapping[str, Outcome], failure: str, cut: Collection[str]) -> None:
        """This convicts only where no layer was found guilty on its own."""
        beyond = self._beyond_end_to_end(plain, outcomes, cut)
        if self.faults:
            return
        if failure:
            key = next((key for key, outcome in outcomes.items() if outcome.crash), ROOT_CALL)
            self.faults.append(fault_in(plain, key, "crash", f"The port raised {failure}"))
        elif any(fault.call == ROOT_CALL and fault.child is None for fault in beyond):
            first = min(beyond, key=lambda fault: moment_of(plain, fault.child or fault.call or "", bool(fault.child)))
            hint = "Each layer agrees on its own, so look for a tensor that is shared and changed in place."
            self.faults.append(first.with_hint(hint))

    def _beyond_end_to_end(self, plain: Trace, outcomes: Mapping[str, Outcome], cut: Collection[str]) -> list[Fault]:
        """Also notes each layer's accumulated error."""
        floor = max(map(self.tolerances.floor, self.functions.values()), default=0)
        beyond = []
        for key, outcome in outcomes.items():
            for seen in outcome.observations:
                difference = seen.difference
                if difference is None or layer_of(seen.about) not in cut:
                    continue
                if plain.mode == "eval" and seen.kind == "output":
                    figures = self.figures[outcome.call.layer]
                    figures.accumulated = max(figures.accumulated or 0, difference.error)
                limit = self.tolerances.end_to_end(seen.dtype, plain.noise.get(seen.label, 0))
                if difference.problem or (difference.error > limit and difference.maximum > floor):
                    beyond.append(measured_fault(plain, key, seen, Margin(difference.error, limit)))
        return beyond


def _worse(known: Margin | None, new: Margin) -> Margin:
    return new if known is None else max(known, new, key=Margin.excess)


def _overflows(trace: Trace, seen: Observation) -> bool:
    """float32 overflows here, and where exactly is a matter of rounding."""
    return trace.noise.get(seen.label, 0) >= OVERFLOW


def _blame_caller_for_options(fault: Fault, follower: Follower) -> Fault:
    """A layer that was given another option than the original's is not the one at fault."""
    assert fault.trace and fault.call
    call, ported_options = fault.trace.calls[fault.call], follower.outcomes[fault.call].options
    if call.parent is None:
        return fault
    for name, original in call.options.items():
        ported = ported_options.get(name, original)
        are_nan = original.value != original.value and ported.value != ported.value
        if ported.value == original.value or are_nan or name in _HARMLESS_OPTIONS:
            continue
        if original.is_passed or ported.is_passed:
            given, wanted = f"{name}={ported.value!r}", f"{name}={original.value!r}"
            message = f"It calls {call.layer} with {given}, the original with {wanted}."
            return fault_in(fault.trace, call.parent, fault.finding.check, message, child=fault.call)
    return fault


def _hides_randomness(trace: Trace, outcome: Outcome) -> bool:
    """Whether a random layer of the original was not cut out in the port."""

    def hides(call: CallRecord) -> bool:
        uncut = [trace.calls[key] for key in call.children if key not in outcome.call.children]
        return any(child.random or hides(child) for child in uncut)

    return hides(trace.calls[outcome.call.key])
