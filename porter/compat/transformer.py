"""Transformer layers with PyTorch's arguments and masks. The stock stacks ignore the layer that they are given."""

from __future__ import annotations

from typing import Any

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


def activation_by_name(activation: str) -> Any:
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"activation should be relu/gelu, not {activation}")
    return ops.relu if activation == "relu" else ops.gelu


def clones(module: nn.Cell, N: int) -> nn.CellList:
    return nn.CellList([deepcopy(module) for _ in range(N)])


def square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> ms.Tensor:
    return ms.tensor(np.triu(np.full((int(sz), int(sz)), -np.inf), 1), dtype or ms.float32)


class _LayerOptions:
    _attentions: tuple[str, ...]
    self_attn: Any
    dropout1: Any

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        nn.Cell.__init__(self)
        for name in self._attentions:
            setattr(self, name, MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype))
        self.dense1 = Linear(d_model, dim_feedforward, bias, dtype=dtype)
        self.dropout = Dropout(dropout)
        self.dense2 = Linear(dim_feedforward, d_model, bias, dtype=dtype)
        self.norm_first = norm_first
        for block in range(1, len(self._attentions) + 2):
            setattr(self, f"norm{block}", LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype))
        for block in range(1, len(self._attentions) + 2):
            setattr(self, f"dropout{block}", Dropout(dropout))
        self.activation = activation_by_name(activation) if isinstance(activation, str) else activation

    def _residual(self, x: ms.Tensor, norm: Any, block: Any, *args: Any) -> ms.Tensor:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(self, x: ms.Tensor, attn_mask: Any, key_padding_mask: Any, is_causal: bool = False) -> ms.Tensor:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask, "is_causal": is_causal}
        return self.dropout1(self.self_attn(x, x, x, need_weights=False, **masks)[0])

    def _ff_block(self, x: ms.Tensor) -> ms.Tensor:
        last_dropout = getattr(self, f"dropout{len(self._attentions) + 1}")
        return last_dropout(self.dense2(self.dropout(self.activation(self.dense1(x)))))


class TransformerEncoderLayer(_LayerOptions, nn.TransformerEncoderLayer):
    _attentions = ("self_attn",)

    def construct(
        self, src: ms.Tensor, src_mask: Any = None, src_key_padding_mask: Any = None, is_causal: bool = False
    ) -> ms.Tensor:
        x = self._residual(src, self.norm1, self._sa_block, src_mask, src_key_padding_mask, is_causal)
        return self._residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_LayerOptions, nn.TransformerDecoderLayer):
    _attentions = ("self_attn", "multihead_attn")

    def _mha_block(
        self, x: ms.Tensor, mem: ms.Tensor, attn_mask: Any, key_padding_mask: Any, is_causal: bool = False
    ) -> ms.Tensor:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask, "is_causal": is_causal}
        return self.dropout2(self.multihead_attn(x, mem, mem, need_weights=False, **masks)[0])

    def construct(
        self,
        tgt: ms.Tensor,
        memory: ms.Tensor,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> ms.Tensor:
        x = self._residual(tgt, self.norm1, self._sa_block, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = self._residual(
            x, self.norm2, self._mha_block, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        return self._residual(x, self.norm3, self._ff_block)


class TransformerEncoder(nn.TransformerEncoder):
    def __init__(
        self,
        encoder_layer: nn.Cell,
        num_layers: int,
        norm: Any = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        nn.Cell.__init__(self)
        self.layers, self.num_layers, self.norm = clones(encoder_layer, num_layers), num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check

    def _skips_padding(self, src: ms.Tensor, is_padding: ms.Tensor) -> bool:
        """PyTorch's fast path for inference, which leaves zeros at the padded positions."""
        layer = self.layers[0]
        if (
            not (self.enable_nested_tensor and isinstance(layer, TransformerEncoderLayer))
            or layer.training
            or src.ndim != 3
        ):
            return False
        if is_grad_enabled() and layer.trainable_params():
            return False
        attention, activation = layer.self_attn, layer.activation
        is_usual = isinstance(activation, (nn.ReLU, nn.GELU)) or getattr(activation, "__name__", "").endswith(
            ("relu", "gelu")
        )
        is_usual = is_usual and not getattr(activation, "__name__", "").endswith("leaky_relu") and not layer.norm_first
        fits = attention.batch_first and attention.in_proj_bias is not None and attention.num_heads % 2 == 0
        return bool(is_usual and fits and (np.diff(is_padding.numpy().astype(int)) >= 0).all())

    def construct(
        self, src: ms.Tensor, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None
    ) -> ms.Tensor:
        output, padding = src, src_key_padding_mask
        masks: list[Any] = [None if one is None else additive_mask(one, src.dtype) for one in (mask, padding)]
        for layer in self.layers:
            output = layer(output, src_mask=masks[0], is_causal=bool(is_causal), src_key_padding_mask=masks[1])
        if mask is None and padding is not None and self._skips_padding(src, masks[1] != 0):
            output = output.masked_fill((masks[1] != 0).unsqueeze(-1), 0.0)
        return output if self.norm is None else self.norm(output)


class TransformerDecoder(nn.TransformerDecoder):
    def __init__(self, decoder_layer: nn.Cell, num_layers: int, norm: Any = None) -> None:
        nn.Cell.__init__(self)
        self.layers, self.num_layers, self.norm = clones(decoder_layer, num_layers), num_layers, norm

    def construct(
        self,
        tgt: ms.Tensor,
        memory: ms.Tensor,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: Any = None,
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
        activation: Any = "relu",
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        nn.Cell.__init__(self)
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
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self._reset_parameters()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first

    def _reset_parameters(self) -> None:
        for parameter in self.get_parameters():
            if parameter.ndim > 1:
                init_xavier_uniform(parameter)

    def construct(
        self,
        src: ms.Tensor,
        tgt: ms.Tensor,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        src_is_causal: Any = None,
        tgt_is_causal: Any = None,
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
