"""Running one program in one framework, forward and backward, with the same inputs in both."""

import math
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from porter.runtime.adapters import adapter_named
from porter.runtime.tensors import Array, Framework, Layer, Nested, Shape, Tensor, is_tensor, to_numpy
from porter.runtime.values import parts_of, tensor_list

_FLOATS = {"f32": "float32", "f64": "float64", "f16": "float16", "positive": "float32", "unit": "float32"}
_INTEGERS = {"i64": "int64", "i32": "int32"}
# Away from zero and one, where logarithms and quotients magnify rounding.
_RANGES = {"positive": (0.5, 2.0), "unit": (0.05, 0.95)}
# Each purpose has a random stream of its own, so that one does not shift another.
_BUILDING_SEED, _WEIGHTS_SEED, _RUNNING_SEED = 0, 1, 2


def _draw(random: np.random.Generator, kind: str, shape: Shape, low: int = 0, high: int = 5) -> Array:
    if kind in _INTEGERS:
        return np.asarray(random.integers(low, high, shape), _INTEGERS[kind])
    if kind == "mask":
        return np.asarray(random.random(shape) < 0.5)
    if kind in _RANGES:
        return np.asarray(random.uniform(*_RANGES[kind], shape), "float32")
    return np.asarray(random.normal(size=shape), _FLOATS.get(kind, "float32"))


def plain(value: Nested) -> Nested:
    """A result as arrays, lists and Python's own values, which both frameworks' results can be compared as."""
    if is_tensor(value):
        return np.array(to_numpy(value))
    if isinstance(value, dict):
        return [[key, plain(item)] for key, item in parts_of(value).items()]
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return value


class ProgramSide:
    """A program in one framework. It serves the program's `f32(…)` calls, the same arrays on every run."""

    def __init__(self, module: ModuleType, framework: Framework) -> None:
        self.adapter = adapter_named(framework)
        self.floats: list[Array] = []  # the float arrays that the last run asked for
        self._module = module
        self._random = np.random.default_rng(_BUILDING_SEED)
        self._leaves: Sequence[Tensor] = ()
        vars(module).update(_make=self._make, _seed_weights=self._seed_weights)
        self.model: Layer | None = module.build() if hasattr(module, "build") else None

    def _make(self, kind: str, shape: Shape, **options: int) -> Tensor:
        array = _draw(self._random, kind, shape, **options)
        if kind in _FLOATS:
            self.floats.append(array)
            if self._leaves:
                return self._leaves[len(self.floats) - 1] * 1  # no leaf, so that the program may change it
        return self.adapter.tensor(array)

    def _seed_weights(self, model: Layer) -> None:
        random = np.random.default_rng(_WEIGHTS_SEED)
        parameters = model.parameters() if self.adapter.framework == "torch" else model.trainable_params()
        for parameter in parameters:
            if parameter.requires_grad:
                self.adapter.write(parameter, random.normal(0, 0.5, tuple(parameter.shape)).astype("float32"))

    def run(self, leaves: Sequence[Tensor] = ()) -> Nested:
        self._random = np.random.default_rng(_RUNNING_SEED)
        self._leaves, self.floats = leaves, []
        if self.model is None:
            return self._module.run()
        return self._module.run(self.model)

    def gradients(self, floats: Sequence[Array], parameters: Sequence[Tensor]) -> list[Array]:
        """Of the inputs, then the parameters."""
        leaves = [self.adapter.tensor(array) for array in floats]
        found = self.adapter.differentiate(lambda *given: self._loss(self.run(given)), leaves, parameters)
        return [plain(gradient) for gradient in found]

    def _loss(self, result: Nested) -> Tensor:
        """An uneven weighting of the outputs, so that no gradient cancels by symmetry."""
        outputs = [tensor for tensor in tensor_list(result) if tensor.is_floating_point() and math.prod(tensor.shape)]
        loss = 0
        for shift, output in enumerate(outputs):
            weights = np.cos(np.arange(math.prod(output.shape), dtype="float32") + shift).reshape(output.shape)
            loss = loss + (output.float() * self.adapter.tensor(weights)).sum()
        return loss
