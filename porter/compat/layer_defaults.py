"""Settings that PyTorch's layers have as attributes, and stock layers keep in another form or not at all."""

from __future__ import annotations

from typing import Any, Callable

from mindspore import mint, nn, ops

from .layer_classes import stock_class_names

WINDOW_SETTINGS = ("kernel_size", "stride", "dilation", "padding")

_NOT_IN_PLACE = {"inplace": False}

_BATCH_NORM_FLAGS = {"affine": True, "track_running_stats": True, "num_batches_tracked": 0}

# By the name of a stock class. A function reads the value from the layer.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "ReLU": _NOT_IN_PLACE,
    "ReLU6": _NOT_IN_PLACE,
    "LeakyReLU": _NOT_IN_PLACE,
    "SiLU": _NOT_IN_PLACE,
    "HSwish": _NOT_IN_PLACE,
    "HSigmoid": _NOT_IN_PLACE,
    "Hardtanh": _NOT_IN_PLACE,
    "Threshold": _NOT_IN_PLACE,
    "Dropout": _NOT_IN_PLACE,
    "mint.SELU": _NOT_IN_PLACE,
    "mint.Mish": _NOT_IN_PLACE,
    "PReLUExt": {"num_parameters": lambda layer: layer.weight.shape[0]},
    "mint.BCEWithLogitsLoss": {"reduction": lambda layer: layer.bce_with_logits.reduction},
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
    "MSELoss": {"reduction": lambda layer: _loss_reduction(layer)},
}

# The attributes that make a stock layer follow a setting that code assigns.
_ASSIGNED: dict[tuple[str, str], Callable[[Any], dict[str, Any]]] = {
    ("Dense", "bias"): lambda value: {"has_bias": value is not None, "bias_add": ops.BiasAdd()},
    ("_Conv", "bias"): lambda value: {"has_bias": value is not None},
    ("MSELoss", "reduction"): lambda value: {"average": value != "sum", "reduce": value != "none"},
    ("Softmax", "dim"): lambda value: {"softmax": ops.Softmax(value)},
    ("LogSoftmax", "dim"): lambda value: {"log_softmax": ops.LogSoftmax(value)},
    ("Softmin", "dim"): lambda value: {"axis": value},
    ("ELU", "alpha"): lambda value: {"elu": lambda x: ops.where(x > 0, x, value * ops.elu(x))},
    ("CELU", "alpha"): lambda value: {"celu": ops.CeLU(float(value))},
}


def _loss_reduction(layer: nn.Cell) -> str:
    if not layer.reduce:
        return "none"
    return "mean" if layer.average else "sum"


def _convolution_setting(layer: nn.Cell, name: str) -> object:
    is_1d = isinstance(layer, (nn.Conv1d, nn.Conv1dTranspose))
    dims = 1 if is_1d else len(layer.kernel_size)
    if name == "padding" and layer.pad_mode == "same":
        return "same"
    value = 0 if name == "output_padding" else getattr(layer, name)  # a stock layer is never given one
    if isinstance(value, int):
        return (value,) * dims
    if name == "padding":  # it has both ends of each axis
        value = value[::2]
    return tuple(value)[-dims:]


def _pool_setting(layer: nn.Cell, name: str) -> object:
    """A stock pool keeps most settings in its operator, for three axes."""
    is_max = hasattr(layer, "max_pool")
    attributes = (layer.max_pool if is_max else layer.avg_pool).attrs
    if name == "ceil_mode":
        return bool(attributes.get(name, False))
    if name == "count_include_pad":
        return bool(attributes.get(name, True))
    if name == "padding":
        value = attributes.get("pads") or attributes.get("pad_list", (0,) * 6)[::2]
    elif name == "dilation":
        value = attributes.get(name, 1)
    else:
        value = getattr(layer, name)
    dims = int(type(layer).__name__[-2])
    sizes = (value,) if isinstance(value, int) else tuple(value)[-dims:]
    if isinstance(layer, nn.AvgPool1d):  # the one pool whose sizes PyTorch always makes tuples
        return sizes
    return sizes[0] if len(set(sizes)) == 1 else sizes


def _mint_pool_setting(layer: nn.Cell, name: str) -> object:
    value = getattr(layer, name)
    size = layer.kernel_size if value is None else value
    return (size,) if isinstance(layer, mint.nn.AvgPool1d) and isinstance(size, int) else size


def stock_setting(layer: nn.Cell, name: str) -> Any:
    """A setting of one of MindSpore's own layers, in PyTorch's form."""
    classes = stock_class_names(layer)
    if "_Conv" in classes and name in (*WINDOW_SETTINGS, "output_padding"):
        return _convolution_setting(layer, name)
    if "_PoolNd" in classes and name in (*WINDOW_SETTINGS, "ceil_mode", "count_include_pad"):
        return _pool_setting(layer, name)
    if isinstance(layer, (mint.nn.AvgPool1d, mint.nn.AvgPool2d, mint.nn.AvgPool3d)) and name in WINDOW_SETTINGS:
        return _mint_pool_setting(layer, name)
    if "_ReflectionPadNd" in classes and name == "padding":
        return tuple(int(amount) for ends in reversed(layer.padding) for amount in ends)
    if hasattr(layer, name):
        return getattr(layer, name)
    for kind in classes:
        if name in _DEFAULTS.get(kind, ()):
            default = _DEFAULTS[kind][name]
            return default(layer) if callable(default) else default
    raise AttributeError(f"{type(layer).__name__!r} object has no attribute {name!r}")


def follow_setting(layer: nn.Cell, name: str, value: object) -> None:
    """Makes a stock layer act on a setting that is assigned to it."""
    for kind in stock_class_names(layer):
        if (kind, name) in _ASSIGNED:
            vars(layer).update(_ASSIGNED[kind, name](value))
