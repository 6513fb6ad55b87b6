"""The two ways to watch a run: record it, or compare it with a recording."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

import numpy as np

from porter.runtime import to_numpy
from porter.runtime.tensors import dtype_name
from porter.verify import probes
from porter.verify.archive import Archive
from porter.verify.metrics import Difference, compare, moments
from porter.verify.outline import calling_line
from porter.verify.records import Call, Slot, Trace
from porter.verify.run import Frame, Matched, Named, Witness
from porter.verify.sides import Side
from porter.verify.values import Arguments, form_of


class Recorder(Witness):
    """Fills `trace`. A call that raises takes its output from `fallback`, an earlier run on real values."""

    def __init__(self, side: Side, trace: Trace, archive: Archive, fallback: Trace | None) -> None:
        self._side, self._trace, self._archive, self._fallback = side, trace, archive, fallback
        self.calls = trace["calls"]
        self._clock = count()
        self._any_random = False

    def inputs(self, frame: Frame, arguments: Arguments, tensors: Named) -> Matched:
        is_plain = self._trace["probe"] == "plain"
        call = self._trace["calls"][frame.key] = Call(
            layer=frame.layer,
            parent=frame.parent.key if frame.parent else None,
            children=frame.children,
            entered=next(self._clock),
            left=0,
            inputs=[],
            outputs=[],
            input_form=form_of(list(arguments.split())),
            output_form=None,
            options=arguments.options(),
            called_at=calling_line() if is_plain else "",
            functions=[],
            random=False,
            in_place=False,
            tied=False,
            tracked=frame.tracked,
            gradients=None,
            raised=False,
            failure="",
            gradient_failure="",
        )
        call["inputs"] = [self._slot(name, tensor, frame.parent, frame) for name, tensor in tensors]
        return [(f"{frame.key} in {index}", slot) for index, slot in enumerate(call["inputs"])]

    def outputs(self, frame: Frame, output: Any, tensors: Named, in_place: bool) -> Matched:
        call = self.calls[frame.key]
        call["outputs"] = [self._slot(name, tensor, frame, frame.parent) for name, tensor in tensors]
        call["output_form"], call["left"] = form_of(output), next(self._clock)
        call["random"], call["in_place"] = frame.random, in_place
        return [(f"{frame.key} out {index}", slot) for index, slot in enumerate(call["outputs"])]

    def _slot(self, name: str, tensor: Any, producer: Frame | None, consumer: Frame | None) -> Slot:
        array, probe = to_numpy(tensor), self._trace["probe"]
        random = bool(producer and producer.random)
        self._any_random |= random
        slot = Slot(
            name=name,
            dtype=dtype_name(tensor),
            stored=self._archive.put(array),
            feed="same",
            differentiable=False,
            random=self._any_random if probe == "plain" else random,
        )
        if probe == "plain" or not probes.is_float(array):
            return slot
        is_data = probes.looks_like_data(array)
        slot["differentiable"] = self._side.is_differentiable(tensor) if producer else is_data or _is_image(array)
        is_finite = bool(np.isfinite(array).all())
        if is_finite and (is_data or slot["differentiable"]):
            # A layer that only ever gets values of one sign is not asked about the other.
            slot["feed"] = "positive" if array.size and array.min() >= 0 and array.any() else "signed"
        if producer and probe != "real" and np.isnan(array).any():
            self.calls[producer.key]["failure"] = "it gives NaN on generated values"
        if consumer and (probe == "real" or slot["feed"] == "same") and probes.has_ties(array):
            self.calls[consumer.key]["tied"] = True
        return slot

    def function(self, frame: Frame, name: str) -> None:
        if name not in (functions := self.calls[frame.key]["functions"]):
            functions.append(name)

    def wants_gradients(self, frame: Frame) -> bool:
        if not frame.random:
            self.calls[frame.key]["gradients"] = {}
        return not frame.random

    def gradient(self, frame: Frame, label: str, array: Any) -> None:
        gradients = self.calls[frame.key]["gradients"]
        assert gradients is not None
        gradients[label] = self._archive.put(array)

    def gradients_done(self, frame: Frame, failure: str, missing: list[str]) -> None:
        if failure:
            self.calls[frame.key]["gradients"], self.calls[frame.key]["gradient_failure"] = None, failure

    def failed(self, frame: Frame, failure: str) -> None:
        call = self.calls[frame.key]
        call["raised"] = True
        call["failure"], call["left"] = failure or "a layer inside it raised", next(self._clock)
        if self._fallback and (earlier := self._fallback["calls"].get(frame.key)):
            call["outputs"], call["output_form"] = earlier["outputs"], earlier["output_form"]


def _is_image(array: Any) -> bool:
    """Whole numbers, but too many different ones for a mask."""
    return bool(np.isfinite(array).all() and np.unique(array).size > 3)


@dataclass
class Observation:
    """One tensor that a call's own code produced."""

    label: str
    kind: Literal["input", "output", "gradient"]  # an input is that of a child
    about: str  # the call that takes or returns it
    dtype: str
    difference: Difference | None  # None if it is random
    moments: list[float] = field(default_factory=list)
    is_absent: bool = False


