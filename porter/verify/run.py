"""One run of a model, with its layers cut apart.

At each boundary between layers, the tensors are first shown to a witness and then replaced by those of the
original. So a layer's own code sees the same values on both sides, whatever its children and the layers
before it do, and an error cannot spread. The cut also ends the autograd graph: when a layer returns,
generated gradients are sent into all that its own code produced, and collected from all that it was given.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from porter.runtime.adapters import Adapter
from porter.runtime.arguments import NamedArguments, fill_form
from porter.runtime.failures import describe_failure
from porter.runtime.layers import LayerCall
from porter.runtime.tensors import Array, Nested, Shape, Tensor, dtype_name, to_numpy
from porter.runtime.values import Undo, replace_tensors, results_in, tensors_in
from porter.runtime.watching import Monitor
from porter.verify import probes
from porter.verify.archive import Archive, ArchiveError
from porter.verify.heap import HeapTrimmer
from porter.verify.records import CallRecord, Trace, call_key, tensor_label
from porter.verify.witnesses import Match, OpenCall, Witness


class WeightCopy(NamedTuple):
    """A tensor that stands for a parameter of the original."""

    tensor: Tensor
    to_original_layout: Callable[[Array], Array]


Trainables = Mapping[str, Sequence[WeightCopy]]  # by the original's keys


class _ChangedInPlace(NamedTuple):
    callers: Tensor  # what the caller passed
    substitute: Tensor  # what the layer got in its place, and changed


@dataclass
class _BackwardPass:
    call: OpenCall
    received: set[str] = field(default_factory=set)  # the labels that got a gradient


class Recomputed(Exception):
    """A layer was called during a backward pass."""


class CutRun:
    """`trainables` has, for each layer's path, the parameters inside it."""

    def __init__(
        self,
        adapter: Adapter,
        trace: Trace,
        archive: Archive,
        witness: Witness,
        trainables: Mapping[str, Trainables],
        monitor: Monitor,
    ) -> None:
        self._adapter, self._trace, self._archive = adapter, trace, archive
        self._witness, self._trainables, self._monitor = witness, trainables, monitor
        self._isolates = trace.probe != "plain"
        self._anchor = adapter.anchor()
        self._counts: Counter[str] = Counter()
        self._current: OpenCall | None = None
        self._backward: _BackwardPass | None = None
        self._random_state = adapter.random_state()
        self._drawing: set[str] = set()  # a layer's later call may use what an earlier one drew and kept
        self._reported: BaseException | None = None
        self._in_users_code = False
        self._heap = HeapTrimmer()

    def note_function(self, name: str) -> None:
        if self._current and self._in_users_code:
            self._witness.function(self._current, name)

    # The forward pass

    def handle(self, held: LayerCall) -> Nested:
        if self._backward:
            raise Recomputed("it runs layers again during the backward pass")
        parent = self._current
        self._leave_users_code()
        call = OpenCall(call_key(held.path, self._counts[held.path]), held.path, parent, self._adapter.is_tracking())
        call.random = held.path in self._drawing
        self._counts[held.path] += 1
        if parent:
            parent.children.append(call.key)
        self._monitor.enter(held.path)
        try:
            output = self._run_layer(call, held)
        finally:
            self._current, self._in_users_code = parent, True
            if parent:
                self._monitor.enter(parent.layer)
        if parent:
            self._stop_where_the_original_did(parent)
        return output

    def _stop_where_the_original_did(self, call: OpenCall) -> None:
        """Generated values that made PyTorch raise can make a MindSpore kernel abort the whole process."""
        recorded = self._trace.calls.get(call.key)
        if recorded and recorded.raised and len(call.children) >= len(recorded.children):
            raise RuntimeError("the original raised here")

    def _leave_users_code(self) -> None:
        self._in_users_code = False
        state = self._adapter.random_state()
        if state != self._random_state and self._current:
            self._current.random = True
            self._drawing.add(self._current.layer)
        self._random_state = state

    def _run_layer(self, call: OpenCall, held: LayerCall) -> Nested:
        arguments = NamedArguments(getattr(type(held.layer), self._adapter.method), held.args, held.kwargs)
        matches = self._witness.inputs(call, arguments, list(tensors_in(arguments.named)))
        if not self._isolates or matches is None:
            matches = []
        undo: Undo = []
        substitutes = self._cut_inputs(call, matches)
        if substitutes:
            replace_tensors(arguments.named, iter(substitutes), undo)
        versions = [self._adapter.version(tensor) for tensor in substitutes]
        held.args, held.kwargs = arguments.split()
        self._current, self._in_users_code = call, True
        try:
            self._stop_where_the_original_did(call)
            output = held.run()
            self._adapter.wait()  # in a process that has run MindSpore before, kernels and their errors lag behind
        except ArchiveError:
            raise
        except (Exception, SystemExit) as error:
            self._leave_users_code()
            return self._recover(call, error)
        else:
            self._leave_users_code()
            changed = [
                _ChangedInPlace(match.tensor, substitute)
                for match, substitute, version in zip(matches, substitutes, versions, strict=True)
                if self._adapter.version(substitute) != version
            ]
            return self._finish(call, output, changed)
        finally:
            for step in undo:
                step()

    def _cut_inputs(self, call: OpenCall, matches: list[Match]) -> list[Tensor]:
        if matches and call.parent and self._trace.calls[call.key].tracked:
            self._tap(call.parent, matches)
        return [self._substitute(call, match) for match in matches]

    def _finish(self, call: OpenCall, output: Nested, changed: list[_ChangedInPlace]) -> Nested:
        produced = tensors_in(output) if call.parent else results_in(output)
        matches = self._witness.outputs(call, output, list(produced), bool(changed))
        if not self._isolates or matches is None:
            return output
        self._tap(call, matches)
        if self._trace.with_gradients and call.tracked and self._witness.wants_gradients(call):
            self._differentiate(call)
        call.total = None
        if call.parent is None:
            return output
        was_tracked = self._trace.calls[call.key].tracked
        substitutes = []
        for match in matches:
            # Where the original ran the layer without gradients, a port that does not is at fault in the parent.
            leaks_gradient = not was_tracked and self._adapter.is_differentiable(match.tensor)
            substitutes.append(self._substitute(call.parent, match, leaks_gradient))
        for change in changed:
            self._show_to_caller(change, matches, substitutes)
        return replace_tensors(output, iter(substitutes))

    def _show_to_caller(self, change: _ChangedInPlace, outputs: list[Match], substitutes: list[Tensor]) -> None:
        """Repeat an in-place change on the caller's own tensor, which then also stands for that output."""
        returned_at = [index for index, match in enumerate(outputs) if match.tensor is change.substitute]
        if returned_at:
            value = substitutes[returned_at[0]]
        else:
            value = self._adapter.tensor(to_numpy(change.substitute), dtype_name(change.substitute))
        if value.shape != change.callers.shape:
            return
        self._adapter.write_tracked(change.callers, value)
        for index in returned_at:
            substitutes[index] = change.callers

    def _recover(self, call: OpenCall, error: BaseException) -> Nested:
        """Carry on with the original's output, so that one crash does not hide the layers after it."""
        is_a_childs = error is self._reported or call.recovered
        self._witness.failed(call, "" if is_a_childs else describe_failure(error))
        self._reported = error
        recorded = self._trace.calls.get(call.key)
        if not (self._isolates and call.parent and recorded and recorded.output_form):
            raise error
        call.parent.recovered = True
        self._skip_calls(recorded)
        substitutes = [
            self._substitute(call.parent, Match(tensor_label(call.key, "out", index), record, None))
            for index, record in enumerate(recorded.outputs)
        ]
        return fill_form(recorded.output_form, iter(substitutes))

    def _skip_calls(self, recorded: CallRecord) -> None:
        for key in recorded.children:
            path, _, number = key.rpartition("#")
            self._counts[path] = max(self._counts[path], int(number) + 1)
            self._skip_calls(self._trace.calls[key])

    def _substitute(self, consumer: OpenCall, match: Match, force_gradient: bool = False) -> Tensor:
        """The recorded or generated values for a tensor. Their gradient is reported under the match's label."""
        record, dtype = match.record, match.record.dtype
        if match.tensor is not None and "int" in dtype and "int" in dtype_name(match.tensor):
            dtype = dtype_name(match.tensor)  # MindSpore wants int32 in places
        if self._trace.probe == "real" or record.feed == "same":
            array = self._archive.get(record.stored)
        else:
            seed = f"{self._trace.mode} {match.label}"
            array = probes.generated(self._trace.probe, seed, record.shape, record.feed == "positive")
        self._heap.passed(array.nbytes)
        tensor = self._adapter.tensor(array, dtype)
        is_differentiable = (record.differentiable or force_gradient) and "float" in dtype
        if not (is_differentiable and self._adapter.is_tracking()):
            return tensor
        consumer.sources.append(match.label)
        take_once = [tensor].pop  # so that the graph keeps nothing
        return self._adapter.source(self._anchor, take_once, partial(self._receive, match.label))

    # The backward pass of one call

    def _tap(self, producer: OpenCall, matches: list[Match]) -> None:
        """Arrange for a generated gradient to flow into each of these tensors."""
        if not self._adapter.is_tracking():
            return
        for label, _, tensor in matches:
            if self._adapter.is_differentiable(tensor) and "float" in dtype_name(tensor):
                make = partial(self._generated_gradient, label, tuple(tensor.shape), dtype_name(tensor))
                total = self._anchor if producer.total is None else producer.total
                producer.total = self._adapter.tap(total, tensor, make)

    def _generated_gradient(self, label: str, shape: Shape, dtype: str) -> Tensor:
        return self._adapter.tensor(probes.normal(f"{self._trace.mode} into {label}", shape), dtype)

    def _receive(self, label: str, gradient: Tensor) -> None:
        if self._backward is None:
            return  # the model is taking a gradient of its own
        array = to_numpy(gradient)
        self._heap.passed(array.nbytes)
        self._report_gradient(self._backward, label, probes.folded(array))

    def _report_gradient(self, backward: _BackwardPass, label: str, array: Array) -> None:
        backward.received.add(label)
        self._witness.gradient(backward.call, label, array)

    def _differentiate(self, call: OpenCall) -> None:
        weights = {f"weight {key}": copies for key, copies in self._trainables.get(call.layer, {}).items()}
        self._backward = backward = _BackwardPass(call)
        failure = ""
        try:
            if call.total is not None:
                self._run_backward(backward, weights)
        except ArchiveError:
            raise
        except Exception as error:
            failure = describe_failure(error)
        finally:
            self._backward = None
        missing = [label for label in (*call.sources, *weights) if label not in backward.received]
        self._witness.gradients_done(call, failure, missing)

    def _run_backward(self, backward: _BackwardPass, weights: Trainables) -> None:
        tensors = [copy.tensor for copies in weights.values() for copy in copies]
        gradients = iter(self._adapter.gradients(backward.call.total, [self._anchor, *tensors])[1:])
        for label, copies in weights.items():
            parts = []
            for copy in copies:
                if (gradient := next(gradients)) is not None:
                    parts.append(probes.folded(copy.to_original_layout(to_numpy(gradient))))
            if parts:
                self._report_gradient(backward, label, sum(parts))
