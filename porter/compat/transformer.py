"""Transformer layers with PyTorch's arguments and masks. The stock stacks ignore the layer that they are given."""

from __future__ import annotations

from typing import Callable

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .attention import MultiheadAttention, additive_mask
from .copies import deepcopy
from .dropouts import Dropout
from .grad_mode import is_grad_enabled
from .initializers import init_xavier_uniform
from .linear_layers import Linear
from .normalization import LayerNorm

_Activation = Callable[[ms.Tensor], ms.Tensor]


def activation_by_name(activation: str) -> _Activation:
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"activation should be relu/gelu, not {activation}")
    return ops.relu if activation == "relu" else ops.gelu


def clones(module: nn.Cell, N: int) -> nn.CellList:
    return nn.CellList([deepcopy(module) for _ in range(N)])


def square_subsequent_mask(sz: int, device: object = None, dtype: ms.Type = None) -> ms.Tensor:
    return ms.tensor(np.triu(np.full((int(sz), int(sz)), -np.inf), 1), dtype or ms.float32)


class _LayerOptions(nn.Cell):
    """The methods that end in `_block` have PyTorch's names, since subclasses call and override them."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        nn.Cell.__init__(self)
        self.training = True  # as a new Module is
        for name in self._attentions:
            setattr(self, name, MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype))
        self.dense1 = Linear(d_model, dim_feedforward, bias, dtype=dtype)
        self.dropout = Dropout(dropout)
        self.dense2 = Linear(dim_feedforward, d_model, bias, dtype=dtype)
        self.norm_first = norm_first
        blocks = range(1, len(self._attentions) + 2)  # one for each attention, and the feed-forward one
        for block in blocks:
            setattr(self, f"norm{block}", LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype))
        for block in blocks:
            setattr(self, f"dropout{block}", Dropout(dropout))
        self.activation = activation_by_name(activation) if isinstance(activation, str) else activation

    def _sa_block(
        self, x: ms.Tensor, attn_mask: ms.Tensor | None, key_padding_mask: ms.Tensor | None, is_causal: bool = False
    ) -> ms.Tensor:
        attended, _ = self.self_attn(
            x, x, x, key_padding_mask=key_padding_mask, need_weights=False, attn_mask=attn_mask, is_causal=is_causal
        )
        return self.dropout1(attended)

    def _feed_forward(self, x: ms.Tensor) -> ms.Tensor:
        return self.dense2(self.dropout(self.activation(self.dense1(x))))


class TransformerEncoderLayer(_LayerOptions, nn.TransformerEncoderLayer):
    _attentions = ("self_attn",)

    def _ff_block(self, x: ms.Tensor) -> ms.Tensor:
        return self.dropout2(self._feed_forward(x))

    def construct(
        self,
        src: ms.Tensor,
        src_mask: ms.Tensor | None = None,
        src_key_padding_mask: ms.Tensor | None = None,
        is_causal: bool = False,
    ) -> ms.Tensor:
        if self.norm_first:
            x = src + self._sa_block(self.norm1(src), src_mask, src_key_padding_mask, is_causal)
            return x + self._ff_block(self.norm2(x))
        x = self.norm1(src + self._sa_block(src, src_mask, src_key_padding_mask, is_causal))
        return self.norm2(x + self._ff_block(x))


class TransformerDecoderLayer(_LayerOptions, nn.TransformerDecoderLayer):
    _attentions = ("self_attn", "multihead_attn")

    def _mha_block(
        self,
        x: ms.Tensor,
        mem: ms.Tensor,
        attn_mask: ms.Tensor | None,
        key_padding_mask: ms.Tensor | None,
        is_causal: bool = False,
    ) -> ms.Tensor:
        attended, _ = self.multihead_attn(
            x, mem, mem, key_padding_mask=key_padding_mask, need_weights=False, attn_mask=attn_mask, is_causal=is_causal
        )
        return self.dropout2(attended)

    def _ff_block(self, x: ms.Tensor) -> ms.Tensor:
        return self.dropout3(self._feed_forward(x))

    def construct(
        self,
        tgt: ms.Tensor,
        memory: ms.Tensor,
        tgt_mask: ms.Tensor | None = None,
        memory_mask: ms.Tensor | None = None,
        tgt_key_padding_mask: ms.Tensor | None = None,
        memory_key_padding_mask: ms.Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> ms.Tensor:
        if self.norm_first:
            x = tgt + self._sa_block(self.norm1(tgt), tgt_mask, tgt_key_padding_mask, tgt_is_causal)
            x = x + self._mha_block(self.norm2(x), memory, memory_mask, memory_key_padding_mask, memory_is_causal)
            return x + self._ff_block(self.norm3(x))
        x = self.norm1(tgt + self._sa_block(tgt, tgt_mask, tgt_key_padding_mask, tgt_is_causal))
        x = self.norm2(x + self._mha_block(x, memory, memory_mask, memory_key_padding_mask, memory_is_causal))
        return self.norm3(x + self._ff_block(x))


def _is_relu_or_gelu(activation: object) -> bool:
    name = getattr(activation, "__name__", "")
    return isinstance(activation, (nn.ReLU, nn.GELU)) or (name.endswith(("relu", "gelu")) and "leaky" not in name)


def _has_fast_path(layer: nn.Cell) -> bool:
    """PyTorch's conditions for its fused encoder."""
    if not isinstance(layer, TransformerEncoderLayer) or layer.training or layer.norm_first:
        return False
    if is_grad_enabled() and layer.trainable_params():
        return False
    attention = layer.self_attn
    fits = attention.batch_first and attention.in_proj_bias is not None and attention.num_heads % 2 == 0
    return fits and _is_relu_or_gelu(layer.activation)


