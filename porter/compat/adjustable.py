"""Turning a stock layer into its helper, for settings that it would ignore and input that it would get wrong."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, TypeVar

import mindspore as ms
from mindspore import nn

from .adaptive_pooling import AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d
from .cell_contents import modules
from .compiled_layers import is_compiling, is_empty
from .convolution import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from .dropouts import Dropout
from .embeddings import Embedding
from .layer_defaults import WINDOW_SETTINGS
from .layer_names import layer_attribute
from .linear_layers import Linear
from .normalization import BatchNorm1d, BatchNorm2d, BatchNorm3d, LayerNorm
from .pooling import AvgPool1d, AvgPool2d, AvgPool3d, MaxPool1d, MaxPool2d, MaxPool3d

_Value = TypeVar("_Value")

# Classes that read their settings at each call, with the settings that a stock layer has in another form or not at all.
_Settings = dict[tuple[type, ...], tuple[str, ...]]

_CONVOLUTIONS = (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)

_AVERAGING = ("kernel_size", "stride", "padding", "ceil_mode", "count_include_pad", "divisor_override")

_WEIGHTED_LAYERS: _Settings = {
    _CONVOLUTIONS: (*WINDOW_SETTINGS, "output_padding", "padding_mode"),
    (Linear,): ("in_features", "out_features"),
}

_OTHER_LAYERS: _Settings = {
    (BatchNorm1d, BatchNorm2d, BatchNorm3d): ("num_features", "affine", "track_running_stats"),
    (MaxPool1d, MaxPool2d, MaxPool3d): (*WINDOW_SETTINGS, "ceil_mode"),
    (AvgPool1d, AvgPool2d, AvgPool3d): _AVERAGING,
    (AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d): ("output_size",),
    (Embedding,): ("num_embeddings", "embedding_dim", "max_norm", "norm_type", "scale_grad_by_freq", "sparse"),
    (LayerNorm,): ("elementwise_affine",),
    (Dropout,): ("inplace",),
}


def _convert(layer: nn.Cell, kind: type, settings: tuple[str, ...]) -> None:
    vars(layer).update({name: layer_attribute(layer, name) for name in settings})
    layer.__class__ = kind
    if isinstance(layer, _CONVOLUTIONS):
        layer.fix_padding()


def _converted(layer: _Value, classes: _Settings) -> _Value:
    if not type(layer).__module__.startswith("mindspore."):
        return layer
    for kinds, settings in classes.items():
        for kind in kinds:
            if type(layer) in kind.__bases__:
                _convert(layer, kind, settings)
    return layer


def with_adjustable_weight(layer: _Value) -> _Value:
    """As `adjustable`, for linear layers and convolutions only."""
    return _converted(layer, _WEIGHTED_LAYERS)


def adjustable(layer: _Value) -> _Value:
    """The same object; a stock layer becomes an instance of its subclass in this package."""
    return _converted(with_adjustable_weight(layer), _OTHER_LAYERS)


def taking_empty(layer: Any) -> Callable[..., Any]:
    """Calls the layer. An empty batch first makes its parts helpers: stock ones raise, or get garbage gradients."""
    return partial(_call_with_any_batch, layer)


def _call_with_any_batch(layer: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(input, ms.Tensor) and is_empty(input):
        _prepare_for_nothing(layer)
    return layer(input, *args, **kwargs)


def _prepare_for_nothing(layer: Any) -> None:
    if is_compiling():
        raise RuntimeError("A compiled graph cannot take an empty batch through MindSpore's own layers")
    if isinstance(layer, nn.Cell):
        for part in modules(layer):
            adjustable(part)
