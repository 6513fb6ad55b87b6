"""Ascend's flash attention, which never builds the matrix of scores. The limits are those of its documentation."""

from __future__ import annotations

import mindspore as ms
from mindspore import ops

from .compiled_layers import runs_on_ascend
from .internals import ascend_chip

_MOST_SAMPLES = 2048
_MOST_HEADS = 256
_MOST_POSITIONS = 512 * 1024
_HEAD_WIDTHS = tuple(range(16, 513, 16))
# In this mode, one triangle of a fixed size stands for the causal mask of any length.
_CAUSAL_MODE = 2
_TRIANGLE_SIZE = 2048


@ms.constexpr
def _chip_has_kernel() -> bool:
    """The first Ascend 910 and the 310s are taken to lack it."""
    return ascend_chip() != "ascend910" and not ascend_chip().startswith("ascend310")


def fits_fused_attention(query: ms.Tensor, key: ms.Tensor, value: ms.Tensor, allowed: ms.Tensor | None = None) -> bool:
    """Under autocast the query and the key may still be float32, so the value's dtype decides."""
    if value.dtype not in (ms.float16, ms.bfloat16) or not runs_on_ascend() or not _chip_has_kernel():
        return False
    if query.ndim != 4 or key.ndim != 4 or value.shape != key.shape or 0 in query.shape + key.shape:
        return False
    if allowed is not None and allowed.dtype != ms.bool_:
        return False
    samples, heads, queries, width = query.shape
    if key.shape[0] != samples or key.shape[3] != width or heads % key.shape[1]:
        return False
    is_small_enough = samples <= _MOST_SAMPLES and heads <= _MOST_HEADS
    return is_small_enough and max(queries, key.shape[2]) <= _MOST_POSITIONS and width in _HEAD_WIDTHS


def _kernel(
    query: ms.Tensor, key: ms.Tensor, value: ms.Tensor, scale: float, forbidden: ms.Tensor | None, sparse_mode: int = 0
) -> ms.Tensor:
    return ops.flash_attention_score(
        query.to(value.dtype),
        key.to(value.dtype),
        value,
        query.shape[1],
        attn_mask=forbidden,
        scalar_value=scale,
        input_layout="BNSD",
        sparse_mode=sparse_mode,
    )


def later_keys(queries: int, keys: int) -> ms.Tensor:
    return ops.arange(keys) > ops.arange(queries).unsqueeze(1)


def fused_attention(
    query: ms.Tensor,
    key: ms.Tensor,
    value: ms.Tensor,
    allowed: ms.Tensor | None,
    is_causal: bool = False,
    scale: float | None = None,
) -> ms.Tensor:
    scale = query.shape[3] ** -0.5 if scale is None else float(scale)
    if allowed is None and is_causal:
        return _kernel(query, key, value, scale, later_keys(_TRIANGLE_SIZE, _TRIANGLE_SIZE), _CAUSAL_MODE)
    if allowed is None:
        return _kernel(query, key, value, scale, None)
    samples, heads, queries, _ = query.shape
    differs_by_head = allowed.ndim > 2 and allowed.shape[-3] > 1
    allowed = allowed.broadcast_to((samples, heads if differs_by_head else 1, queries, key.shape[2]))
    if is_causal:
        allowed = allowed & ~later_keys(queries, key.shape[2])
    # A query that may attend to nothing gets zeros, which the kernel does not promise.
    is_blind = ~allowed.any(-1, True)
    return _kernel(query, key, value, scale, ~(allowed | is_blind)).masked_fill(is_blind, 0.0)
