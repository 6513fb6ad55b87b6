"""The two ways to watch a run: record it, or compare it with a recording."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from porter.runtime.adapters import Adapter
from porter.runtime.arguments import NamedArguments, PlainOption, form_of
from porter.runtime.differences import Difference, compare
from porter.runtime.distributions import Moments, moments
from porter.runtime.sites import calling_line
from porter.runtime.tensors import Array, Nested, Tensor, dtype_name, to_numpy
from porter.verify import probes
from porter.verify.archive import Archive
from porter.verify.records import CallRecord, Direction, TensorRecord, Trace, tensor_label

NamedTensors = list[tuple[str, Tensor]]
_RUNNER = "porter.verify.runner"


@dataclass
class OpenCall:
    """A call in progress."""

    key: str
    layer: str
    parent: "OpenCall | None"
    tracked: bool  # gradients are on
    total: Tensor | None = None  # its backward pass sends gradients into all that the call's own code has produced
    children: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # labels of the tensors that its own code was given
    random: bool = False
    recovered: bool = False  # a child raised, and the original's output was used instead


class Match(NamedTuple):
    """A live tensor with its counterpart in the recording."""

    label: str
    record: TensorRecord
    tensor: Tensor


class Witness(ABC):
    """`inputs` and `outputs` give None where the recording has no counterparts."""

    @abstractmethod
    def inputs(self, call: OpenCall, arguments: NamedArguments, tensors: NamedTensors) -> list[Match] | None: ...

    @abstractmethod
    def outputs(self, call: OpenCall, output: Nested, tensors: NamedTensors, in_place: bool) -> list[Match] | None: ...

    @abstractmethod
    def wants_gradients(self, call: OpenCall) -> bool: ...

    @abstractmethod
    def gradient(self, call: OpenCall, label: str, array: Array) -> None: ...

    @abstractmethod
    def gradients_done(self, call: OpenCall, failure: str, missing: list[str]) -> None:
        """`missing` are the labels that got no gradient."""

    @abstractmethod
    def failed(self, call: OpenCall, failure: str) -> None:
        """The call raised. `failure` is empty if the error came from a child."""

    def function(self, call: OpenCall, name: str) -> None:  # noqa: B027
        """The layer's own code called a function of the framework."""


