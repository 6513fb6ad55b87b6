"""Weights that are computed from other parameters, under PyTorch's state-dict keys and shapes."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import mint, nn, ops

from .adjustable import with_adjustable_weight
from .compiled_layers import is_compiling, refuse_in_graph
from .distances import normalize
from .internals import forward_pre_hooks, own_cells, own_parameters
from .layer_classes import overrides
from .layer_names import in_cell_layout, layer_attribute, layer_paths

# For `dim`: one norm for the whole tensor.
_NO_AXIS = -1

# How many steps of power iteration PyTorch's parametrization takes when it is made.
_FIRST_POWER_ITERATIONS = 15


def _new_parameter(values: ms.Tensor, name: str) -> ms.Parameter:
    return ms.Parameter(ms.Tensor.copy(ops.stop_gradient(values).contiguous()), name)


def _cell_name(module: nn.Cell, name: str) -> str:
    return layer_paths(module).get(name, name)


def _take(module: nn.Cell, name: str) -> ms.Tensor:
    """Remove a parameter from a layer, and give its values in PyTorch's layout."""
    values = layer_attribute(module, name)
    delattr(module, _cell_name(module, name))
    return values


def _put_back(module: nn.Cell, name: str, values: ms.Tensor) -> None:
    path = _cell_name(module, name)
    setattr(module, path, _new_parameter(in_cell_layout(module, name, values), path))


def norm_except_dim(v: ms.Tensor, pow: float = 2, dim: int = 0) -> ms.Tensor:
    powers = v.square() if pow == 2 else v.abs() ** pow
    if dim == _NO_AXIS:
        return powers.sum() ** (1 / pow)
    others = tuple([axis for axis in range(v.ndim) if axis != dim % v.ndim])
    sums = powers.sum(others, True) if others else powers
    return sums ** (1 / pow)


def _as_matrix(weight: ms.Tensor, dim: int) -> ms.Tensor:
    rows_first = ops.movedim(weight, dim, 0) if dim else weight
    return rows_first.reshape(weight.shape[dim], -1)


def _output_axis(module: nn.Cell, dim: int | None) -> int:
    if dim is not None:
        return dim
    transposed = (nn.Conv1dTranspose, nn.Conv2dTranspose, nn.Conv3dTranspose, mint.nn.ConvTranspose2d)
    return 1 if isinstance(module, transposed) else 0


def _refine(vector: ms.Tensor, matrix: ms.Tensor, other: ms.Tensor, eps: float) -> None:
    """Half a step of power iteration, in place."""
    refuse_in_graph("update the buffers of spectral_norm in training mode")
    vector.copy_(ops.stop_gradient(normalize((matrix * other).sum(1), 2, 0, eps)))


def _singular_value(matrix: ms.Tensor, u: ms.Tensor, v: ms.Tensor) -> ms.Tensor:
    return ((matrix * (v * 1)).sum(1) * (u * 1)).sum()  # of copies, since the next call changes u and v


def _unit_vector(size: int, dtype: ms.Type, eps: float) -> ms.Tensor:
    return normalize(ops.randn(size, dtype=dtype), 2, 0, eps)


@ms.jit_class
class _Recipe:
    """How one tensor of a layer is made. It runs as a hook before each call, and sets the layer's attribute."""

    name: str
    compiles = False  # whether the layer itself asks for the tensor, as a graph needs

    def compute_weight(self, module: nn.Cell) -> ms.Tensor:
        raise NotImplementedError

    def store(self, module: nn.Cell, values: ms.Tensor) -> None:
        vars(module)[_cell_name(module, self.name)] = in_cell_layout(module, self.name, values)

    def advance(self, module: nn.Cell) -> None:
        """What changes once a call."""

    def refresh(self, module: nn.Cell) -> None:
        self.store(module, self.compute_weight(module))

    def __call__(self, module: nn.Cell, inputs: tuple[Any, ...]) -> None:
        self.advance(module)
        if not is_compiling():
            self.refresh(module)
        elif not self.compiles:
            raise RuntimeError("ms.jit compiles a computed weight only for a plain linear layer or convolution")

    def attach(self, module: nn.Cell) -> None:
        self.compiles = (
            self.name == "weight" and hasattr(module, "weight_recipe") and not overrides(module, "construct")
        )
        if self.compiles:
            module.weight_recipe = self
        module.register_forward_pre_hook(self)

    @classmethod
    def detach(cls, module: nn.Cell, name: str) -> _Recipe | None:
        hooks = forward_pre_hooks(module)
        for key, hook in hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                del hooks[key]
                if hook.compiles:
                    module.weight_recipe = None
                return hook
        return None


