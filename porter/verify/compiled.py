"""A Cell in a graph against the same Cell run eagerly, and the first layer at which they part. It imports MindSpore."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import mindspore
import numpy as np

from porter.compat.frozen_values import NotCompilable
from porter.compat.graph_files import (
    FlatModel,
    OpenAxes,
    as_arrays,
    batch_axes,
    graph_runner,
    named_by_path,
    run_on_copies,
    with_longer_axes,
    write_mindir,
    write_onnx,
)
from porter.runtime.differences import compare
from porter.runtime.failures import is_users_file, one_line
from porter.runtime.layers import LayerCall, watching
from porter.runtime.paths import ROOT, join
from porter.runtime.tensors import Array, Layer, Nested, Tensor
from porter.runtime.values import map_tensors, tensor_list
from porter.runtime.watching import Monitor
from porter.verify.result import GraphForm, GraphOutcome
from porter.verify.tolerance import Tolerances

_Run = Callable[[Sequence[Tensor]], list[Array]]
_PLACE_IN_MESSAGE = re.compile(r"In file (.+?):(\d+).*\n\s*(.*)")


@dataclass
class CopiedCall:
    """One call of a layer, with its own copies of the tensors."""

    path: str
    layer: Layer
    args: Sequence[Nested]
    kwargs: dict[str, Nested] = field(default_factory=dict)

    def flat(self) -> FlatModel:
        return FlatModel(self.layer, self.args, self.kwargs)


def _copied(value: Nested) -> Nested:
    return map_tensors(value, lambda tensor: mindspore.Tensor(tensor.asnumpy().copy(), tensor.dtype))


def _child_calls(parent: CopiedCall) -> list[CopiedCall]:
    """The layers that its own code calls, in order."""
    calls: list[CopiedCall] = []
    depth = 0

    def note(call: LayerCall) -> Nested:
        nonlocal depth
        if depth == 1:
            calls.append(CopiedCall(join(parent.path, call.path), call.layer, _copied(call.args), _copied(call.kwargs)))
        depth += 1
        try:
            return call.run()
        finally:
            depth -= 1

    with watching(parent.layer, note):
        parent.layer(*_copied(parent.args), **_copied(parent.kwargs))
    return calls


def _with_gradients(flat: FlatModel) -> Callable[..., Nested]:
    """Gives the gradients of an uneven weighting of the outputs, for the float inputs and the weights."""
    outputs = run_on_copies(flat, flat.examples)
    floats = [(place, array) for place, array in enumerate(outputs) if array.dtype.kind == "f" and array.size]
    weighting = tuple((place, _uneven(array)) for place, array in floats)
    positions = tuple(place for place, tensor in enumerate(flat.examples) if tensor.is_floating_point())
    weights = mindspore.ParameterTuple(flat.trainable_params())

    def loss(*inputs: Tensor) -> Tensor:
        result = flat(*inputs)
        tensors = result if isinstance(result, tuple) else (result,)
        total = 0.0
        for place, weight in weighting:
            total = total + (tensors[place].float() * weight).sum()
        return total

    def nothing(*inputs: Tensor) -> Nested:
        return inputs

    if not (weighting and (positions or weights)):
        return nothing
    differentiated = mindspore.grad(loss, positions or None, weights or None)

    def gradients(*inputs: Tensor) -> Nested:
        return differentiated(*inputs)

    return gradients


def _uneven(like: Array) -> Tensor:
    return mindspore.Tensor(np.asarray(np.cos(np.arange(like.size, dtype="float32")).reshape(like.shape)))


def _as_one_array(function: Callable[..., Nested]) -> _Run:
    """A gradient that cancels to nothing is noise at the scale of the others, so they are compared together."""

    def run(inputs: Sequence[Tensor]) -> list[Array]:
        arrays = as_arrays(tensor_list(function(*_copied(inputs))))
        return [np.concatenate([array.reshape(-1) for array in arrays] or [np.zeros(0)])]

    return run


def _users_line(error: Exception) -> Iterator[str]:
    """The compiler names the lines that it was at, the innermost last."""
    for file, line, code in reversed(_PLACE_IN_MESSAGE.findall(str(error))):
        if is_users_file(file) and "ms_compat" not in Path(file).parts:
            yield f"{file}:{line}: {code.strip()}"


@dataclass(frozen=True)
class GraphCheck:
    form: GraphForm
    tolerances: Tolerances
    monitor: Monitor
    open_batch: bool = False

    def run(self, call: CopiedCall, file: Path | None = None) -> GraphOutcome:
        """`file` is where the whole model's export is to stay."""
        self.monitor.begin("port", f"{self.form} form")
        outcome = self._outcome(call, file)
        while not outcome.ok and (inner := self._first_faulty_child(call)):
            call, found = inner
            outcome.layer, outcome.message, outcome.source = found.layer, found.message, found.source
        return outcome

    def _first_faulty_child(self, parent: CopiedCall) -> tuple[CopiedCall, GraphOutcome] | None:
        """Each child gets its eager input, so that it inherits no fault."""
        for child in _child_calls(parent):
            with suppress(NotCompilable):  # it takes objects that only its parent's graph can make
                if not (found := self._outcome(child, None)).ok:
                    return child, found
        return None

    def _outcome(self, call: CopiedCall, file: Path | None) -> GraphOutcome:
        self.monitor.enter(call.path)
        flat = call.flat()
        axes = batch_axes(flat.examples) if self.open_batch else {}
        batches = [flat.examples, with_longer_axes(flat.examples, axes)] if axes else [flat.examples]
        eager = self._eager(flat)
        try:
            expected = [eager(inputs) for inputs in batches]
        except Exception:
            if call.path == ROOT:
                raise
            return GraphOutcome(self.form, "matches")  # its first axis is not the batch
        try:
            with tempfile.TemporaryDirectory(prefix="porter-export-") as folder, named_by_path(flat):
                compiled = self._compiled(flat, file or Path(folder, f"layer.{self.form}"), axes)
                found = [compiled(inputs) for inputs in batches]
        except Exception as error:  # the compiler raises any kind
            return GraphOutcome(self.form, "fails", call.path, one_line(error), next(_users_line(error), None))
        outcome = self._compared(call.path, list(chain(*expected)), list(chain(*found)))
        if not outcome.ok and not self._compared(call.path, expected[0], eager(flat.examples)).ok:
            return GraphOutcome(self.form, "random", message="It is random, so its values are not compared.")
        return outcome

    def _eager(self, flat: FlatModel) -> _Run:
        if self.form == "gradients":
            return _as_one_array(_with_gradients(flat))
        return partial(run_on_copies, flat)

    def _compiled(self, flat: FlatModel, file: Path, axes: OpenAxes) -> _Run:
        def forward(*inputs: Tensor) -> Nested:
            return flat(*inputs)

        if self.form == "jit":
            return partial(run_on_copies, mindspore.jit(forward))
        if self.form == "gradients":
            return _as_one_array(mindspore.jit(_with_gradients(flat)))
        write = write_onnx if self.form == "onnx" else write_mindir
        return graph_runner(write(flat, file, axes))

    def _compared(self, path: str, expected: list[Array], found: list[Array]) -> GraphOutcome:
        if len(expected) != len(found):
            return GraphOutcome(self.form, "differs", path, f"It gives {len(found)} tensors, not {len(expected)}.")
        largest = 0.0
        for wanted, got in zip(expected, found, strict=True):
            difference = compare(wanted, got, self.tolerances.atol(path))
            if difference.error > self.tolerances.end_to_end(str(wanted.dtype), noise=0):
                how = difference.detail.replace("the original", "the eager one")
                message = f"Its result {how or f'is up to {difference.maximum:.2g} off'}."
                return GraphOutcome(self.form, "differs", path, message, max_error=difference.maximum or None)
            largest = max(largest, difference.maximum)
        return GraphOutcome(self.form, "matches", max_error=largest)
