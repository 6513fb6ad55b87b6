"""Attention with PyTorch's masks."""

from __future__ import annotations

import functools
import math
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .compiled_layers import is_compiling, is_empty
from .dropouts import dropout
from .empty_tensors import matmul
from .exponentials import softmax
from .fused_attention import fits_fused_attention, fused_attention, later_keys
from .initializers import init_xavier_normal, init_xavier_uniform, init_zeros
from .linear_layers import Linear, linear
from .python_numbers import number_for

_BATCHED_PRODUCT = ops.BatchMatMul()
_BATCHED_PRODUCT_WITH_TRANSPOSE = ops.BatchMatMul(transpose_b=True)


def _are_alike_batches(first: ms.Tensor, second: ms.Tensor) -> bool:
    """On CPU the batched kernel takes a third of matmul's time, but it does not broadcast."""
    return first.ndim > 2 and first.shape[:-2] == second.shape[:-2] and not (is_empty(first) or is_empty(second))


def _scores(query: ms.Tensor, key: ms.Tensor, scale: float | None = None) -> ms.Tensor:
    scaled = query * number_for(query, query.shape[-1] ** -0.5 if scale is None else scale)
    if _are_alike_batches(query, key):
        return _BATCHED_PRODUCT_WITH_TRANSPOSE(scaled, key)
    return matmul(scaled, key.swapaxes(-2, -1))


def _attended(weights: ms.Tensor, value: ms.Tensor) -> ms.Tensor:
    return _BATCHED_PRODUCT(weights, value) if _are_alike_batches(weights, value) else matmul(weights, value)


def _attended_by_scores(scores: ms.Tensor, value: ms.Tensor, dropout_p: float, is_masked: bool) -> ms.Tensor:
    """A query that the mask lets attend to nothing gets zeros, not NaN."""
    if is_empty(scores):
        return _attended(scores, value)
    if not is_masked:
        return _attended(dropout(ops.softmax(scores, -1), dropout_p), value)
    is_blind = ops.stop_gradient(scores).max(dim=-1, keepdim=True)[0] == -math.inf
    weights = ops.softmax(scores.masked_fill(is_blind, 0.0), -1)
    return _attended(dropout(weights, dropout_p), value).masked_fill(is_blind, 0.0)


def additive_mask(mask: ms.Tensor, dtype: ms.Type) -> ms.Tensor:
    """In these masks True forbids. The stock layer adds a bool mask as 0 and 1 when the other one is float."""
    if mask.dtype == ms.bool_:
        return ops.zeros(mask.shape, dtype).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise TypeError("only bool and floating types of masks are supported")
    return mask.to(dtype)


def _causal_mask(queries: int, keys: int, dtype: ms.Type) -> ms.Tensor:
    return additive_mask(later_keys(queries, keys), dtype)


# Making it takes as long as the rest of a small attention, and each layer asks for the same.
_kept_causal_mask = functools.lru_cache(maxsize=1)(_causal_mask)