def _remove_norm(kind: type[_Recipe], module: nn.Cell, name: str, suffixes: tuple[str, ...]) -> nn.Cell:
    recipe = kind.detach(module, name)
    if recipe is None:
        raise ValueError(f"No such norm of {name!r} is found in {module}")
    _put_back(module, name, recipe.compute_weight(module))
    for suffix in suffixes:
        delattr(module, name + suffix)
    return module


def _scaled_to(length: ms.Tensor, direction: ms.Tensor, dim: int) -> ms.Tensor:
    return direction * (length / norm_except_dim(direction, 2, dim))


class _WeightNorm(_Recipe):
    def __init__(self, name: str, dim: int) -> None:
        self.name = name
        self.dim = dim

    def compute_weight(self, module: nn.Cell) -> ms.Tensor:
        return _scaled_to(getattr(module, self.name + "_g"), getattr(module, self.name + "_v"), self.dim)


def weight_norm(module: nn.Cell, name: str = "weight", dim: int | None = 0) -> nn.Cell:
    recipe = _WeightNorm(name, _NO_AXIS if dim is None else dim)
    weight = _take(with_adjustable_weight(module), name)
    setattr(module, f"{name}_g", _new_parameter(norm_except_dim(weight, 2, recipe.dim), f"{name}_g"))
    setattr(module, f"{name}_v", _new_parameter(weight, f"{name}_v"))
    recipe.refresh(module)
    recipe.attach(module)
    return module


def remove_weight_norm(module: nn.Cell, name: str = "weight") -> nn.Cell:
    return _remove_norm(_WeightNorm, module, name, ("_g", "_v"))


class _SpectralNorm(_Recipe):
    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        self.name = name
        self.n_power_iterations = n_power_iterations
        self.dim = dim
        self.eps = eps

    def _tensors(self, module: nn.Cell) -> tuple[ms.Tensor, ms.Tensor, ms.Tensor]:
        name = self.name
        return getattr(module, name + "_orig"), getattr(module, name + "_u"), getattr(module, name + "_v")

    def compute_weight(self, module: nn.Cell) -> ms.Tensor:
        weight, u, v = self._tensors(module)
        return weight / _singular_value(_as_matrix(weight, self.dim), u, v)

    def advance(self, module: nn.Cell) -> None:
        if module.training:
            weight, u, v = self._tensors(module)
            matrix = _as_matrix(weight, self.dim)
            for _ in range(self.n_power_iterations):
                _refine(v, matrix.T, u, self.eps)
                _refine(u, matrix, v, self.eps)


