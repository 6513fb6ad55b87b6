"""PyTorch's names for what a layer holds, for code that meets layers of any class."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops
from mindspore.common.initializer import Normal, Uniform, initializer

_SCALE_AND_SHIFT = {"weight": "gamma", "bias": "beta"}
_BATCH_NORM = {**_SCALE_AND_SHIFT, "running_mean": "moving_mean", "running_var": "moving_variance"}
_FEED_FORWARD = {"linear1": "dense1", "linear2": "dense2"}
# By the name of a MindSpore or ms_compat class: where it keeps what PyTorch calls the key.
_PATHS = {
    "_BatchNorm": _BATCH_NORM,
    "BatchNorm3d": {
        **{name: f"bn2d.{path}" for name, path in _BATCH_NORM.items()},
        **{name: f"bn2d.{name}" for name in ("num_features", "eps", "momentum")},
    },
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
_WINDOW = ("kernel_size", "stride", "dilation", "padding")
_WITH_INPLACE = (
    "ReLU",
    "ReLU6",
    "LeakyReLU",
    "SiLU",
    "HSwish",
    "HSigmoid",
    "Hardtanh",
    "Threshold",
    "Dropout",
)
_BATCH_NORM_FLAGS = {"affine": True, "track_running_stats": True}
_DEFAULTS: dict[str, dict[str, Any]] = {
    **{name: {"inplace": False} for name in _WITH_INPLACE},
    "_Conv": {"padding_mode": "zeros", "transposed": lambda layer: type(layer).__name__.endswith("Transpose")},
    "_BatchNorm": _BATCH_NORM_FLAGS,
    "BatchNorm3d": _BATCH_NORM_FLAGS,
    "_PoolNd": {"divisor_override": None},
    "LayerNorm": {"elementwise_affine": True},
    "Embedding": {"max_norm": None, "norm_type": 2.0, "scale_grad_by_freq": False, "sparse": False},
    "PReLU": {"num_parameters": lambda layer: layer.w.shape[0]},
    "Softmax": {"dim": lambda layer: layer.softmax.axis[0]},
    "LogSoftmax": {"dim": lambda layer: layer.log_softmax.axis},
    "Softmin": {"dim": lambda layer: layer.axis},
    "ELU": {"inplace": False, "alpha": lambda layer: layer.elu.alpha},
    "CELU": {"inplace": False, "alpha": lambda layer: layer.celu.alpha},
    "AdaptiveAvgPool2d": {"output_size": lambda layer: layer.adaptive_avgpool2d.output_size},
    "AdaptiveAvgPool3d": {"output_size": lambda layer: layer.adaptive_avg_pool3d.output_size},
    "MSELoss": {"reduction": lambda layer: "none" if not layer.reduce else "mean" if layer.average else "sum"},
}
# What a stock layer keeps in place of an attribute that code assigns.
_ASSIGNED: dict[tuple[str, str], Any] = {
    ("MSELoss", "reduction"): lambda value: {"average": value != "sum", "reduce": value != "none"},
    ("Softmax", "dim"): lambda value: {"softmax": ops.Softmax(value)},
    ("LogSoftmax", "dim"): lambda value: {"log_softmax": ops.LogSoftmax(value)},
    ("Softmin", "dim"): lambda value: {"axis": value},
    ("ELU", "alpha"): lambda value: {"elu": lambda x: ops.where(x > 0, x, value * ops.elu(x))},
    ("CELU", "alpha"): lambda value: {"celu": ops.CeLU(float(value))},
}
_TORCH_CLASS_NAMES = {
    "Cell": "Module",
    "CellDict": "ModuleDict",
    "CellList": "ModuleList",
    "SequentialCell": "Sequential",
    "Conv1dTranspose": "ConvTranspose1d",
    "Conv2dTranspose": "ConvTranspose2d",
    "Conv3dTranspose": "ConvTranspose3d",
    "MultilabelMarginLoss": "MultiLabelMarginLoss",
    "SeLU": "SELU",
    "HShrink": "Hardshrink",
    "HSigmoid": "Hardsigmoid",
    "HSwish": "Hardswish",
    "SoftShrink": "Softshrink",
}


def _is_stock(kind: type) -> bool:
    """MindSpore's or this package's, and not the user's."""
    return kind.__module__.startswith(("mindspore.", f"{__package__}."))


def _derives_from(layer: Any, name: str) -> bool:
    return any(kind.__name__ == name and _is_stock(kind) for kind in type(layer).__mro__)


def layer_paths(layer: Any) -> dict[str, str]:
    found: dict[str, str] = {}
    for kind in reversed(type(layer).__mro__):
        found.update(_PATHS.get(kind.__name__, {}) if _is_stock(kind) else {})
    return found


def is_placeholder(layer: Any, name: str) -> bool:
    """With affine=False or track_running_stats=False, PyTorch has None where MindSpore keeps a constant."""
    layer = layer.bn2d if isinstance(layer, nn.BatchNorm3d) else layer
    if not (isinstance(layer, nn.GroupNorm) or _derives_from(layer, "_BatchNorm")):
        return False
    if name in _SCALE_AND_SHIFT:
        return not getattr(layer, "affine", True)
    return name in _BATCH_NORM and bool(getattr(layer, "use_batch_statistics", None))


def _holder(layer: Any, name: str) -> tuple[Any, str]:
    *parents, last = layer_paths(layer).get(name, name).split(".")
    for parent in parents:
        layer = getattr(layer, parent)
    return layer, last


def layer_parameter(layer: Any, name: str) -> Any:
    """The attribute itself, to be changed in place."""
    return None if is_placeholder(layer, name) else getattr(*_holder(layer, name))