def scaled_dot_product_attention(
    query: ms.Tensor,
    key: ms.Tensor,
    value: ms.Tensor,
    attn_mask: ms.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> ms.Tensor:
    """Here True in a mask allows."""
    has_enough_heads = enable_gqa or query.shape[:-2] == key.shape[:-2]
    if not dropout_p and has_enough_heads and fits_fused_attention(query, key, value, attn_mask):
        return fused_attention(query, key, value, attn_mask, is_causal, scale)
    if enable_gqa:
        key = key.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
        value = value.repeat_interleave(query.shape[-3] // value.shape[-3], -3)
    scores = _scores(query, key, scale)
    if is_causal:
        make_mask = _causal_mask if is_compiling() else _kept_causal_mask
        scores = scores + make_mask(scores.shape[-2], scores.shape[-1], scores.dtype)
    if attn_mask is not None and attn_mask.dtype == ms.bool_:
        scores = scores.masked_fill(~attn_mask, -math.inf)
    elif attn_mask is not None:
        scores = scores + attn_mask.to(scores.dtype)
    return _attended_by_scores(scores, value, dropout_p, attn_mask is not None)


def _merged_mask(
    attn_mask: ms.Tensor | None, key_padding_mask: ms.Tensor | None, shape: tuple[int, ...], dtype: ms.Type
) -> ms.Tensor | None:
    """What to add to scores of this shape."""
    batch, heads, queries, keys = shape
    merged = None
    if attn_mask is not None:
        if attn_mask.shape not in ((queries, keys), (batch * heads, queries, keys)):
            raise RuntimeError(f"An attn_mask of shape {attn_mask.shape} does not fit scores of shape {shape}")
        merged = additive_mask(attn_mask, dtype).reshape(shape if attn_mask.ndim == 3 else (queries, keys))
    if key_padding_mask is None:
        return merged
    if key_padding_mask.shape != (batch, keys):
        raise RuntimeError(f"Expected a key_padding_mask of shape {(batch, keys)}, got {key_padding_mask.shape}")
    padding = additive_mask(key_padding_mask, dtype).reshape(batch, 1, 1, keys)
    return padding if merged is None else merged + padding


def _by_head(values: ms.Tensor, heads: int) -> ms.Tensor:
    """From (length, batch, features), where the batch may be left out, to (batch, heads, length, width)."""
    batch = values.shape[1] if values.ndim == 3 else 1
    return values.reshape(values.shape[0], batch, heads, values.shape[-1] // heads).permute(1, 2, 0, 3)


def _with_extra_positions(values: ms.Tensor, learned: ms.Tensor | None, add_zeros: bool) -> ms.Tensor:
    """For keys or values by head."""
    batch, heads, _, width = values.shape
    if learned is not None:
        values = ops.cat([values, _by_head(learned, heads).broadcast_to((batch, heads, 1, width))], 2)
    if add_zeros:
        values = ops.cat([values, ops.zeros((batch, heads, 1, width), values.dtype)], 2)
    return values


def _masked_scores(queries: ms.Tensor, keys: ms.Tensor, mask: ms.Tensor | None) -> ms.Tensor:
    scores = _scores(queries, keys)
    return scores if mask is None or is_empty(mask) or is_empty(scores) else scores + mask


def _only_forbid(first: ms.Tensor | None, second: ms.Tensor | None) -> bool:
    """Neither mask adds numbers to the scores."""
    return (first is None or first.dtype == ms.bool_) and (second is None or second.dtype == ms.bool_)


def multi_head_attention_forward(
    query: ms.Tensor,
    key: ms.Tensor,
    value: ms.Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: ms.Tensor,
    in_proj_bias: ms.Tensor | None,
    bias_k: ms.Tensor | None,
    bias_v: ms.Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: ms.Tensor,
    out_proj_bias: ms.Tensor | None,
    training: bool = True,
    key_padding_mask: ms.Tensor | None = None,
    need_weights: bool = True,
    attn_mask: ms.Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: ms.Tensor | None = None,
    k_proj_weight: ms.Tensor | None = None,
    v_proj_weight: ms.Tensor | None = None,
    static_k: ms.Tensor | None = None,
    static_v: ms.Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[ms.Tensor, ms.Tensor | None]:
    if query.ndim not in (2, 3) or query.shape[-1] != embed_dim_to_check:
        raise RuntimeError(f"Expected a 2-D or 3-D query with {embed_dim_to_check} features, got shape {query.shape}")
    if is_causal and attn_mask is None:
        raise RuntimeError("Need attn_mask if specifying the is_causal hint")
    is_batched = query.ndim == 3

    if not use_separate_proj_weight:
        q_proj_weight, k_proj_weight, v_proj_weight = in_proj_weight.chunk(3)
    q_bias, k_bias, v_bias = (None, None, None) if in_proj_bias is None else in_proj_bias.chunk(3)
    queries = _by_head(linear(query, q_proj_weight, q_bias), num_heads)
    keys = _by_head(linear(key, k_proj_weight, k_bias), num_heads)
    values = _by_head(linear(value, v_proj_weight, v_bias), num_heads)
    batch, heads, query_count, width = queries.shape
    if static_k is not None:
        keys = static_k.reshape(batch, heads, -1, width)
    if static_v is not None:
        values = static_v.reshape(batch, heads, -1, width)

    key_count = keys.shape[2]
    if is_causal and key_padding_mask is None and not need_weights:  # PyTorch then trusts the hint
        attn_mask = later_keys(query_count, key_count)
    if key_padding_mask is not None and not is_batched:
        key_padding_mask = key_padding_mask.unsqueeze(0)
    mask = _merged_mask(attn_mask, key_padding_mask, (batch, heads, query_count, key_count), queries.dtype)

    keys = _with_extra_positions(keys, bias_k, add_zero_attn)
    values = _with_extra_positions(values, bias_v, add_zero_attn)
    if mask is not None and keys.shape[2] > key_count and not is_empty(mask):
        mask = ops.pad(mask, (0, keys.shape[2] - key_count))
    dropout_p = dropout_p if training else 0.0
    weights: Any = None  # a graph wants it bound on every path
    if need_weights:  # as in PyTorch, a query with no keys to attend to then gets NaN
        weights = dropout(softmax(_masked_scores(queries, keys, mask), -1), dropout_p)
        attended = _attended(weights, values)
    elif not dropout_p and _only_forbid(attn_mask, key_padding_mask) and fits_fused_attention(queries, keys, values):
        attended = fused_attention(queries, keys, values, None if mask is None else mask == 0)
    else:
        attended = _attended_by_scores(_masked_scores(queries, keys, mask), values, dropout_p, mask is not None)

    output = linear(attended.permute(2, 0, 1, 3).reshape(query.shape), out_proj_weight, out_proj_bias)
    if not need_weights:
        return output, None
    if average_attn_weights:
        weights = weights.mean(1)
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
        device: object = None,
        dtype: ms.Type | None = None,
    ) -> None:
        super().__init__(
            int(embed_dim),
            int(num_heads),
            dropout,
            has_bias=bool(bias),
            add_bias_kv=add_bias_kv,
            add_zero_attn=add_zero_attn,
            kdim=int(embed_dim if kdim is None else kdim),
            vdim=int(embed_dim if vdim is None else vdim),
            batch_first=batch_first,
            dtype=dtype,
        )
        self.out_proj = Linear(self.embed_dim, self.embed_dim, bool(bias), dtype=dtype)
        self._reset_parameters()
        self.training = True  # as a new Module is

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return nn.Cell.__call__(self, *args, **kwargs)  # the stock layer's takes no query by keyword

    def _reset_parameters(self) -> None:
        for weight in (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight):
            if weight is not None:
                init_xavier_uniform(weight)
        if self.in_proj_bias is not None:
            init_zeros(self.in_proj_bias)
            init_zeros(self.out_proj.bias)
        if self.bias_k is not None:
            init_xavier_normal(self.bias_k)
            init_xavier_normal(self.bias_v)

    def construct(
        self,
        query: ms.Tensor,
        key: ms.Tensor,
        value: ms.Tensor,
        key_padding_mask: ms.Tensor | None = None,
        need_weights: bool = True,
        attn_mask: ms.Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[ms.Tensor, ms.Tensor | None]:
        is_batch_first = self.batch_first and query.ndim == 3
        if is_batch_first:
            query, key, value = query.swapaxes(0, 1), key.swapaxes(0, 1), value.swapaxes(0, 1)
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
            self.in_proj_weight is None,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        if is_batch_first:
            output = output.swapaxes(0, 1)
        return output, weights
