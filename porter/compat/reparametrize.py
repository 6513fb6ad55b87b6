"""Weights that are computed from other parameters, under PyTorch's state-dict keys and shapes."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .distances import normalize
from .layer_names import layer_attribute, layer_paths


def _new_parameter(values: ms.Tensor, name: str) -> ms.Parameter:
    return ms.Parameter(ms.Tensor.copy(ops.stop_gradient(values).contiguous()), name)


def _take(module: nn.Cell, name: str) -> ms.Tensor:
    """Remove a parameter from a layer, and give its values in PyTorch's layout."""
    values = layer_attribute(module, name)
    delattr(module, layer_paths(module).get(name, name))
    return values


def _in_layer_layout(module: nn.Cell, name: str, values: ms.Tensor) -> ms.Tensor:
    return values.unsqueeze(2) if name == "weight" and isinstance(module, (nn.Conv1d, nn.Conv1dTranspose)) else values


def _put_back(module: nn.Cell, name: str, values: ms.Tensor) -> None:
    path = layer_paths(module).get(name, name)
    setattr(module, path, _new_parameter(_in_layer_layout(module, name, values), path))


def norm_except_dim(v: ms.Tensor, pow: float = 2, dim: int = 0) -> ms.Tensor:
    powers = v.square() if pow == 2 else v.abs() ** pow
    if dim == -1:
        return powers.sum() ** (1 / pow)
    others = tuple(axis for axis in range(v.ndim) if axis != dim % v.ndim)
    return (powers.sum(others, True) if others else powers) ** (1 / pow)


def _as_matrix(weight: ms.Tensor, dim: int) -> ms.Tensor:
    return (weight.movedim(dim, 0) if dim else weight).reshape(weight.shape[dim], -1)


def _output_axis(module: nn.Cell, dim: int | None) -> int:
    is_transposed = isinstance(module, (nn.Conv1dTranspose, nn.Conv2dTranspose, nn.Conv3dTranspose))
    return int(is_transposed) if dim is None else dim


def _refine(vector: ms.Tensor, matrix: ms.Tensor, other: ms.Tensor, eps: float) -> None:
    """Half a step of power iteration, in place."""
    vector.copy_(ops.stop_gradient(normalize((matrix * other).sum(1), 2, 0, eps)))


def _singular_value(matrix: ms.Tensor, u: ms.Tensor, v: ms.Tensor) -> ms.Tensor:
    return ((matrix * v.copy()).sum(1) * u.copy()).sum()  # copies, since the next call changes u and v


class _Recomputed:
    """A hook that sets a layer's weight before each call."""

    name: str

    def compute_weight(self, module: Any, is_call: bool = False) -> ms.Tensor:
        raise NotImplementedError

    def _store(self, module: nn.Cell, values: ms.Tensor) -> None:
        vars(module)[layer_paths(module).get(self.name, self.name)] = _in_layer_layout(module, self.name, values)

    def __call__(self, module: nn.Cell, inputs: Any) -> None:
        self._store(module, self.compute_weight(module, is_call=True))

    @classmethod
    def _remove(cls, module: nn.Cell, name: str, *suffixes: str) -> nn.Cell:
        for key, hook in module._forward_pre_hook.items():
            if isinstance(hook, cls) and hook.name == name:
                _put_back(module, name, hook.compute_weight(module))
                for suffix in suffixes:
                    delattr(module, name + suffix)
                del module._forward_pre_hook[key]
                return module
        raise ValueError(f"No such norm of {name!r} is found in {module}")


class _WeightNorm(_Recomputed):
    def __init__(self, name: str, dim: int) -> None:
        self.name, self.dim = name, dim

    def compute_weight(self, module: Any, is_call: bool = False) -> ms.Tensor:
        v = getattr(module, f"{self.name}_v")
        return v * (getattr(module, f"{self.name}_g") / norm_except_dim(v, 2, self.dim))


def weight_norm(module: nn.Cell, name: str = "weight", dim: int | None = 0) -> nn.Cell:
    hook, weight = _WeightNorm(name, -1 if dim is None else dim), _take(module, name)
    setattr(module, f"{name}_g", _new_parameter(norm_except_dim(weight, 2, hook.dim), f"{name}_g"))
    setattr(module, f"{name}_v", _new_parameter(weight, f"{name}_v"))
    hook(module, ())
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: nn.Cell, name: str = "weight") -> nn.Cell:
    return _WeightNorm._remove(module, name, "_g", "_v")


class _SpectralNorm(_Recomputed):
    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Any, is_call: bool = False) -> ms.Tensor:
        weight, u, v = (getattr(module, self.name + suffix) for suffix in ("_orig", "_u", "_v"))
        matrix = _as_matrix(weight, self.dim)
        for _ in range(self.n_power_iterations if is_call and module.training else 0):
            _refine(v, matrix.T, u, self.eps)
            _refine(u, matrix, v, self.eps)
        return weight / _singular_value(matrix, u, v)


