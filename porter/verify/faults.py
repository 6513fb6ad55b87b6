"""A finding with the call that it was made in, and the words for it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from porter.runtime.paths import ROOT
from porter.verify.records import PROBE_NAMES, Trace, layer_of, split_label
from porter.verify.result import Check, LayerFinding
from porter.verify.witnesses import Observation


class Margin(NamedTuple):
    """An error, and the tolerance that it is held to."""

    error: float
    tolerance: float

    @property
    def fails(self) -> bool:
        return self.error > self.tolerance

    def excess(self) -> float:
        if self.tolerance:
            return self.error / self.tolerance
        return math.inf if self.error else 0.0


@dataclass
class Fault:
    """A finding, with what is needed to order, explain and reproduce it."""

    finding: LayerFinding
    trace: Trace | None = None
    call: str | None = None  # the guilty call
    child: str | None = None  # the call that was given a wrong input

    def with_margin(self, margin: Margin) -> "Fault":
        return replace(self, finding=replace(self.finding, error=margin.error, tolerance=margin.tolerance))

    def with_hint(self, hint: str) -> "Fault":
        return replace(self, finding=replace(self.finding, message=f"{self.finding.message} {hint}"))


def fault_in(trace: Trace, key: str, check: Check, message: str, child: str | None = None) -> Fault:
    if trace.mode == "train":
        message = f"In training mode, {message[0].lower()}{message[1:]}"
    return Fault(LayerFinding(layer_of(key), check, message, trace.mode), trace, key, child)


def measured_fault(trace: Trace, key: str, seen: Observation, margin: Margin) -> Fault:
    """The call `key` produced a tensor that is too far off."""
    assert seen.difference
    check: Check = "gradient" if seen.kind == "gradient" else seen.difference.problem or "output"
    message = f"{_subject(trace, seen)} {_how_it_differs(trace, seen, margin)}."
    child = seen.about if seen.kind == "input" else None
    return fault_in(trace, key, check, message, child).with_margin(margin)


def _how_it_differs(trace: Trace, seen: Observation, margin: Margin) -> str:
    difference = seen.difference
    assert difference
    if difference.problem:
        return difference.detail
    if seen.is_absent:
        return "is missing or zero in the port"
    if seen.kind == "gradient" and not difference.scale:
        return f"is zero in the original, and up to {difference.maximum:.2g} in the port"
    where = "in the whole model" if trace.probe == "plain" else f"on {PROBE_NAMES[trace.probe]}"
    measure = f"scaled error {margin.error:.2g}, tolerance {margin.tolerance:.2g}"
    return f"is up to {difference.maximum:.2g} off {where} ({measure})"


def _subject(trace: Trace, seen: Observation) -> str:
    label = seen.label.removeprefix(f"{seen.about} gradient ")
    if seen.kind == "gradient" and label.startswith("weight "):
        return f"The gradient of {label.removeprefix('weight ')}"
    key, direction, index = split_label(label)
    call = trace.calls[key]
    noun, tensors = ("input", call.inputs) if direction == "in" else ("output", call.outputs)
    if len(tensors) > 1:
        noun = f"{noun} {tensors[index].name}"
    layer = "the model" if call.layer == ROOT else call.layer
    if seen.kind == "output":
        return f"Its {noun}"
    if seen.kind == "input":
        return f"The {noun} that it passes to {layer}"
    if key == seen.about:
        return f"The gradient with respect to its {noun}"
    return f"The gradient with respect to the {noun} of {layer}"


def moment_of(plain: Trace, key: str, at_entry: bool) -> float:
    """When a call begins or returns, to order faults by."""
    call = plain.calls.get(key)
    if call is None:
        return math.inf
    return call.entered if at_entry else call.left