class Recorder(Witness):
    """Fills `trace`. A call that raises takes its output from `fallback`, an earlier run on real values."""

    def __init__(self, adapter: Adapter, trace: Trace, archive: Archive, fallback: Trace | None) -> None:
        self._adapter, self._trace, self._archive, self._fallback = adapter, trace, archive, fallback
        self._calls = trace.calls
        self._clock = count()
        self._has_drawn = False

    def inputs(self, call: OpenCall, arguments: NamedArguments, tensors: NamedTensors) -> list[Match]:
        args, kwargs = arguments.split()
        record = self._calls[call.key] = CallRecord(
            layer=call.layer,
            parent=call.parent.key if call.parent else None,
            children=call.children,
            entered=next(self._clock),
            input_form=form_of([list(args), kwargs]),
            options=arguments.options(),
            called_at=calling_line(up_to_module=_RUNNER) if self._trace.probe == "plain" else "",
            tracked=call.tracked,
        )
        record.inputs = [self._record(name, tensor, producer=call.parent, consumer=call) for name, tensor in tensors]
        return _in_order(call, "in", record.inputs, tensors)

    def outputs(self, call: OpenCall, output: Nested, tensors: NamedTensors, in_place: bool) -> list[Match]:
        record = self._calls[call.key]
        record.outputs = [self._record(name, tensor, producer=call, consumer=call.parent) for name, tensor in tensors]
        record.output_form = form_of(output)
        record.left = next(self._clock)
        record.random, record.in_place = call.random, in_place
        return _in_order(call, "out", record.outputs, tensors)

    def _record(self, name: str, tensor: Tensor, producer: OpenCall | None, consumer: OpenCall | None) -> TensorRecord:
        array, probe = to_numpy(tensor), self._trace.probe
        record = TensorRecord(name, dtype_name(tensor), self._archive.put(array))
        record.random = bool(producer and producer.random)
        if probe == "plain":  # nothing is cut, so chance reaches every tensor after the first draw
            self._has_drawn = record.random = self._has_drawn or record.random
            return record
        if array.dtype.kind != "f":
            return record
        self._choose_feed(record, array, tensor if producer else None)
        if producer and probe != "real" and np.isnan(array).any():
            self._calls[producer.key].failure = "it gives NaN on generated values"
        keeps_values = probe == "real" or record.feed == "same"
        if consumer and keeps_values and probes.has_ties(array):
            self._calls[consumer.key].tied = True
        return record

    def _choose_feed(self, record: TensorRecord, array: Array, produced: Tensor | None) -> None:
        """`produced` is None for an input of the model, which no autograd graph can tell about."""
        is_data = probes.looks_like_data(array)
        if produced is None:
            record.differentiable = is_data or probes.looks_like_an_image(array)
        else:
            record.differentiable = self._adapter.is_differentiable(produced)
        if (is_data or record.differentiable) and np.isfinite(array).all():
            # A layer that only ever gets values of one sign is not asked about the other.
            is_positive = array.any() and array.min() >= 0
            record.feed = "positive" if is_positive else "signed"

    def function(self, call: OpenCall, name: str) -> None:
        functions = self._calls[call.key].functions
        if name not in functions:
            functions.append(name)

    def wants_gradients(self, call: OpenCall) -> bool:
        if call.random:
            return False
        self._calls[call.key].gradients = {}
        return True

    def gradient(self, call: OpenCall, label: str, array: Array) -> None:
        gradients = self._calls[call.key].gradients
        assert gradients is not None
        gradients[label] = self._archive.put(array)

    def gradients_done(self, call: OpenCall, failure: str, missing: list[str]) -> None:
        if failure:
            record = self._calls[call.key]
            record.gradients, record.gradient_failure = None, failure

    def failed(self, call: OpenCall, failure: str) -> None:
        record = self._calls[call.key]
        record.raised, record.failure = True, failure or "a layer inside it raised"
        record.left = next(self._clock)
        if self._fallback and (earlier := self._fallback.calls.get(call.key)):
            record.outputs, record.output_form = earlier.outputs, earlier.output_form


def _in_order(call: OpenCall, direction: Direction, records: list[TensorRecord], tensors: NamedTensors) -> list[Match]:
    return [
        Match(tensor_label(call.key, direction, index), records[index], tensor)
        for index, (_, tensor) in enumerate(tensors)
    ]


def _by_name_or_in_order(
    call: OpenCall, direction: Direction, records: list[TensorRecord], tensors: NamedTensors
) -> list[Match]:
    positions = {record.name: index for index, record in enumerate(records)}
    if len(positions) != len(records) or positions.keys() != {name for name, _ in tensors}:
        return _in_order(call, direction, records, tensors)
    return [
        Match(tensor_label(call.key, direction, positions[name]), records[positions[name]], tensor)
        for name, tensor in tensors
    ]


@dataclass
class Observation:
    """One tensor that a call's own code produced."""

    label: str
    kind: Literal["input", "output", "gradient"]  # an input is that of a child
    about: str  # the call that takes or returns it
    dtype: str
    difference: Difference | None = None  # None if it is random
    moments: Moments | None = None
    is_absent: bool = False