def spectral_norm(
    module: nn.Cell, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> nn.Cell:
    recipe = _SpectralNorm(name, n_power_iterations, _output_axis(module, dim), eps)
    original = _new_parameter(_take(with_adjustable_weight(module), name), f"{name}_orig")
    setattr(module, f"{name}_orig", original)
    rows, columns = _as_matrix(original, recipe.dim).shape
    module.register_buffer(f"{name}_u", _unit_vector(rows, original.dtype, eps))
    module.register_buffer(f"{name}_v", _unit_vector(columns, original.dtype, eps))
    recipe.store(module, ops.stop_gradient(original))  # shares memory, so that initialising it still works
    recipe.attach(module)
    return module


def remove_spectral_norm(module: nn.Cell, name: str = "weight") -> nn.Cell:
    return _remove_norm(_SpectralNorm, module, name, ("_orig", "_u", "_v"))


class _Parametrizations(nn.Cell):
    """Children by name or by position; the stock containers cannot hold each other."""

    def __getitem__(self, key: int | str) -> nn.Cell:
        children = own_cells(self)
        return list(children.values())[key] if isinstance(key, int) else children[key]

    def __contains__(self, key: str) -> bool:
        return key in own_cells(self)

    def __len__(self) -> int:
        return len(own_cells(self))


class ParametrizationList(_Parametrizations):
    def __init__(self, originals: ms.Tensor | tuple[ms.Tensor, ...]) -> None:
        super().__init__()
        if isinstance(originals, ms.Tensor):
            self.original = _new_parameter(originals, "original")
            return
        for index, values in enumerate(originals):
            setattr(self, f"original{index}", _new_parameter(values, f"original{index}"))

    def construct(self) -> ms.Tensor:
        values = tuple(own_parameters(self).values())
        for step in own_cells(self).values():
            values = (step(*values),)
        return values[0]


class _Parametrized(_Recipe):
    def __init__(self, name: str) -> None:
        self.name = name

    def compute_weight(self, module: nn.Cell) -> ms.Tensor:
        return getattr(module.parametrizations, self.name)()

    def refresh(self, module: nn.Cell) -> None:
        """Nothing to do: the attribute is a property."""


def is_parametrized(module: nn.Cell, tensor_name: str | None = None) -> bool:
    found = getattr(module, "parametrizations", ())
    return len(found) > 0 if tensor_name is None else tensor_name in found


def _make_computed(module: nn.Cell, name: str, parametrization: nn.Cell) -> None:
    """As in PyTorch, the layer gets a class of its own, in which the tensor is a property."""
    if not hasattr(module, "parametrizations"):
        with_adjustable_weight(module)
        module.parametrizations = _Parametrizations()
        module.__class__ = _parametrized_class(type(module), {})
    originals = _take(module, name)
    if hasattr(parametrization, "right_inverse"):
        originals = parametrization.right_inverse(originals)
    module.parametrizations.insert_child_to_cell(name, ParametrizationList(originals))
    recipe = _Parametrized(name)
    recipe.attach(module)
    computed = property(lambda layer: in_cell_layout(layer, name, recipe.compute_weight(layer)))
    setattr(type(module), _cell_name(module, name), computed)


def register_parametrization(
    module: nn.Cell, tensor_name: str, parametrization: nn.Cell, *, unsafe: bool = False
) -> nn.Cell:
    if not is_parametrized(module, tensor_name):
        _make_computed(module, tensor_name, parametrization)
    if "training" in module.get_flags():
        parametrization.set_train(module.training)
    steps = module.parametrizations[tensor_name]
    steps.insert_child_to_cell(str(len(steps)), parametrization)
    return module


def remove_parametrizations(module: nn.Cell, tensor_name: str, leave_parametrized: bool = True) -> nn.Cell:
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"Module {module} does not have a parametrization on {tensor_name}")
    steps = module.parametrizations[tensor_name]
    values = steps() if leave_parametrized else steps.original
    _Parametrized.detach(module, tensor_name)
    delattr(module.parametrizations, tensor_name)
    properties = {name: value for name, value in vars(type(module)).items() if isinstance(value, property)}
    del properties[_cell_name(module, tensor_name)]
    base = type(module).__bases__[0]
    if properties:  # in a new class, since copies of the layer share the old one
        module.__class__ = _parametrized_class(base, properties)
    else:
        module.__class__ = base
        del module.parametrizations
    _put_back(module, tensor_name, values)
    return module


def _parametrized_class(base: type, properties: dict[str, property]) -> type:
    return type(base)(f"Parametrized{base.__name__}", (base,), {"__module__": __name__, **properties})


class _DirectionAndLength(nn.Cell):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def right_inverse(self, weight: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
        return norm_except_dim(weight, 2, self.dim), weight

    def construct(self, weight_g: ms.Tensor, weight_v: ms.Tensor) -> ms.Tensor:
        return _scaled_to(weight_g, weight_v, self.dim)


def parametrized_weight_norm(module: nn.Cell, name: str = "weight", dim: int | None = 0) -> nn.Cell:
    return register_parametrization(module, name, _DirectionAndLength(_NO_AXIS if dim is None else dim))


class _UnitSpectralNorm(nn.Cell):
    def __init__(self, weight: ms.Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        self.n_power_iterations = n_power_iterations
        self.dim = dim
        self.eps = eps
        if weight.ndim > 1:
            matrix = _as_matrix(weight, dim)
            self.register_buffer("_u", _unit_vector(matrix.shape[0], weight.dtype, eps))
            self.register_buffer("_v", _unit_vector(matrix.shape[1], weight.dtype, eps))
            self._power_method(matrix, _FIRST_POWER_ITERATIONS)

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