@dataclass
class Outcome:
    """How one call compares."""

    frame: Frame
    options: dict[str, Any]
    called_at: str
    observations: list[Observation] = field(default_factory=list)
    count_differs: str = ""  # it takes or returns another number of tensors
    returned: bool = False
    crash: str = ""
    differentiated: bool = False
    gradient_crash: str = ""


class Follower(Witness):
    """Compares a run with `trace`. Without `atol` it is the original's own run in float64, so dtypes may differ."""

    def __init__(
        self, trace: Trace, archive: Archive, atol: Callable[[str], float] | None = None, only_random: bool = False
    ) -> None:
        self._trace, self._archive, self._only_random = trace, archive, only_random
        self._atol, self._checks_dtypes = atol or (lambda layer: 0.0), atol is not None
        self.calls = trace["calls"]
        self.outcomes: dict[str, Outcome] = {}

    def inputs(self, frame: Frame, arguments: Arguments, tensors: Named) -> Matched:
        line = calling_line() if self._trace["probe"] in ("plain", "real") else ""
        self.outcomes[frame.key] = Outcome(frame, arguments.options(), line)
        return self._match(frame, frame.parent, "input", tensors)

    def outputs(self, frame: Frame, output: Any, tensors: Named, in_place: bool) -> Matched:
        self.outcomes[frame.key].returned = True
        return self._match(frame, frame, "output", tensors)

    def _match(self, frame: Frame, owner: Frame | None, kind: Literal["input", "output"], tensors: Named) -> Matched:
        if (call := self.calls.get(frame.key)) is None:
            return None
        slots = call["inputs"] if kind == "input" else call["outputs"]
        if len(slots) != len(tensors):
            verb = "takes" if kind == "input" else "returns"
            self.outcomes[frame.key].count_differs = f"{verb} {len(tensors)} tensors, the original {len(slots)}"
            return None
        places = {slot["name"]: index for index, slot in enumerate(slots)}
        by_name = len(places) == len(slots) and set(places) == {name for name, _ in tensors}
        order = [places[name] for name, _ in tensors] if by_name else range(len(slots))
        matched = [(f"{frame.key} {kind.removesuffix('put')} {index}", slots[index]) for index in order]
        if owner:
            for (label, slot), (_, tensor) in zip(matched, tensors, strict=True):
                seen = Observation(label, kind, frame.key, slot["dtype"], None)
                self._compare(seen, slot, tensor, self._atol(owner.layer))
                self.outcomes[owner.key].observations.append(seen)
        return matched

    def _compare(self, seen: Observation, slot: Slot, tensor: Any, atol: float) -> None:
        if self._only_random and not slot["random"]:
            return
        expected, actual, dtype = self._archive.get(slot["stored"]), to_numpy(tensor), dtype_name(tensor)
        if slot["random"]:
            if expected.shape == actual.shape:
                seen.moments = moments(expected, actual)
        else:
            seen.difference = compare(expected, actual, atol)
        is_index = seen.kind == "input" and "int" in dtype and "int" in slot["dtype"]
        if self._checks_dtypes and dtype != slot["dtype"] and not is_index:
            seen.difference = seen.difference or Difference()
            if not seen.difference.problem:
                seen.difference.problem, seen.difference.detail = "dtype", f"is {dtype}, the original {slot['dtype']}"

    def wants_gradients(self, frame: Frame) -> bool:
        call = self.calls[frame.key]
        return call["gradients"] is not None and not call["failure"] and self.is_aligned(frame)

    def is_aligned(self, frame: Frame) -> bool:
        """Whether its own code is the same part of the model on both sides."""
        children = sorted(frame.children)
        if frame.key not in self.calls or children != sorted(self.calls[frame.key]["children"]):
            return False
        return not any(self.outcomes[key].count_differs for key in (frame.key, *children))

    def gradient(self, frame: Frame, label: str, array: Any) -> None:
        call = self.calls[frame.key]
        stored = (call["gradients"] or {}).get(label)
        expected = self._archive.get(stored) if stored else np.zeros_like(array)
        difference = compare(expected, np.zeros_like(expected) if array is None else array, self._atol(frame.layer))
        dtype = next((slot["dtype"] for slot in call["outputs"] if "float" in slot["dtype"]), "float32")
        seen = Observation(f"{frame.key} gradient {label}", "gradient", frame.key, dtype, difference)
        seen.is_absent = array is None or not array.any()
        self.outcomes[frame.key].observations.append(seen)

    def gradients_done(self, frame: Frame, failure: str, missing: list[str]) -> None:
        outcome = self.outcomes[frame.key]
        outcome.differentiated, outcome.gradient_crash = not failure, failure
        for label in [] if failure else missing:
            if label in (self.calls[frame.key]["gradients"] or {}):
                self.gradient(frame, label, None)

    def failed(self, frame: Frame, failure: str) -> None:
        self.outcomes[frame.key].crash = failure
