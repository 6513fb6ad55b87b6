"""PyTorch's names for what a layer holds, for code that meets layers of any class."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import mindspore as ms
from mindspore import mint, nn
from mindspore.common.initializer import Normal, Uniform, initializer

from .compiled_layers import is_compiling, refuse_in_graph
from .internals import StockBatchNorm, StockConv, own_buffers, own_cells, own_parameters, unsaved_buffer_names
from .layer_classes import stock_names_of
from .layer_defaults import follow_setting, stock_setting

_SCALE_AND_SHIFT = {"weight": "gamma", "bias": "beta"}

_STATISTICS = {"running_mean": "moving_mean", "running_var": "moving_variance"}

_BATCH_NORM = {**_SCALE_AND_SHIFT, **_STATISTICS}

_FEED_FORWARD = {"linear1": "dense1", "linear2": "dense2"}

# By the name of a MindSpore or ms_compat class: where it keeps what PyTorch calls the key.
_PATHS = {
    "_BatchNorm": _BATCH_NORM,
    "BatchNorm3d": {
        **{name: f"bn2d.{path}" for name, path in _BATCH_NORM.items()},
        **{name: f"bn2d.{name}" for name in ("num_features", "eps", "momentum")},
    },
    "Dense": {"in_features": "in_channels", "out_features": "out_channels"},
    "LayerNorm": {**_SCALE_AND_SHIFT, "eps": "epsilon"},
    "GroupNorm": _SCALE_AND_SHIFT,
    "_InstanceNorm": _BATCH_NORM,
    "InstanceNorm": _BATCH_NORM,
    "Embedding": {"weight": "embedding_table", "num_embeddings": "vocab_size", "embedding_dim": "embedding_size"},
    "EmbeddingBag": {"weight": "embedding_table"},
    "LeakyReLU": {"negative_slope": "alpha"},
    "PReLU": {"weight": "w"},
    "HShrink": {"lambd": "hshrink.lambd"},
    "SoftShrink": {"lambd": "softshrink.lambd"},
    "Unflatten": {"dim": "axis"},
    "_Conv": {"groups": "group"},
    "TransformerEncoderLayer": _FEED_FORWARD,
    "TransformerDecoderLayer": _FEED_FORWARD,
}

_PRELU_START = 0.25

MINT_BATCH_NORMS = (mint.nn.BatchNorm1d, mint.nn.BatchNorm2d, mint.nn.BatchNorm3d)

_MINT_CONVOLUTIONS = (mint.nn.Conv1d, mint.nn.Conv2d, mint.nn.Conv3d, mint.nn.ConvTranspose2d)

# What mint's layers, like PyTorch's, call the tensors that `nn`'s name otherwise.
PORTABLE_NAMES = {"embedding_table": "weight", "w": "weight", **{path: name for name, path in _BATCH_NORM.items()}}


def is_mint_layer(layer: object) -> bool:
    """One that holds tensors, and has a counterpart in `nn` that keeps them otherwise."""
    others = (mint.nn.Conv1d, mint.nn.Embedding, mint.nn.GroupNorm, mint.nn.LayerNorm, mint.nn.PReLU)
    return isinstance(layer, MINT_BATCH_NORMS + others)


def layer_paths(layer: object) -> dict[str, str]:
    """By PyTorch's name, where the layer keeps each thing that it calls otherwise."""
    return _paths_of_class(type(layer))


def _paths_of_class(kind: type) -> dict[str, str]:
    paths: dict[str, str] = {}
    for name in reversed(stock_names_of(kind)):
        paths.update(_PATHS.get(name, {}))
    return paths


def tensor_holder(layer: nn.Cell) -> nn.Cell:
    """A BatchNorm3d keeps its tensors in a child that PyTorch's does not have."""
    return layer.bn2d if isinstance(layer, nn.BatchNorm3d) else layer


def is_statistic(layer: nn.Cell, name: str) -> bool:
    """A Cell keeps a norm's statistics as Parameters; PyTorch counts them among the buffers."""
    if isinstance(layer, MINT_BATCH_NORMS):
        return name in _STATISTICS or name == "num_batches_tracked"
    return name in _STATISTICS and name in layer_paths(layer)


def is_placeholder(layer: Any, name: str) -> bool:
    """With affine=False or track_running_stats=False, PyTorch has None where MindSpore keeps a constant."""
    holder = tensor_holder(layer)
    if not isinstance(holder, (nn.GroupNorm, mint.nn.GroupNorm, StockBatchNorm)):
        return False
    if name in _SCALE_AND_SHIFT:
        return not getattr(holder, "affine", True)
    return name in _STATISTICS and bool(getattr(holder, "use_batch_statistics", None))


def has_extra_axis(layer: object, name: str) -> bool:
    """The weight of a 1-D convolution has rank 4 in MindSpore: its axis 2 has size 1."""
    return name == "weight" and isinstance(layer, (nn.Conv1d, nn.Conv1dTranspose))


def in_torch_layout(layer: object, name: str, tensor: ms.Tensor) -> ms.Tensor:
    return tensor.squeeze(2) if has_extra_axis(layer, name) and tensor.ndim == 4 else tensor


def in_cell_layout(layer: object, name: str, tensor: ms.Tensor) -> ms.Tensor:
    return tensor.unsqueeze(2) if has_extra_axis(layer, name) and tensor.ndim == 3 else tensor