@dataclass
class Outcome:
    """How one call compares."""

    call: OpenCall
    options: dict[str, PlainOption]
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
        self._atol = atol or (lambda layer: 0.0)
        self._checks_dtypes = atol is not None
        self._calls = trace.calls
        self.outcomes: dict[str, Outcome] = {}

    def inputs(self, call: OpenCall, arguments: NamedArguments, tensors: NamedTensors) -> list[Match] | None:
        line = calling_line(up_to_module=_RUNNER) if self._trace.probe in ("plain", "real") else ""
        self.outcomes[call.key] = Outcome(call, arguments.options(), line)
        matches = self._match(call, "in", tensors)
        if matches and call.parent:
            self._observe(call.parent, "input", call.key, matches)
        return matches

    def outputs(self, call: OpenCall, output: Nested, tensors: NamedTensors, in_place: bool) -> list[Match] | None:
        self.outcomes[call.key].returned = True
        matches = self._match(call, "out", tensors)
        if matches:
            self._observe(call, "output", call.key, matches)
        return matches

    def _match(self, call: OpenCall, direction: Direction, tensors: NamedTensors) -> list[Match] | None:
        recorded = self._calls.get(call.key)
        if recorded is None:
            return None
        verb, records = ("takes", recorded.inputs) if direction == "in" else ("returns", recorded.outputs)
        if len(records) != len(tensors):
            self.outcomes[call.key].count_differs = f"{verb} {len(tensors)} tensors, the original {len(records)}"
            return None
        return _by_name_or_in_order(call, direction, records, tensors)

    def _observe(self, producer: OpenCall, kind: Literal["input", "output"], about: str, matches: list[Match]) -> None:
        for match in matches:
            seen = Observation(match.label, kind, about, match.record.dtype)
            if match.record.random or not self._only_random:
                self._measure(seen, match, self._atol(producer.layer))
            if self._checks_dtypes:
                _check_dtype(seen, dtype_name(match.tensor))
            self.outcomes[producer.key].observations.append(seen)

    def _measure(self, seen: Observation, match: Match, atol: float) -> None:
        expected, actual = self._archive.get(match.record.stored), to_numpy(match.tensor)
        if not match.record.random:
            seen.difference = compare(expected, actual, atol)
        elif expected.shape == actual.shape:
            seen.moments = moments(expected, actual)

    def wants_gradients(self, call: OpenCall) -> bool:
        recorded = self._calls[call.key]
        return recorded.gradients is not None and not recorded.failure and self.is_aligned(call)

    def is_aligned(self, call: OpenCall) -> bool:
        """Whether its own code is the same part of the model on both sides."""
        recorded = self._calls.get(call.key)
        if recorded is None or sorted(call.children) != sorted(recorded.children):
            return False
        return not any(self.outcomes[key].count_differs for key in (call.key, *call.children))

    def gradient(self, call: OpenCall, label: str, array: Array | None) -> None:
        """A gradient that one side lacks counts as zero."""
        recorded = self._calls[call.key]
        stored = (recorded.gradients or {}).get(label)
        expected = self._archive.get(stored) if stored else np.zeros_like(array)
        actual = np.zeros_like(expected) if array is None else array
        dtype = next((output.dtype for output in recorded.outputs if "float" in output.dtype), "float32")
        seen = Observation(f"{call.key} gradient {label}", "gradient", call.key, dtype)
        seen.difference = compare(expected, actual, self._atol(call.layer))
        seen.is_absent = not actual.any()
        self.outcomes[call.key].observations.append(seen)

    def gradients_done(self, call: OpenCall, failure: str, missing: list[str]) -> None:
        outcome = self.outcomes[call.key]
        outcome.differentiated, outcome.gradient_crash = not failure, failure
        if failure:
            return
        for label in missing:
            if label in (self._calls[call.key].gradients or {}):
                self.gradient(call, label, None)

    def failed(self, call: OpenCall, failure: str) -> None:
        self.outcomes[call.key].crash = failure


def _check_dtype(seen: Observation, dtype: str) -> None:
    is_index = seen.kind == "input" and "int" in dtype and "int" in seen.dtype  # MindSpore wants int32 in places
    if dtype == seen.dtype or is_index:
        return
    seen.difference = seen.difference or Difference()
    if not seen.difference.problem:
        seen.difference.problem = "dtype"
        seen.difference.detail = f"is {dtype}, the original {seen.dtype}"
