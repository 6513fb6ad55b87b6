"""Finding a script's models, and giving them the original's first weights."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from porter.replay.records import read_record, sketch, write_record
from porter.runtime import to_numpy

if TYPE_CHECKING:
    from porter.replay.session import Session

# How far a noise run moves each weight, in units of its last place: what a few sums in another order come to.
JITTER = 4


class Weights:
    """A model is shared when an optimizer takes it, for copies made after that, and again when it first runs."""

    def __init__(self, session: "Session") -> None:
        self.session, self.framework = session, session.framework
        self._built: list[weakref.ref[Any]] = []
        self._models: dict[int, tuple[Any, dict[str, str]]] = {}  # each with its own key by the original's name
        self._labels: dict[int, str] = {}
        self._has_run: dict[int, tuple[Any, bool]] = {}  # by layer: whether its model has weights
        self._running: list[Any] = []
        self._loose: dict[str, Any] = {}
        self._turns: Counter[str] = Counter()
        self._drift: dict[tuple[str, int], Any] = {}
        self._random = np.random.default_rng(session.job.seed)

    def build(self, construct: Callable[..., None], layer: Any, /, *args: Any, **kwargs: Any) -> None:
        construct(layer, *args, **kwargs)
        self._built.append(weakref.ref(layer))

    def _roots(self) -> list[Any]:
        self._built = [reference for reference in self._built if reference() is not None]
        built = [layer for reference in self._built if (layer := reference()) is not None]
        inner = {id(part) for layer in built for part in self.framework.layers(layer)[1:]}
        return [layer for layer in built if id(layer) not in inner]

    def meet(self, layer: Any) -> bool:
        """Before a call of `layer`, which may be a part of the model. Tells whether it has weights."""
        if id(layer) not in self._has_run:
            if not self.framework.tensors(layer) and len(self.framework.layers(layer)) == 1:
                return False  # a loss or a transform, of which a script may build one in every step
            holders = (root for root in self._roots() if any(part is layer for part in self.framework.layers(root)))
            model = next(holders, layer)
            tensors, known = self.framework.tensors(model), self._started()
            self._has_run |= {id(part): (part, bool(tensors)) for part in self.framework.layers(model)}
            if any(id(tensor) not in known for tensor in tensors.values()):
                self._share(model, "call")
        return self._has_run[id(layer)][1]

    def _started(self) -> set[int]:
        return {id(tensor) for model in self._running for tensor in self.framework.tensors(model).values()}

    def meet_optimizer(self, parameters: Sequence[Any]) -> None:
        wanted = set(map(id, parameters)) - self._started()
        for model in self._roots():
            if (own := set(map(id, self.framework.tensors(model).values()))) & wanted:
                self._share(model, "optimizer")
                wanted -= own
        for parameter in parameters:
            if id(parameter) in wanted:
                self._share_loose(parameter)

    def _exchange(self, occasion: str, own: Callable[[], Any]) -> Any:
        self._turns[occasion] += 1
        path = self.session.job.shared / f"weights-{occasion}-{self._turns[occasion]}"
        if self.session.leads:
            write_record(path, record := own())
            return record
        return read_record(path)

    def _describe(self, model: Any) -> tuple[str, dict[str, Any], dict[str, str]]:
        if id(model) not in self._labels:
            kind = type(model).__name__
            earlier = sum(label.partition("#")[0] == kind for label in self._labels.values())
            self._labels[id(model)] = f"{kind}#{earlier + 1}" if earlier else kind
        tensors, first_keys = self.framework.tensors(model), dict[int, str]()
        ties = {key: first_keys.setdefault(id(tensor), key) for key, tensor in tensors.items()}
        return self._labels[id(model)], {key: to_numpy(tensor) for key, tensor in tensors.items()}, ties

    def _share(self, model: Any, occasion: str) -> None:
        record = self._exchange(occasion, lambda: self._describe(model))
        faults = self.session.step.faults if occasion == "call" else []
        if record is None:
            faults.append(("model", type(model).__name__, "the original runs no such model"))
            return
        label, arrays, ties = record
        keys, missing = self.framework.pair(model, {key: array.shape for key, array in arrays.items()})
        tensors = self.framework.tensors(model)
        faults += [
            ("model", f"{label}.{key}", f"the port has no such tensor of shape {arrays[key].shape}") for key in missing
        ]
        first_keys: dict[int, str] = {}
        for key, own in keys.items():
            partner = first_keys.setdefault(id(tensors[own]), key)
            if ties[key] != ties[partner]:
                faults.append(("model", f"{label}.{key}", f"the port ties it to {partner}, and the original does not"))
            elif ties[key] in keys and tensors[keys[ties[key]]] is not tensors[own]:
                faults.append(
                    ("model", f"{label}.{key}", f"the original ties it to {ties[key]}, and the port does not")
                )
            if partner == key:
                self._start(tensors[own], arrays[key])
        self._models[id(model)] = model, {f"{label}.{key}": own for key, own in keys.items()}
        firsts = {f"{label}.{key}": sketch(to_numpy(tensors[own])) for key, own in keys.items()}
        self.session.step.first_weights |= firsts
        if occasion == "call":
            self._running.append(model)

    def _share_loose(self, parameter: Any) -> None:
        name, array = f"optimized tensor {len(self._loose) + 1}", self._exchange("loose", lambda: to_numpy(parameter))
        if array is None or array.size != parameter.numel():
            self.session.step.faults.append(("model", name, "the original optimizes no such tensor"))
            return
        self._start(parameter, array)
        self._loose[name] = parameter
        self.session.step.first_weights[name] = sketch(to_numpy(parameter))

    def _start(self, tensor: Any, array: Any) -> None:
        job = self.session.job
        if not self.session.leads and not (job.keep_weights and job.role == "port"):
            self.framework.write(tensor, array)
            self.jitter([tensor] if getattr(tensor, "requires_grad", False) else [])

    def catch_up(self) -> dict[str, Any]:
        """Take over the original's weights after a step. Returns the sketches of where this side's own updates
        would have led, so that a small error in every update still adds up."""
        tensors = self._tracked()
        found = {name: values + self._drift.get((name, values.size), 0.0) for name, values in self.sketches().items()}
        arrays = self._exchange("step", lambda: {name: to_numpy(tensor) for name, tensor in tensors.items()}) or {}
        for name, tensor in () if self.session.leads else tensors.items():
            if name in arrays and arrays[name].size == tensor.numel():
                self.framework.write(tensor, arrays[name])
                drift = np.nan_to_num(found[name] - sketch(arrays[name]), posinf=0, neginf=0)
                self._drift[name, drift.size] = drift
        return found

    def jitter(self, parameters: Iterable[Any]) -> None:
        """In a noise run, PyTorch's weights are rounded as another implementation might have rounded them."""
        for parameter in parameters if self.session.job.role == "noise" else ():
            values = to_numpy(parameter)
            shifts = self._random.integers(-JITTER, JITTER + 1, values.shape, dtype=np.int8)
            self.framework.write(parameter, values + values * shifts * (np.finfo(values.dtype).eps / 2))

    def _tracked(self) -> dict[str, Any]:
        found = dict(self._loose)
        for model, keys in self._models.values():
            tensors = self.framework.tensors(model)  # afresh, since a script may replace a buffer
            found |= {name: tensors[key] for name, key in keys.items() if key in tensors}
        return found

    def names(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for name, tensor in self._tracked().items():
            found.setdefault(id(tensor), []).append(name)
        return found

    def parameters(self) -> list[Any]:
        return list({id(t): t for t in self._tracked().values() if getattr(t, "requires_grad", False)}.values())

    def sketches(self, *, parameters_only: bool = False) -> dict[str, Any]:
        return {
            name: sketch(to_numpy(tensor))
            for name, tensor in self._tracked().items()
            if not parameters_only or getattr(tensor, "requires_grad", False)
        }