def spectral_norm(
    module: nn.Cell, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> nn.Cell:
    hook = _SpectralNorm(name, n_power_iterations, _output_axis(module, dim), eps)
    original = _new_parameter(_take(module, name), f"{name}_orig")
    setattr(module, f"{name}_orig", original)
    for suffix, size in zip(("_u", "_v"), _as_matrix(original, hook.dim).shape):
        module.register_buffer(name + suffix, normalize(ops.randn(size, dtype=original.dtype), 2, 0, eps))
    hook._store(module, ops.stop_gradient(original))  # shares memory, so that initialising it still works
    module.register_forward_pre_hook(hook)
    return module


def remove_spectral_norm(module: nn.Cell, name: str = "weight") -> nn.Cell:
    return _SpectralNorm._remove(module, name, "_orig", "_u", "_v")


class _Parametrizations(nn.Cell):
    """Children by name or by position; the stock containers cannot hold each other."""

    def __getitem__(self, key: Any) -> nn.Cell:
        return list(self._cells.values())[key] if isinstance(key, int) else self._cells[key]

    def __contains__(self, key: str) -> bool:
        return key in self._cells

    def __len__(self) -> int:
        return len(self._cells)


class ParametrizationList(_Parametrizations):
    def __init__(self, originals: Any) -> None:
        super().__init__()
        is_one = isinstance(originals, ms.Tensor)
        for index, values in enumerate([originals] if is_one else originals):
            name = "original" if is_one else f"original{index}"
            setattr(self, name, _new_parameter(values, name))

    def construct(self) -> ms.Tensor:
        values = tuple(self._params.values())
        for step in self._cells.values():
            values = (step(*values),)
        return values[0]


def is_parametrized(module: nn.Cell, tensor_name: str | None = None) -> bool:
    found = getattr(module, "parametrizations", ())
    return len(found) > 0 if tensor_name is None else tensor_name in found


def register_parametrization(
    module: nn.Cell, tensor_name: str, parametrization: nn.Cell, *, unsafe: bool = False
) -> nn.Cell:
    if not hasattr(module, "parametrizations"):
        module.parametrizations = _Parametrizations()
        module.__class__ = _parametrized_class(type(module), {})
    if not is_parametrized(module, tensor_name):
        values = _take(module, tensor_name)
        originals = parametrization.right_inverse(values) if hasattr(parametrization, "right_inverse") else values
        module.parametrizations.insert_child_to_cell(tensor_name, ParametrizationList(originals))
        computed = property(lambda layer: _in_layer_layout(layer, tensor_name, layer.parametrizations[tensor_name]()))
        setattr(type(module), layer_paths(module).get(tensor_name, tensor_name), computed)
    steps = module.parametrizations[tensor_name]
    if "training" in module.get_flags():
        parametrization.set_train(module.training)
    steps.insert_child_to_cell(str(len(steps)), parametrization)
    return module


def remove_parametrizations(module: nn.Cell, tensor_name: str, leave_parametrized: bool = True) -> nn.Cell:
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"Module {module} does not have a parametrization on {tensor_name}")
    steps, path = module.parametrizations[tensor_name], layer_paths(module).get(tensor_name, tensor_name)
    values = steps() if leave_parametrized else steps.original
    kept = {name: one for name, one in vars(type(module)).items() if isinstance(one, property) and name != path}
    module.__class__ = _parametrized_class(type(module).__base__, kept) if kept else type(module).__base__
    delattr(module.parametrizations, tensor_name)
    if not kept:
        del module.parametrizations
    _put_back(module, tensor_name, values)
    return module


def _parametrized_class(base: Any, properties: dict[str, Any]) -> Any:
    return type(base)(f"Parametrized{base.__name__}", (base,), {"__module__": __name__, **properties})


class _DirectionAndLength(nn.Cell):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def right_inverse(self, weight: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
        return norm_except_dim(weight, 2, self.dim), weight

    def construct(self, weight_g: ms.Tensor, weight_v: ms.Tensor) -> ms.Tensor:
        return weight_v * (weight_g / norm_except_dim(weight_v, 2, self.dim))


def parametrized_weight_norm(module: nn.Cell, name: str = "weight", dim: int | None = 0) -> nn.Cell:
    return register_parametrization(module, name, _DirectionAndLength(-1 if dim is None else dim))


class _UnitSpectralNorm(nn.Cell):
    def __init__(self, weight: ms.Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            for name, size in zip(("_u", "_v"), _as_matrix(weight, dim).shape):
                self.register_buffer(name, normalize(ops.randn(size, dtype=weight.dtype), 2, 0, eps))
            self._power_method(_as_matrix(weight, dim), 15)

    def _power_method(self, matrix: ms.Tensor, steps: int) -> None:
        for _ in range(steps):
            _refine(self._u, matrix, self._v, self.eps)
            _refine(self._v, matrix.T, self._u, self.eps)

    def construct(self, weight: ms.Tensor) -> ms.Tensor:
        if weight.ndim == 1:
            return normalize(weight, 2, 0, self.eps)
        matrix = _as_matrix(weight, self.dim)
        self._power_method(matrix, self.n_power_iterations if self.training else 0)
        return weight / _singular_value(matrix, self._u, self._v)


def parametrized_spectral_norm(
    module: nn.Cell, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> nn.Cell:
    step = _UnitSpectralNorm(layer_attribute(module, name), n_power_iterations, _output_axis(module, dim), eps)
    return register_parametrization(module, name, step)
