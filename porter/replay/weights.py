"""Finding a script's models, and giving them the original's first weights."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import numpy as np

from porter.replay.loaded import LoadedWeights
from porter.replay.records import Sketches, sketch
from porter.replay.state import RunState
from porter.runtime.differences import norm, relative_distance
from porter.runtime.exchange import read_record, write_record
from porter.runtime.layers import distinct_layers
from porter.runtime.pairing.keys import PairedKeys, pair_with_cell
from porter.runtime.tensors import Array, Layer, Nested, Tensor, to_numpy

# How far a noise run moves each weight, in halves of its last place: what a few sums in another order come to.
_JITTER = 4
_SAME_FILE = 1e-6  # relative; both sides read the same numbers
_Shared = TypeVar("_Shared")


@dataclass
class _SharedModel:
    label: str  # its class, with a number from the second model of that class on
    arrays: dict[str, Array]
    first_keys: dict[str, str]  # for each key, the first one of the same tensor
    loaded: set[str] = field(default_factory=set)  # the keys whose values came from a file


@dataclass
class _TrackedModel:
    model: Layer
    label: str
    keys: dict[str, str]  # its own, by the names that the results use


class SharedWeights:
    """A model is shared when an optimizer takes it, for copies made after that, and again when it first runs."""

    def __init__(self, state: RunState) -> None:
        self._state, self._adapter = state, state.adapter
        self.loaded = LoadedWeights()
        self._built: list[weakref.ref[Layer]] = []
        self._models: dict[int, _TrackedModel] = {}
        self._labels: dict[int, str] = {}
        self._has_run: dict[int, tuple[Layer, bool]] = {}  # by layer: whether its model has weights
        self._running: list[Layer] = []
        self._loose: dict[str, Tensor] = {}  # optimized, but in no model
        self._turns: Counter[str] = Counter()
        self._drift: dict[tuple[str, int], Array] = {}  # by name and size
        self._random = np.random.default_rng(state.order.seed)

    # Finding the models

    def build(self, construct: Callable[..., None], layer: Layer, /, *args: Nested, **kwargs: Nested) -> None:
        construct(layer, *args, **kwargs)
        self._built.append(weakref.ref(layer))

    def _tensors(self, model: Layer) -> dict[str, Tensor]:
        saved = self._adapter.saved_tensors(model)
        return {key: tensor for key, tensor in saved.items() if not self._adapter.is_unbuilt(tensor)}

    def _tensor_ids(self, *models: Layer) -> set[int]:
        return {id(tensor) for model in models for tensor in self._tensors(model).values()}

    def _roots(self) -> list[Layer]:
        self._built = [reference for reference in self._built if reference() is not None]
        built = [layer for reference in self._built if (layer := reference()) is not None]
        inner = {id(part) for layer in built for path, part in distinct_layers(layer).items() if path}
        return [layer for layer in built if id(layer) not in inner]

    def _model_around(self, layer: Layer) -> Layer:
        for root in self._roots():
            if any(part is layer for part in distinct_layers(root).values()):
                return root
        return layer

    def meet(self, layer: Layer) -> bool:
        """Before a call of `layer`, which may be a part of the model. Tells whether the model has weights."""
        if id(layer) in self._has_run:
            return self._has_run[id(layer)][1]
        if not self._tensors(layer) and not self._adapter.children(layer):
            return False  # a loss or a transform, of which a script may build one in every step
        model = self._model_around(layer)
        tensors = self._tensor_ids(model)
        self._has_run |= {id(part): (part, bool(tensors)) for part in distinct_layers(model).values()}
        if tensors - self._tensor_ids(*self._running):
            self._share(model, "call")
        return bool(tensors)

    def meet_optimizer(self, parameters: Sequence[Tensor]) -> None:
        unshared = set(map(id, parameters)) - self._tensor_ids(*self._running)
        for model in self._roots():
            if tensors := self._tensor_ids(model) & unshared:
                self._share(model, "optimizer")
                unshared -= tensors
        for parameter in parameters:
            if id(parameter) in unshared:
                self._share_loose(parameter)

    # Sharing their weights

    def _exchange(self, occasion: str, own: Callable[[], _Shared]) -> _Shared | None:
        """What the original had on the same turn of this occasion."""
        self._turns[occasion] += 1
        path = self._state.order.shared / f"weights-{occasion}-{self._turns[occasion]}"
        if not self._state.leads:
            found: _Shared | None = read_record(path)
            return found
        record = own()
        write_record(path, record)
        return record

    def _describe(self, model: Layer) -> _SharedModel:
        if id(model) not in self._labels:
            kind = type(model).__name__
            earlier = sum(label.partition("#")[0] == kind for label in self._labels.values())
            self._labels[id(model)] = f"{kind}#{earlier + 1}" if earlier else kind
        shared = _SharedModel(self._labels[id(model)], {}, {})
        first_by_id: dict[int, str] = {}
        for key, tensor in self._tensors(model).items():
            shared.arrays[key] = to_numpy(tensor)
            shared.first_keys[key] = first_by_id.setdefault(id(tensor), key)
            if self.loaded.is_loaded(tensor):
                shared.loaded.add(key)
        return shared

    def _pair(self, shared: _SharedModel, model: Layer) -> PairedKeys:
        table = self._state.order.table
        if table is None:  # the original's own code
            own = self._tensors(model)
            return PairedKeys({key: key for key in shared.arrays if key in own}, missing=[])
        return pair_with_cell({key: array.shape for key, array in shared.arrays.items()}, model, table)

    def _share(self, model: Layer, occasion: Literal["optimizer", "call"]) -> None:
        """Faults count only at the call: the script may still change the model before that."""
        shared = self._exchange(occasion, lambda: self._describe(model))
        if shared is None:
            if occasion == "call":
                self._state.report("model", type(model).__name__, "the original runs no such model")
            return
        paired, own = self._pair(shared, model), self._tensors(model)
        tensors = {key: own[own_key] for key, own_key in paired.keys.items()}
        if occasion == "call":
            self._running.append(model)
            self._report_structure(shared, tensors, paired.missing)
        if self._state.order.role == "port":
            self._check_loaded(shared, tensors)
        for key, tensor in reversed(tensors.items()):  # of tensors that only the port ties, the first key wins
            self._start(tensor, shared.arrays[key])
        names = {f"{shared.label}.{key}": own_key for key, own_key in paired.keys.items()}
        self._models[id(model)] = _TrackedModel(model, shared.label, names)
        self._state.step.first_weights |= {name: sketch(to_numpy(own[own_key])) for name, own_key in names.items()}

    def _check_loaded(self, shared: _SharedModel, tensors: dict[str, Tensor]) -> None:
        """Before the port is given the original's weights, which would hide that it has not loaded them."""
        for key, tensor in tensors.items():
            if key not in shared.loaded:
                continue
            expected = sketch(shared.arrays[key])
            if relative_distance(expected, sketch(to_numpy(tensor)), norm(expected)) > _SAME_FILE:
                message = "the original has loaded it from a file, and the port holds other values"
                self._state.report("first weights", f"{shared.label}.{key}", message)
                return

    def _report_structure(self, shared: _SharedModel, tensors: dict[str, Tensor], missing: list[str]) -> None:
        def report(key: str, message: str) -> None:
            self._state.report("model", f"{shared.label}.{key}", message)

        for key in missing:
            report(key, f"the port has no such tensor of shape {shared.arrays[key].shape}")
        first_by_id: dict[int, str] = {}
        for key, tensor in tensors.items():
            tied_in_port, tied_in_original = first_by_id.setdefault(id(tensor), key), shared.first_keys[key]
            if shared.first_keys[tied_in_port] != tied_in_original:
                report(key, f"the port ties it to {tied_in_port}, and the original does not")
            elif tensors.get(tied_in_original, tensor) is not tensor:
                report(key, f"the original ties it to {tied_in_original}, and the port does not")

    def _share_loose(self, parameter: Tensor) -> None:
        name = f"optimized tensor {len(self._loose) + 1}"
        array = self._exchange("loose", lambda: to_numpy(parameter))
        if array is None or array.size != parameter.numel():
            self._state.report("model", name, "the original optimizes no such tensor")
            return
        self._start(parameter, array)
        self._loose[name] = parameter
        self._state.step.first_weights[name] = sketch(to_numpy(parameter))

    def _start(self, tensor: Tensor, array: Array) -> None:
        order = self._state.order
        if self._state.leads or (order.role == "port" and order.keep_weights):
            return
        self._adapter.write(tensor, array)
        if _trains(tensor):
            self.jitter([tensor])

    def catch_up(self) -> Sketches:
        """Take over the original's weights after a step.

        Returns where this side's own updates would have led, so that a small error in every update still adds up.
        """
        tensors = self._tracked()
        reached = {name: own + self._drift.get((name, own.size), 0.0) for name, own in self.sketches().items()}
        arrays = self._exchange("step", lambda: {name: to_numpy(tensor) for name, tensor in tensors.items()})
        if self._state.leads or arrays is None:
            return reached
        for name, tensor in tensors.items():
            if name in arrays and arrays[name].size == tensor.numel():
                self._adapter.write(tensor, arrays[name])
                drift = np.nan_to_num(reached[name] - sketch(arrays[name]), posinf=0, neginf=0)
                self._drift[name, drift.size] = drift
        return reached

    def jitter(self, parameters: Iterable[Tensor]) -> None:
        """In a noise run, PyTorch's weights are rounded as another implementation might have rounded them."""
        if self._state.order.role != "noise":
            return
        for parameter in parameters:
            values = to_numpy(parameter)
            shifts = self._random.integers(-_JITTER, _JITTER + 1, values.shape, dtype=np.int8)
            half_place = np.finfo(values.dtype).eps / 2
            self._adapter.write(parameter, values + values * shifts * (half_place * self._state.order.loudness))

    # Reading them

    def _tracked(self) -> dict[str, Tensor]:
        found = dict(self._loose)
        for tracked in self._models.values():
            tensors = self._tensors(tracked.model)  # afresh, since a script may replace a buffer
            found |= {name: tensors[key] for name, key in tracked.keys.items() if key in tensors}
        return found

    def models(self) -> dict[str, Layer]:
        """By the original's labels, which pair them across the two processes."""
        return {tracked.label: tracked.model for tracked in self._models.values()}

    def names(self) -> dict[int, list[str]]:
        """By the id of each tensor."""
        found: dict[int, list[str]] = {}
        for name, tensor in self._tracked().items():
            found.setdefault(id(tensor), []).append(name)
        return found

    def parameters(self) -> list[Tensor]:
        distinct = {id(tensor): tensor for tensor in self._tracked().values()}
        return list(filter(_trains, distinct.values()))

    def sketches(self, *, parameters_only: bool = False) -> Sketches:
        tracked = self._tracked().items()
        return {name: sketch(to_numpy(tensor)) for name, tensor in tracked if _trains(tensor) or not parameters_only}


def _trains(tensor: Tensor) -> bool:
    return bool(getattr(tensor, "requires_grad", False))
