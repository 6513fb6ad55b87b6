"""Norms and distances between vectors, and the losses that rest on them."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .losses import reduced


def _length(input: ms.Tensor, p: float, dim: Any, keepdim: bool = True) -> ms.Tensor:
    """A vector norm whose gradient at zero is zero, not NaN."""
    axes = tuple(dim) if isinstance(dim, (tuple, list)) else tuple(range(input.ndim)) if dim is None else int(dim)
    if p == math.inf:
        return ops.amax(input.abs(), axes, keepdim)
    total = (input.square() if p == 2 else input.abs() if p == 1 else input.abs() ** p).sum(axes, keepdim)
    safe = total.masked_fill(total == 0, 1.0)
    return (safe.sqrt() if p == 2 else safe ** (1 / p)).masked_fill(total == 0, 0.0)


def normalize(input: ms.Tensor, p: Any = 2.0, dim: Any = 1, eps: float = 1e-12) -> ms.Tensor:
    return input / _length(input, 2 if p == "fro" else p, dim).clamp(min=float(eps))


def cosine_similarity(x1: ms.Tensor, x2: ms.Tensor, dim: int = 1, eps: float = 1e-8) -> ms.Tensor:
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    return (normalize(x1.broadcast_to(shape), 2, dim, eps) * normalize(x2.broadcast_to(shape), 2, dim, eps)).sum(dim)


def pairwise_distance(
    x1: ms.Tensor, x2: ms.Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> ms.Tensor:
    return _length(x1 - x2 + eps, p, -1, bool(keepdim))


def pdist(input: ms.Tensor, p: float = 2) -> ms.Tensor:
    first, second = (ops.gather(input, ms.tensor(index), 0) for index in np.triu_indices(input.shape[0], 1))
    return _length(first - second, p, 1, False)


def _hinge(values: ms.Tensor) -> ms.Tensor:
    return values.masked_fill(values < 0, 0.0)


def margin_ranking_loss(
    input1: ms.Tensor,
    input2: ms.Tensor,
    target: ms.Tensor,
    margin: float = 0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> ms.Tensor:
    return reduced(_hinge(margin - target * (input1 - input2)), size_average, reduce, reduction)


def hinge_embedding_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    margin: float = 1.0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> ms.Tensor:
    return reduced(_hinge(margin - input) * (target != 1) + input * (target != -1), size_average, reduce, reduction)


def cosine_embedding_loss(
    input1: ms.Tensor,
    input2: ms.Tensor,
    target: ms.Tensor,
    margin: float = 0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> ms.Tensor:
    cosine = (input1 * input2).sum(-1) / ((input1.square().sum(-1) + 1e-12) * (input2.square().sum(-1) + 1e-12)).sqrt()
    return reduced(
        (1 - cosine) * (target == 1) + _hinge(cosine - margin) * (target == -1), size_average, reduce, reduction
    )


def triplet_margin_with_distance_loss(
    anchor: ms.Tensor,
    positive: ms.Tensor,
    negative: ms.Tensor,
    *,
    distance_function: Any = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> ms.Tensor:
    distance = distance_function or pairwise_distance
    near, far = distance(anchor, positive), distance(anchor, negative)
    far = ops.minimum(far, distance(positive, negative)) if swap else far
    return reduced(_hinge(margin + near - far), None, None, reduction)


def triplet_margin_loss(
    anchor: ms.Tensor,
    positive: ms.Tensor,
    negative: ms.Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> ms.Tensor:
    options: dict[str, Any] = {
        "distance_function": lambda a, b: pairwise_distance(a, b, p, eps),
        "margin": margin,
        "swap": swap,
    }
    loss = triplet_margin_with_distance_loss(anchor, positive, negative, reduction="none", **options)
    return reduced(loss, size_average, reduce, reduction)


def multi_margin_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Any = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> ms.Tensor:
    is_target = target.unsqueeze(-1) == ops.arange(input.shape[-1])
    gaps = _hinge(margin - (input * is_target).sum(-1, True) + input) ** p
    loss = gaps.masked_fill(is_target, 0.0).mean(-1)
    return reduced(loss if weight is None else loss * ops.gather(weight, target, 0), size_average, reduce, reduction)


def multilabel_margin_loss(
    input: ms.Tensor, target: ms.Tensor, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
) -> ms.Tensor:
    is_listed = (target < 0).int().cumsum(-1) == 0
    counts = ((target.unsqueeze(-1) == ops.arange(input.shape[-1])) & is_listed.unsqueeze(-1)).to(input.dtype).sum(-2)
    gaps = _hinge(1 - input.unsqueeze(-1) + input.unsqueeze(-2)) * counts.unsqueeze(-1) * (counts == 0).unsqueeze(-2)
    return reduced(gaps.sum(-2).mean(-1), size_average, reduce, reduction)


class CosineSimilarity(nn.Cell):
    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def construct(self, x1: ms.Tensor, x2: ms.Tensor) -> ms.Tensor:
        return cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(nn.Cell):
    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__()
        self.norm, self.eps, self.keepdim = p, eps, keepdim

    def construct(self, x1: ms.Tensor, x2: ms.Tensor) -> ms.Tensor:
        return pairwise_distance(x1, x2, self.norm, self.eps, self.keepdim)
