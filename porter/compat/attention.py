"""Attention with PyTorch's masks."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import ops

from .dropout import dropout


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
    scores = ops.matmul(query * (query.shape[-1] ** -0.5 if scale is None else scale), key.swapaxes(-2, -1))
    if is_causal:
        is_later = ops.arange(scores.shape[-1]) > ops.arange(scores.shape[-2]).unsqueeze(1)
        scores = scores.masked_fill(is_later, -math.inf)
    if attn_mask is None:
        weights = ops.softmax(scores, -1)
    elif attn_mask.dtype == ms.bool_:
        weights = _softmax_or_zeros(scores.masked_fill(~attn_mask, -math.inf))
    else:
        weights = _softmax_or_zeros(scores + attn_mask.to(scores.dtype))
    return ops.matmul(dropout(weights, dropout_p), value)
