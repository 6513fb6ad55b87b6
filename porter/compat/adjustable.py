"""Changing a layer's settings after it is built, which a stock layer would ignore."""

from __future__ import annotations

from typing import Any

from mindspore import nn

from .convolution import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from .dropouts import Dropout
from .embeddings import Embedding
from .layer_names import layer_attribute
from .normalization import BatchNorm1d, BatchNorm2d, BatchNorm3d, LayerNorm
from .pooling import AvgPool1d, AvgPool2d, AvgPool3d, MaxPool1d, MaxPool2d, MaxPool3d

# Classes that read their settings at each call, with the settings that a stock layer has in another form or not at all.
_SETTINGS = {
    (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d): (
        "kernel_size stride dilation padding output_padding padding_mode"
    ),
    (BatchNorm1d, BatchNorm2d, BatchNorm3d): "num_features affine track_running_stats",
    (MaxPool1d, MaxPool2d, MaxPool3d): "kernel_size stride padding dilation ceil_mode",
    (AvgPool1d, AvgPool2d, AvgPool3d): "kernel_size stride padding ceil_mode count_include_pad divisor_override",
    (Embedding,): "num_embeddings embedding_dim max_norm norm_type scale_grad_by_freq sparse",
    (LayerNorm,): "elementwise_affine",
    (Dropout,): "inplace",
}


def adjustable(layer: Any) -> Any:
    """The same object; a stock layer becomes an instance of its subclass in this package."""
    for kinds, names in _SETTINGS.items() if isinstance(layer, nn.Cell) else ():
        for kind in kinds:
            if type(layer) in kind.__bases__:
                vars(layer).update({name: layer_attribute(layer, name) for name in names.split()})
                layer.__class__ = kind
                if hasattr(layer, "_fix_padding"):
                    layer._fix_padding()
    return layer
