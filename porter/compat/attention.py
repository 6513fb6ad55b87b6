"""Attention with PyTorch's masks."""

from __future__ import annotations

import functools
import math
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .dropouts import dropout
from .initializers import init_xavier_normal, init_xavier_uniform, init_zeros
from .linear_layers import Linear


def _product(first: ms.Tensor, second: ms.Tensor, transposed: bool = False) -> ms.Tensor:
    """`first @ second`, or with `second` transposed. On CPU the batched kernel takes a third of matmul's time."""
    if first.ndim > 2 and first.shape[:-2] == second.shape[:-2] and first.numel() and second.numel():
        return _batched_product(transposed)(first, second)
    return ops.matmul(first, second.swapaxes(-2, -1) if transposed else second)


@functools.cache
def _batched_product(transposed: bool) -> Any:
    return ops.BatchMatMul(transpose_b=transposed)


def _softmax_or_zeros(scores: ms.Tensor) -> ms.Tensor:
    """A query that may attend to nothing gets zeros, not NaN."""
    is_blind = (scores == -math.inf).all(-1, True)
    return ops.softmax(scores.masked_fill(is_blind, 0.0), -1).masked_fill(is_blind, 0.0)


def scaled_dot_product_attention(
    query: ms.Tensor,
    key: ms.Tensor,
    value: ms.Tensor,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> ms.Tensor:
    if enable_gqa:
        key, value = (one.repeat_interleave(query.shape[-3] // one.shape[-3], -3) for one in (key, value))
    scores = _product(query * (query.shape[-1] ** -0.5 if scale is None else scale), key, transposed=True)
    if is_causal:
        is_later = ops.arange(scores.shape[-1]) > ops.arange(scores.shape[-2]).unsqueeze(1)
        scores = scores + additive_mask(is_later, scores.dtype)
    if attn_mask is None:
        weights = ops.softmax(scores, -1)
    elif attn_mask.dtype == ms.bool_:
        weights = _softmax_or_zeros(scores.masked_fill(~attn_mask, -math.inf))
    else:
        weights = _softmax_or_zeros(scores + attn_mask.to(scores.dtype))
    return _product(dropout(weights, dropout_p), value)


def additive_mask(mask: ms.Tensor, dtype: Any) -> ms.Tensor:
    """In these masks True forbids. The stock layer adds a bool mask as 0 and 1 when the other one is float."""
    if mask.dtype == ms.bool_:
        return ops.zeros(mask.shape, dtype).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise TypeError("only bool and floating types of masks are supported")
    return mask.to(dtype)


def _merged_mask(attn_mask: Any, key_padding_mask: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """For scores of this shape: batch, heads, queries, keys."""
    batch, heads, queries, keys = shape
    masks = []
    if attn_mask is not None:
        if attn_mask.shape not in ((queries, keys), (batch * heads, queries, keys)):
            raise RuntimeError(f"An attn_mask of shape {attn_mask.shape} does not fit scores of shape {shape}")
        masks.append(additive_mask(attn_mask, dtype).reshape(shape if attn_mask.ndim == 3 else shape[2:]))
    if key_padding_mask is not None:
        if key_padding_mask.shape != (batch, keys):
            raise RuntimeError(f"Expected a key_padding_mask of shape {(batch, keys)}, got {key_padding_mask.shape}")
        masks.append(additive_mask(key_padding_mask, dtype).reshape(batch, 1, 1, keys))
    return sum(masks[1:], masks[0]) if masks else None


def multi_head_attention_forward(
    query: ms.Tensor,
    key: ms.Tensor,
    value: ms.Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: ms.Tensor,
    out_proj_bias: Any,
    training: bool = True,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
    static_k: Any = None,
    static_v: Any = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[ms.Tensor, Any]:
    if query.ndim not in (2, 3) or query.shape[-1] != embed_dim_to_check:
        raise RuntimeError(f"Expected a 2-D or 3-D query with {embed_dim_to_check} features, got shape {query.shape}")
    if is_causal and attn_mask is None:
        raise RuntimeError("Need attn_mask if specifying the is_causal hint")
    is_batched = query.ndim == 3
    batch, width = query.shape[1] if is_batched else 1, embed_dim_to_check // num_heads

    def by_head(values: ms.Tensor) -> ms.Tensor:
        return values.reshape(values.shape[0], -1, num_heads, width).permute(1, 2, 0, 3)

    matrices = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else in_proj_weight.chunk(3)
    biases = (None,) * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
    q, k, v = (by_head(ops.dense(*parts)) for parts in zip((query, key, value), matrices, biases))
    k, v = (
        own if fixed is None else fixed.reshape(batch, num_heads, -1, width)
        for own, fixed in ((k, static_k), (v, static_v))
    )
    if is_causal and key_padding_mask is None and not need_weights:
        attn_mask = ops.arange(k.shape[2]) > ops.arange(q.shape[2]).unsqueeze(1)
    if key_padding_mask is not None and not is_batched:
        key_padding_mask = key_padding_mask.unsqueeze(0)
    mask = _merged_mask(attn_mask, key_padding_mask, (*q.shape[:3], k.shape[2]), q.dtype)
    if bias_k is not None:
        k, v = (ops.cat([own, by_head(more).tile((batch, 1, 1, 1))], 2) for own, more in ((k, bias_k), (v, bias_v)))
    if add_zero_attn:
        k, v = ops.pad(k, (0, 0, 0, 1)), ops.pad(v, (0, 0, 0, 1))
    scores = _product(q * width**-0.5, k, transposed=True)
    if mask is not None:
        scores = scores + (ops.pad(mask, (0, k.shape[2] - mask.shape[-1])) if k.shape[2] > mask.shape[-1] else mask)
    weights = ops.softmax(scores, -1) if need_weights or mask is None else _softmax_or_zeros(scores)
    weights = dropout(weights, dropout_p, training)
    output = ops.dense(_product(weights, v).permute(2, 0, 1, 3).reshape(query.shape), out_proj_weight, out_proj_bias)
    if not need_weights:
        return output, None
    weights = weights.mean(1) if average_attn_weights else weights
    return output, weights if is_batched else weights.squeeze(0)


class MultiheadAttention(nn.MultiheadAttention):
    """Merges masks of mixed types, always returns a pair, and starts with a zero output bias."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        sizes = (int(embed_dim if size is None else size) for size in (kdim, vdim))
        super().__init__(
            int(embed_dim), int(num_heads), dropout, bool(bias), add_bias_kv, add_zero_attn, *sizes, batch_first, dtype
        )
        self.out_proj = Linear(self.embed_dim, self.embed_dim, bool(bias), dtype=dtype)
        self._reset_parameters()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return nn.Cell.__call__(self, *args, **kwargs)  # the stock layer's takes no query by keyword

    def _reset_parameters(self) -> None:
        for weight in (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight):
            if weight is not None:
                init_xavier_uniform(weight)
        for bias in () if self.in_proj_bias is None else (self.in_proj_bias, self.out_proj.bias):
            init_zeros(bias)
        for bias in () if self.bias_k is None else (self.bias_k, self.bias_v):
            init_xavier_normal(bias)

    def construct(
        self,
        query: ms.Tensor,
        key: ms.Tensor,
        value: ms.Tensor,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[ms.Tensor, Any]:
        swap = self.batch_first and query.ndim == 3
        query, key, value = (one.swapaxes(0, 1) if swap else one for one in (query, key, value))
        output, weights = multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            self.training,
            key_padding_mask,
            need_weights,
            attn_mask,
            not self._qkv_same_embed_dim,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        return output.swapaxes(0, 1) if swap else output, weights
