"""Running one program in one framework, forward and backward, with the same inputs in both."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from porter.runtime import Framework, is_tensor, to_numpy, to_tensor

_FLOATS = {"f32": "f4", "f64": "f8", "f16": "f2", "positive": "f4", "unit": "f4"}


def _array(rng: Any, kind: str, shape: tuple[int, ...], low: int = 0, high: int = 5) -> Any:
    if kind in ("i64", "i32"):
        return np.asarray(rng.integers(low, high, shape), f"i{int(kind[1:]) // 8}")
    if kind == "mask":
        return np.asarray(rng.random(shape) < 0.5)
    bounds = {"positive": (0.5, 2.0), "unit": (0.05, 0.95)}.get(kind)
    return np.asarray(rng.uniform(*bounds, shape) if bounds else rng.normal(size=shape), _FLOATS.get(kind, "f4"))


def plain(value: Any) -> Any:
    if is_tensor(value):
        return np.array(to_numpy(value))
    if isinstance(value, dict):
        return [[key, plain(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _float_tensors(value: Any) -> list[Any]:
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in _float_tensors(item)]
    return [value] if is_tensor(value) and value.is_floating_point() and math.prod(value.shape) else []


def _probe(result: Any, framework: Framework) -> Any:
    """An uneven weighting of the outputs, so that no gradient cancels by symmetry."""
    tensors = _float_tensors(result)
    weights = [np.cos(np.arange(math.prod(t.shape), dtype="f4") + n).reshape(t.shape) for n, t in enumerate(tensors)]
    return sum((t.float() * to_tensor(np.asarray(w), framework)).sum() for t, w in zip(tensors, weights, strict=True))


def _seed_weights(model: Any) -> None:
    rng = np.random.default_rng(1)
    is_torch = hasattr(model, "parameters")
    for parameter in [p for p in model.parameters() if p.requires_grad] if is_torch else model.trainable_params():
        values = rng.normal(0, 0.5, tuple(parameter.shape)).astype("f4")
        parameter.data.copy_(to_tensor(values, "torch" if is_torch else "mindspore"))


class Side:
    """A program in one framework. It serves the program's `f32(…)` calls, the same arrays on every run."""

    def __init__(self, module: ModuleType, framework: Framework) -> None:
        self.module = module
        self.framework: Framework = framework
        self.floats: list[Any] = []  # the float arrays that the last run asked for
        self._rng = np.random.default_rng(0)
        self._leaves: list[Any] = []
        vars(module).update(_make=self._make, _seed_weights=_seed_weights)
        self.model: Any = module.build() if hasattr(module, "build") else None

    def _make(self, kind: str, shape: tuple[int, ...], **options: int) -> Any:
        array = _array(self._rng, kind, shape, **options)
        if kind in _FLOATS:
            self.floats.append(array)
            if self._leaves:
                return self._leaves[len(self.floats) - 1] * 1  # no leaf, so that the program may change it
        return to_tensor(array.copy(), self.framework)

    def run(self, leaves: Sequence[Any] = ()) -> Any:
        self._rng, self._leaves, self.floats = np.random.default_rng(2), list(leaves), []
        return self.module.run() if self.model is None else self.module.run(self.model)

    def gradients(self, floats: list[Any], parameters: list[Any]) -> list[Any] | None:
        """Of the inputs, then the parameters. None where PyTorch has nothing to differentiate."""
        leaves = [to_tensor(array.copy(), self.framework) for array in floats]
        if self.framework == "mindspore":
            import mindspore as ms

            positions = tuple(range(len(leaves))) or None
            found = ms.grad(lambda *given: _probe(self.run(given), "mindspore"), positions, parameters or None)(*leaves)
            return _flat(plain(found))
        import torch

        try:
            loss = _probe(self.run([leaf.requires_grad_() for leaf in leaves]), "torch")
            found = torch.autograd.grad(loss, leaves + parameters, allow_unused=True, materialize_grads=True)
        except (RuntimeError, TypeError, ValueError):
            return None
        return list(plain(found))


def _flat(value: Any) -> list[Any]:
    return [item for inner in value for item in _flat(inner)] if isinstance(value, list) else [value]