def _convolution_setting(layer: Any, name: str) -> Any:
    is_1d = isinstance(layer, (nn.Conv1d, nn.Conv1dTranspose))
    dims = 1 if is_1d else len(layer.kernel_size)
    if name == "padding" and layer.pad_mode == "same":
        return "same"
    value = 0 if name == "output_padding" else getattr(layer, name)  # a stock layer is never given one
    return (value,) * dims if isinstance(value, int) else tuple(value[::2] if name == "padding" else value)[-dims:]


def _pool_setting(layer: Any, name: str) -> Any:
    """A stock pool keeps most settings in its operator, for three axes."""
    dims, is_max = int(type(layer).__name__[-2]), hasattr(layer, "max_pool")
    attributes = (layer.max_pool if is_max else layer.avg_pool).attrs
    if name in ("ceil_mode", "count_include_pad"):
        return bool(attributes.get(name, name != "ceil_mode"))
    if name == "padding":
        value = attributes.get("pads") or attributes.get("pad_list", (0,) * 6)[::2]
    else:
        value = attributes.get(name, 1) if name == "dilation" else getattr(layer, name)
    sizes = (value,) if isinstance(value, int) else tuple(value)[-dims:]
    return sizes[0] if len(set(sizes)) == 1 and (is_max or dims > 1) else sizes


def _reset_parameters(layer: Any) -> None:
    for name in ("weight", "bias", "running_mean", "running_var"):
        tensor = layer_parameter(layer, name) if hasattr(*_holder(layer, name)) else None
        if isinstance(layer, nn.Embedding):
            start = Normal(1.0)
        elif isinstance(layer, nn.Linear) or _derives_from(layer, "_Conv"):
            start = Uniform((layer.weight.numel() / layer.weight.shape[0]) ** -0.5)
        else:
            start = 0.25 if isinstance(layer, nn.PReLU) else float(name in ("weight", "running_var"))
        if tensor is not None:
            tensor.set_data(initializer(start, tensor.shape, tensor.dtype).init_data())


def _missing_attribute(layer: Any, name: str) -> Any:
    """What a stock layer lacks, and has as if at PyTorch's default."""
    if name == "reset_parameters" and layer.parameters_dict(recurse=isinstance(layer, nn.BatchNorm3d)):
        return lambda: _reset_parameters(layer)
    for kind, values in _DEFAULTS.items():
        if name in values and _derives_from(layer, kind):
            return values[name](layer) if callable(values[name]) else values[name]
    return getattr(layer, name)


def layer_attribute(layer: Any, name: str) -> Any:
    """The attribute as PyTorch would show it."""
    if name == "weight" and isinstance(layer, (nn.Conv1d, nn.Conv1dTranspose)):
        weight = layer.weight
        return weight.squeeze(2) if weight.ndim == 4 else weight
    if type(layer).__module__.startswith("mindspore."):
        if name in (*_WINDOW, "output_padding") and _derives_from(layer, "_Conv"):
            return _convolution_setting(layer, name)
        if name in (*_WINDOW, "ceil_mode", "count_include_pad") and _derives_from(layer, "_PoolNd"):
            return _pool_setting(layer, name)
        if name == "padding" and _derives_from(layer, "_ReflectionPadNd"):
            return tuple(int(amount) for pair in reversed(layer.padding) for amount in pair)
        if not hasattr(*_holder(layer, name)):
            return _missing_attribute(layer, name)
    return layer_parameter(layer, name)


class _TorchNames:
    def __init__(self, layer: Any) -> None:
        vars(self)["_layer"] = layer

    def __getattr__(self, name: str) -> Any:
        return layer_attribute(self._layer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        owner, name = _holder(self._layer, name)
        if name in owner._buffers and not isinstance(value, ms.Parameter):
            owner.register_buffer(name, value, name not in owner._non_persistent_buffers_set)
            return
        if isinstance(owner, (nn.Conv1d, nn.Conv1dTranspose)) and name == "weight" and value.ndim == 3:
            value = ms.Parameter(value.unsqueeze(2), requires_grad=getattr(value, "requires_grad", True))
        if isinstance(value, ms.Tensor) and not isinstance(value, ms.Parameter) and name not in owner._params:
            vars(owner)[name] = value  # a Cell would register a buffer that is assigned to another name
            return
        for (kind, setting), kept in _ASSIGNED.items():
            if name == setting and _derives_from(owner, kind):
                vars(owner).update(kept(value))
        setattr(owner, name, value)
        if isinstance(owner, nn.SequentialCell):  # it runs this list, not its children
            vars(owner)["cell_list"] = list(owner._cells.values())


def torch_names(value: Any) -> Any:
    """A view of a layer whose attributes read and assign as PyTorch's do; anything else as it is."""
    return _TorchNames(value) if isinstance(value, nn.Cell) else value


def class_name(value: Any) -> str:
    kind = type(value)
    return _TORCH_CLASS_NAMES.get(kind.__name__, kind.__name__) if _is_stock(kind) else kind.__name__


def _stock_class(kind: Any) -> Any:
    """The MindSpore layer that a class of this package stands in for."""
    if not (isinstance(kind, type) and kind.__module__.startswith(f"{__package__}.")):
        return kind
    stock = next((base for base in kind.__mro__ if base.__module__.startswith("mindspore.")), nn.Cell)
    return kind if stock.__name__ in ("Cell", "LossBase", "_BatchNorm") else stock


def is_instance(value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(is_instance(value, kind) for kind in kinds)
    return isinstance(value, _stock_class(kinds))


def is_exactly(value: Any, *kinds: Any) -> bool:
    """`type(value) in kinds`."""
    return _stock_class(type(value)) in map(_stock_class, kinds)


def overrides(layer: Any, method: str) -> bool:
    return any(method in vars(kind) and not _is_stock(kind) for kind in type(layer).__mro__)
