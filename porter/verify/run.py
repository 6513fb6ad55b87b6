"""One run of a model, with its layers cut apart.

At each boundary between layers, the tensors are first shown to a witness and then replaced by those of the
original. So a layer's own code sees the same values on both sides, whatever its children and the layers
before it do, and an error cannot spread. The cut also ends the autograd graph: when a layer returns,
generated gradients are sent into all that its own code produced, and collected from all that it was given.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from porter.runtime import describe_failure, to_numpy
from porter.runtime.tensors import dtype_name
from porter.verify import probes, values
from porter.verify.archive import Archive, ArchiveError, stored_shape
from porter.verify.heap import HeapTrimmer
from porter.verify.metrics import folded
from porter.verify.records import Call, Slot, Trace
from porter.verify.sides import Side

Named = list[tuple[str, Any]]
# Each tensor's slot in the recording, with that slot's label; None where the recording has no counterpart.
Matched = list[tuple[str, Slot]] | None
# The tensors that stand for a parameter of the original, each with the way back to the original's layout.
Parameters = Mapping[str, Sequence[tuple[Any, Callable[[Any], Any]]]]


@dataclass
class Frame:
    """A call in progress."""

    key: str
    layer: str
    parent: "Frame | None"
    tracked: bool
    total: Any = None
    children: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    random: bool = False
    recovered: bool = False  # a child raised, and the original's output was used instead


class Witness(ABC):
    """Records a run, or compares it with a recorded one."""

    calls: Mapping[str, Call]

    @abstractmethod
    def inputs(self, frame: Frame, arguments: values.Arguments, tensors: Named) -> Matched: ...

    @abstractmethod
    def outputs(self, frame: Frame, output: Any, tensors: Named, in_place: bool) -> Matched: ...

    @abstractmethod
    def wants_gradients(self, frame: Frame) -> bool: ...

    @abstractmethod
    def gradient(self, frame: Frame, label: str, array: Any) -> None: ...

    @abstractmethod
    def gradients_done(self, frame: Frame, failure: str, missing: list[str]) -> None:
        """`missing` are the labels that got no gradient."""

    @abstractmethod
    def failed(self, frame: Frame, failure: str) -> None:
        """The call raised. `failure` is empty if the error came from a child."""

    def function(self, frame: Frame, name: str) -> None:  # noqa: B027
        """The layer's own code called a function of the framework."""


class _Recomputed(Exception):
    """A layer was called during a backward pass."""