class TransformerEncoder(nn.TransformerEncoder):
    def __init__(
        self,
        encoder_layer: nn.Cell,
        num_layers: int,
        norm: nn.Cell | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        nn.Cell.__init__(self)
        self.training = True  # as a new Module is
        self.layers = clones(encoder_layer, num_layers)
        self.num_layers = num_layers
        self.norm = norm
        self.enable_nested_tensor = enable_nested_tensor
        self.mask_check = mask_check

    def _zeroes_padding(self, src: ms.Tensor, is_padding: ms.Tensor) -> bool:
        """PyTorch's fast path for inference leaves zeros at the padded positions, if those are all at the end."""
        if not (self.enable_nested_tensor and src.ndim == 3 and _has_fast_path(self.layers[0])):
            return False
        return bool((np.diff(is_padding.numpy().astype(int)) >= 0).all())

    def construct(
        self,
        src: ms.Tensor,
        mask: ms.Tensor | None = None,
        src_key_padding_mask: ms.Tensor | None = None,
        is_causal: bool | None = None,
    ) -> ms.Tensor:
        mask = None if mask is None else additive_mask(mask, src.dtype)
        padding = None if src_key_padding_mask is None else additive_mask(src_key_padding_mask, src.dtype)
        output = src
        for layer in self.layers:
            output = layer(output, src_mask=mask, is_causal=bool(is_causal), src_key_padding_mask=padding)
        if mask is None and padding is not None and self._zeroes_padding(src, padding != 0):
            output = output.masked_fill((padding != 0).unsqueeze(-1), 0.0)
        return output if self.norm is None else self.norm(output)


class TransformerDecoder(nn.TransformerDecoder):
    def __init__(self, decoder_layer: nn.Cell, num_layers: int, norm: nn.Cell | None = None) -> None:
        nn.Cell.__init__(self)
        self.training = True  # as a new Module is
        self.layers = clones(decoder_layer, num_layers)
        self.num_layers = num_layers
        self.norm = norm

    def construct(
        self,
        tgt: ms.Tensor,
        memory: ms.Tensor,
        tgt_mask: ms.Tensor | None = None,
        memory_mask: ms.Tensor | None = None,
        tgt_key_padding_mask: ms.Tensor | None = None,
        memory_key_padding_mask: ms.Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> ms.Tensor:
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(nn.Transformer):
    generate_square_subsequent_mask = staticmethod(square_subsequent_mask)

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Activation = "relu",
        custom_encoder: nn.Cell | None = None,
        custom_decoder: nn.Cell | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        nn.Cell.__init__(self)
        self.training = True  # as a new Module is
        options = (d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first, bias)
        if custom_encoder is None:
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
            custom_encoder = TransformerEncoder(
                TransformerEncoderLayer(*options, dtype=dtype), num_encoder_layers, norm
            )
        if custom_decoder is None:
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
            custom_decoder = TransformerDecoder(
                TransformerDecoderLayer(*options, dtype=dtype), num_decoder_layers, norm
            )
        self.encoder = custom_encoder
        self.decoder = custom_decoder
        self._reset_parameters()
        self.d_model = d_model
        self.nhead = nhead
        self.batch_first = batch_first

    def _reset_parameters(self) -> None:
        for parameter in self.get_parameters():
            if parameter.ndim > 1:
                init_xavier_uniform(parameter)

    def construct(
        self,
        src: ms.Tensor,
        tgt: ms.Tensor,
        src_mask: ms.Tensor | None = None,
        tgt_mask: ms.Tensor | None = None,
        memory_mask: ms.Tensor | None = None,
        src_key_padding_mask: ms.Tensor | None = None,
        tgt_key_padding_mask: ms.Tensor | None = None,
        memory_key_padding_mask: ms.Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> ms.Tensor:
        memory = self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