def _place(layer: Any, name: str) -> tuple[Any, str]:
    """The object that really has the attribute, and its name there."""
    if name in vars(layer):
        return layer, name
    *parents, last = layer_paths(layer).get(name, name).split(".")
    for parent in parents:
        layer = getattr(layer, parent)
    return layer, last


@ms.constexpr
def _path_in_class(kind: type, name: str) -> tuple[str, ...]:
    """Only tensors and the table's names: a stock layer keeps its other settings in forms of its own."""
    path = _paths_of_class(kind).get(name)
    if path is None and kind.__module__.startswith("mindspore.") and name not in (*_BATCH_NORM, "training"):
        raise RuntimeError(f"A compiled graph cannot read `{name}` of a layer of unknown class. Read it in __init__")
    return tuple((path or name).split("."))


def _attribute_in_graph(layer: Any, name: str) -> Any:
    if not isinstance(layer, nn.Cell):
        return getattr(layer, name)
    if is_placeholder(layer, name):
        return None
    for part in _path_in_class(layer.__class__, name):
        layer = getattr(layer, part)
    return layer


def layer_parameter(layer: Any, name: str) -> Any:
    """The attribute itself, to be changed in place."""
    if is_compiling():
        return _attribute_in_graph(layer, name)
    if not isinstance(layer, nn.Cell):
        return getattr(layer, name)
    if is_placeholder(layer, name):
        return None
    if name == "num_batches_tracked" and isinstance(tensor_holder(layer), StockBatchNorm):
        return _batch_count(layer)
    return getattr(*_place(layer, name))


def _batch_count(norm: nn.Cell) -> ms.Tensor | None:
    """A Python number until code asks for it, and from then on a tensor, as in PyTorch."""
    count = getattr(norm, "num_batches_tracked", 0)
    if isinstance(count, int):
        count = vars(norm)["num_batches_tracked"] = ms.tensor(count)
    return count


def weight_gradient(layer: Any) -> Any:
    """`layer.weight.grad`, with PyTorch's axes."""
    gradient = getattr(layer_parameter(layer, "weight"), "grad", None)
    return None if gradient is None else in_torch_layout(layer, "weight", gradient)


def _first_values(layer: nn.Cell, name: str) -> Any:
    if isinstance(layer, (nn.Embedding, mint.nn.Embedding)):
        return Normal(1.0)
    if isinstance(layer, (nn.Dense, nn.Linear, StockConv, *_MINT_CONVOLUTIONS)):
        return Uniform(math.prod(layer.weight.shape[1:]) ** -0.5)
    if isinstance(layer, (nn.PReLU, mint.nn.PReLU)):
        return _PRELU_START
    return 1.0 if name in ("weight", "running_var") else 0.0


def _reset(layer: nn.Cell, names: tuple[str, ...]) -> None:
    for name in names:
        tensor = getattr(*_place(layer, name), None)
        if tensor is not None:
            tensor.set_data(initializer(_first_values(layer, name), tensor.shape, tensor.dtype).init_data())


def layer_attribute(layer: Any, name: str) -> Any:
    """The attribute as PyTorch would show it."""
    if has_extra_axis(layer, name):
        return in_torch_layout(layer, name, layer.weight)
    if is_compiling():
        return _attribute_in_graph(layer, name)
    is_mindspores = isinstance(layer, nn.Cell) and type(layer).__module__.startswith("mindspore.")
    if not is_mindspores or name in layer_paths(layer) or name == "num_batches_tracked" or is_placeholder(layer, name):
        return layer_parameter(layer, name)
    if name == "reset_parameters" and own_parameters(tensor_holder(layer)) and not hasattr(layer, name):
        return partial(_reset, layer, tuple(_BATCH_NORM))
    if name == "reset_running_stats" and isinstance(tensor_holder(layer), StockBatchNorm):
        return partial(_reset, layer, tuple(_STATISTICS))
    return stock_setting(layer, name)


def refresh_sequence(cell: nn.Cell) -> None:
    """A SequentialCell runs a list of its own, not its children."""
    if isinstance(cell, nn.SequentialCell):
        vars(cell)["cell_list"] = list(own_cells(cell).values())


def _assign_attribute(layer: nn.Cell, name: str, value: Any) -> None:
    owner, name = _place(layer, name)
    is_parameter = isinstance(value, ms.Parameter)
    if name in own_buffers(owner) and not is_parameter:
        owner.register_buffer(name, value, name not in unsaved_buffer_names(owner))
        return
    if has_extra_axis(owner, name) and value is not None and value.ndim == 3:
        value = ms.Parameter(value.unsqueeze(2), requires_grad=not is_parameter or value.requires_grad)
    elif isinstance(value, ms.Tensor) and not is_parameter and name not in own_parameters(owner):
        vars(owner)[name] = value  # a Cell would register a buffer that is assigned to another name
        return
    follow_setting(owner, name, value)
    setattr(owner, name, value)
    refresh_sequence(owner)


class _TorchNames:
    def __init__(self, layer: nn.Cell) -> None:
        vars(self)["_layer"] = layer

    def __getattr__(self, name: str) -> Any:
        return layer_attribute(self._layer, name)

    def __setattr__(self, name: str, value: object) -> None:
        _assign_attribute(self._layer, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(*_place(self._layer, name))
        refresh_sequence(self._layer)


def torch_names(value: Any) -> Any:
    """A view of a layer whose attributes read and assign as PyTorch's do; anything else as it is."""
    refuse_in_graph("assign to a layer's attribute")
    return _TorchNames(value) if isinstance(value, nn.Cell) else value
