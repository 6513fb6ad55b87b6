"""In the original's process: the models that ran, each with a real batch, its weights and a recording."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from porter.checkpoint import CheckpointResult, convert_checkpoint
from porter.checkpoint.pairing import read_state_dict
from porter.errors import PorterError
from porter.mapping import Table, settings
from porter.replay.session import Session
from porter.runtime.adapters import adapter_of
from porter.runtime.arguments import ValueForm, fill_form, form_of
from porter.runtime.exchange import read_record, write_record
from porter.runtime.failures import describe_failure
from porter.runtime.inputs import Inputs
from porter.runtime.layers import distinct_layers
from porter.runtime.paths import ancestors, join
from porter.runtime.sites import noting_sites
from porter.runtime.tensors import Array, Layer, Nested, to_numpy
from porter.runtime.values import tensor_list
from porter.runtime.watching import Monitor
from porter.verify.jobs import RecordJob
from porter.verify.original import OriginalSpec

_ROWS = 4  # of a batch. Verification runs each layer many times; fewer would leave a BatchNorm nothing to average.


@dataclass(frozen=True)
class GivenWeights:
    """A file of the user's, and the options of `convert_checkpoint` for it."""

    file: Path
    rules: Mapping[str, Any]


@dataclass
class CalledPart:
    """A layer that the script calls itself: the whole model, unless the script goes through a method of its own."""

    title: str
    path: str
    recording: Path
    problem: str = ""  # why there is no recording


@dataclass
class LearnedModel:
    label: str  # its class, with a number from the second model of that class on
    weights: GivenWeights
    checkpoint: Path
    is_given: bool = False  # its weights are the user's file, and not the run's
    account: CheckpointResult | None = None
    problem: str = ""  # why there is no checkpoint
    parts: list[CalledPart] = field(default_factory=list)

    def convert_weights(self, guide: Layer, table: Table) -> None:
        file, rules = self.weights.file, self.weights.rules
        self.account = convert_checkpoint(file, self.checkpoint, guide, force=True, mappings=table, **rules)


@dataclass
class _Batch:
    form: ValueForm
    arrays: Sequence[Array]

    def choices(self) -> list[Inputs]:
        """A few rows of it, and all of it for a model that does not run on those."""
        size = next((len(array) for array in self.arrays if array.ndim), 0)
        if size <= _ROWS:
            return [self._inputs(self.arrays)]
        few = [array[:_ROWS] if array.shape[:1] == (size,) else array for array in self.arrays]
        return [self._inputs(few), self._inputs(self.arrays)]

    def _inputs(self, arrays: Sequence[Array]) -> Inputs:
        args, kwargs = fill_form(self.form, iter(arrays))
        return Inputs(list(args), kwargs)


class ModelRecorder:
    """An observer of the original. The models are recorded as the run leaves them, each on its first batch."""

    def __init__(self, folder: Path, table: Table, weights: GivenWeights | None) -> None:
        self._folder, self._table, self._given = folder, table, weights
        self._batches: dict[int, _Batch | None] = {}  # by the layer's id; None where it takes more than plain values

    def read(self) -> list[LearnedModel]:
        """In porter's own process, after the run."""
        return list(read_record(self._folder / "models") or ())

    def start(self, session: Session) -> None:
        self._folder.mkdir()
        self._watching = ExitStack()
        self._sites = self._watching.enter_context(noting_sites(session.state.adapter.layer_class))
        session.call_listeners.append(self._note_call)

    def _note_call(self, layer: Layer, args: tuple[Nested, ...], kwargs: dict[str, Nested]) -> None:
        if id(layer) not in self._batches:
            form = form_of((args, kwargs))
            arrays = [to_numpy(tensor).copy() for tensor in tensor_list((args, kwargs))]
            self._batches[id(layer)] = _Batch(form, arrays) if form else None

    def finish(self, session: Session, monitor: Monitor) -> None:
        self._watching.close()
        if session.failure:
            return
        learned = []
        for label, model in session.weights.models().items():
            if called := self._called_parts(model):
                learned.append(self._learn(label, unwrapped(model), called, monitor))
        write_record(self._folder / "models", learned)

    def _called_parts(self, model: Layer) -> dict[str, _Batch | None]:
        """The outermost ones with parameters, by their paths."""
        inner = unwrapped(model)
        if not list(inner.parameters()):  # such as a loss with class weights
            return {}
        if id(model) in self._batches:
            return {"": self._batches[id(model)]}
        called: dict[str, _Batch | None] = {}
        for path, layer in distinct_layers(inner).items():
            if id(layer) in self._batches and list(layer.parameters()) and called.keys().isdisjoint(ancestors(path)):
                called[path] = self._batches[id(layer)]
        return called

    def _learn(self, label: str, model: Layer, called: dict[str, _Batch | None], monitor: Monitor) -> LearnedModel:
        monitor.begin("original", "converting weights")
        learned = self._with_weights(label, model)
        layers = distinct_layers(model)
        for number, (path, batch) in enumerate(called.items()):
            part = CalledPart(join(label, path), path, self._folder / f"{label}-{number}.recording")
            part.problem = self._record(layers[path], batch, part.recording, monitor)
            learned.parts.append(part)
        return learned

    def _with_weights(self, label: str, model: Layer) -> LearnedModel:
        import torch

        name = re.sub(r"\W", "-", label)
        own = GivenWeights(self._folder / f"{name}.pt", {})
        learned = LearnedModel(label, own, self._folder / f"{name}.ckpt")
        if self._takes_given_weights(learned, model):
            return learned
        learned.weights = own
        torch.save({key: one.detach() for key, one in adapter_of(model).saved_tensors(model).items()}, own.file)
        try:
            learned.convert_weights(model, self._table)
        except PorterError as error:
            learned.problem = error.cause
        return learned

    def _takes_given_weights(self, learned: LearnedModel, model: Layer) -> bool:
        """They go to the first model that they fit."""
        if self._given is None:
            return False
        learned.weights = self._given
        try:
            learned.convert_weights(model, self._table)
        except PorterError as error:
            write_record(self._folder / "misfit", error)
            return False
        model.load_state_dict(read_state_dict(learned.checkpoint, model, table=self._table))
        learned.is_given, self._given = True, None
        return True

    def misfit(self) -> PorterError | None:
        """Why the given weights did not fit a model."""
        error: PorterError | None = read_record(self._folder / "misfit")
        return error

    def _record(self, layer: Layer, batch: _Batch | None, target: Path, monitor: Monitor) -> str:
        """Returns why it could not be recorded."""
        if batch is None:
            return "It takes an object that is no tensor, number, string, list, tuple or dict."
        spec = OriginalSpec(layer, root=None, weights=None, keep_weights=True, seed=0, sites=self._sites)
        problem = ""
        for inputs in batch.choices():
            try:
                RecordJob(spec, inputs, self._table, target, is_for_own_port=True).run(monitor)
            except PorterError as error:
                problem = error.cause
            except Exception as error:  # the replay still holds, whatever this model does
                problem = f"Recording it raised {describe_failure(error)}"
            else:
                return ""
        return problem


def unwrapped(model: Layer) -> Layer:
    """Without DataParallel and its like, which a port may have dropped."""
    while type(model).__name__ in settings("checkpoints")["wrapper_classes"]:
        children = adapter_of(model).children(model)
        if len(children) != 1:
            break
        (model,) = children.values()
    return model