class Run:
    def __init__(
        self,
        side: Side,
        trace: Trace,
        archive: Archive,
        witness: Witness,
        paths: Mapping[int, str],
        parameters: Callable[[str], Parameters],
        on_layer: Callable[[str], None],
    ) -> None:
        self._side, self._trace, self._archive, self._witness = side, trace, archive, witness
        self._paths, self._parameters, self._on_layer = paths, parameters, on_layer
        self._isolates = trace["probe"] != "plain"
        self._anchor = side.anchor()
        self._counts: Counter[str] = Counter()
        self._frame: Frame | None = None
        self._backward: tuple[Frame, set[str]] | None = None
        self._random_state = side.random_state()
        self._drawing: set[str] = set()  # a later call may use what an earlier one drew and kept
        self._reported: BaseException | None = None
        self._in_users_code = False
        self._heap = HeapTrimmer()

    def note_function(self, name: str) -> None:
        if self._frame and self._in_users_code:
            self._witness.function(self._frame, name)

    def handle(self, call: Any, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        path = self._paths.get(id(layer))
        if path is None:
            return call(layer, *args, **kwargs)
        if self._backward:
            raise _Recomputed("it runs layers again during the backward pass")
        parent = self._frame
        self._leave_users_code()
        frame = Frame(f"{path}#{self._counts[path]}", path, parent, self._side.is_tracking())
        frame.random = path in self._drawing
        self._counts[path] += 1
        if parent:
            parent.children.append(frame.key)
        self._on_layer(path)
        try:
            output = self._call(
                frame, call, layer, values.Arguments(getattr(type(layer), self._side.method), args, kwargs)
            )
        finally:
            self._frame, self._in_users_code = parent, True
            if parent:
                self._on_layer(parent.layer)
        if parent:
            self._stop_where_the_original_did(parent)
        return output

    def _stop_where_the_original_did(self, frame: Frame) -> None:
        """Generated values that made PyTorch raise can make a MindSpore kernel abort the whole process."""
        recorded = self._witness.calls.get(frame.key)
        if recorded and recorded["raised"] and len(frame.children) >= len(recorded["children"]):
            raise RuntimeError("the original raised here")

    def _leave_users_code(self) -> None:
        self._in_users_code = False
        state = self._side.random_state()
        if state != self._random_state and self._frame:
            self._frame.random = True
            self._drawing.add(self._frame.layer)
        self._random_state = state

    def _call(self, frame: Frame, call: Any, layer: Any, arguments: values.Arguments) -> Any:
        given = list(values.tensors_in(arguments.named))
        matched = self._witness.inputs(frame, arguments, given)
        undo: values.Undo = []
        fed = [tensor for _, tensor in given]
        if self._isolates and matched is not None:
            fed = self._cut(frame.parent, frame, given, matched)
            values.replace_tensors(arguments.named, iter(fed), undo)
        versions = [self._side.version(tensor) for tensor in fed] if self._isolates else []
        args, kwargs = arguments.split()
        self._frame, self._in_users_code = frame, True
        try:
            self._stop_where_the_original_did(frame)
            output = call(layer, *args, **kwargs)
        except ArchiveError:
            raise
        except (Exception, SystemExit) as error:
            self._leave_users_code()
            return self._recover(frame, error)
        else:
            self._leave_users_code()
            changed = [
                (tensor, copy)
                for (_, tensor), copy, version in zip(given, fed, versions, strict=False)
                if copy is not tensor and self._side.version(copy) != version
            ]
            return self._finish(frame, output, changed)
        finally:
            for step in undo:
                step()

    def _finish(self, frame: Frame, output: Any, changed: list[tuple[Any, Any]]) -> Any:
        produced = list(values.tensors_in(output) if frame.parent else values.results_in(output))
        matched = self._witness.outputs(frame, output, produced, bool(changed))
        if not self._isolates or matched is None:
            return output
        self._tap(frame, produced, matched)
        if self._trace["with_gradients"] and frame.tracked and self._witness.wants_gradients(frame):
            self._differentiate(frame)
        frame.total = None
        if frame.parent is None:
            return output
        was_tracked = self._witness.calls[frame.key]["tracked"]
        fed = [
            # Where the original ran the layer without gradients, a port that does not is at fault in the parent.
            self._feed(frame.parent, label, slot, tensor, not was_tracked and self._side.is_differentiable(tensor))
            for (_, tensor), (label, slot) in zip(produced, matched, strict=True)
        ]
        for callers, copy in changed:  # the caller must see an in-place change
            places = [index for index, (_, tensor) in enumerate(produced) if tensor is copy]
            value = fed[places[0]] if places else self._side.tensor(to_numpy(copy), dtype_name(copy))
            if value.shape == callers.shape:
                self._side.overwrite(callers, value)
                fed = [callers if index in places else tensor for index, tensor in enumerate(fed)]
        return values.replace_tensors(output, iter(fed))

    def _recover(self, frame: Frame, error: BaseException) -> Any:
        """Carry on with the original's output, so that one crash does not hide the layers after it."""
        self._witness.failed(frame, "" if error is self._reported or frame.recovered else describe_failure(error))
        self._reported = error
        recorded = self._witness.calls.get(frame.key)
        if not (self._isolates and frame.parent and recorded and recorded["output_form"]):
            raise error
        frame.parent.recovered = True
        self._skip_calls(recorded)
        labels = [(f"{frame.key} out {index}", slot) for index, slot in enumerate(recorded["outputs"])]
        fed = [self._feed(frame.parent, label, slot, None) for label, slot in labels]
        return values.fill_form(recorded["output_form"], iter(fed))

    def _skip_calls(self, recorded: Call) -> None:
        for key in recorded["children"]:
            path, _, number = key.rpartition("#")
            self._counts[path] = max(self._counts[path], int(number) + 1)
            self._skip_calls(self._witness.calls[key])

    def _cut(self, producer: Frame | None, consumer: Frame, given: Named, matched: list[tuple[str, Slot]]) -> list[Any]:
        if producer and self._witness.calls[consumer.key]["tracked"]:
            self._tap(producer, given, matched)
        return [self._feed(consumer, *match, tensor) for (_, tensor), match in zip(given, matched, strict=True)]

    def _feed(self, consumer: Frame, label: str, slot: Slot, own: Any, differentiable: bool = False) -> Any:
        probe, shape, dtype = self._trace["probe"], stored_shape(slot["stored"]), slot["dtype"]
        if own is not None and "int" in dtype and "int" in dtype_name(own):
            dtype = dtype_name(own)  # MindSpore wants int32 in places
        if probe == "real" or slot["feed"] == "same":
            array = self._archive.get(slot["stored"])
        else:
            array = probes.generated(probe, f"{self._trace['mode']} {label}", shape, slot["feed"] == "positive")
        self._heap.passed(array.nbytes)
        tensor = [self._side.tensor(array, dtype)]  # in a list, so that the source can take it and keep nothing
        if not ((slot["differentiable"] or differentiable) and "float" in dtype and self._side.is_tracking()):
            return tensor.pop()
        consumer.sources.append(label)
        return self._side.source(self._anchor, tensor.pop, lambda gradient: self._receive(label, gradient))

    def _tap(self, frame: Frame, tensors: Named, matched: list[tuple[str, Slot]]) -> None:
        side = self._side
        for (_, tensor), (label, _) in zip(tensors, matched, strict=True):
            if side.is_tracking() and side.is_differentiable(tensor) and "float" in dtype_name(tensor):
                seed, shape, dtype = f"{self._trace['mode']} into {label}", tuple(tensor.shape), dtype_name(tensor)

                def make(seed: str = seed, shape: tuple[int, ...] = shape, dtype: str = dtype) -> Any:
                    return side.tensor(probes.normal(seed, shape), dtype)

                frame.total = side.tap(self._anchor if frame.total is None else frame.total, tensor, make)

    def _receive(self, label: str, gradient: Any) -> None:
        if self._backward:  # otherwise the model is taking a gradient of its own
            frame, received = self._backward
            received.add(label)
            array = to_numpy(gradient)
            self._heap.passed(array.nbytes)
            self._witness.gradient(frame, label, folded(array))

    def _differentiate(self, frame: Frame) -> None:
        parameters = self._parameters(frame.layer)
        tensors = [tensor for copies in parameters.values() for tensor, _ in copies]
        received: set[str] = set()
        self._backward = frame, received
        failure = ""
        try:
            if frame.total is not None:
                gradients = iter(self._side.gradients(frame.total, [self._anchor, *tensors])[1:])
                for key, copies in parameters.items():
                    found = [
                        back(to_numpy(g)) for (_, back), g in zip(copies, gradients, strict=False) if g is not None
                    ]
                    if found:
                        received.add(f"weight {key}")
                        self._witness.gradient(frame, f"weight {key}", sum(map(folded, found)))
        except ArchiveError:
            raise
        except Exception as error:
            failure = describe_failure(error)
        finally:
            self._backward = None
        labels = [*frame.sources, *(f"weight {key}" for key in parameters)]
        self._witness.gradients_done(frame, failure, [label for label in labels if label not in received])
