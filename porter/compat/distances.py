"""Distances between vectors, and the losses that rest on them or on margins."""

from __future__ import annotations

import functools
import math
from typing import Callable

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .axes import Axes
from .empty_tensors import mean_of, minimum, sum_of
from .losses import reduced, reduction_name
from .python_numbers import number_for
from .vector_norms import vector_norm

Distance = Callable[[ms.Tensor, ms.Tensor], ms.Tensor]


def normalize(input: ms.Tensor, p: float | str = 2.0, dim: Axes = 1, eps: float = 1e-12) -> ms.Tensor:
    lengths = vector_norm(input, 2 if isinstance(p, str) else p, dim, True)
    return input / lengths.clamp(min=number_for(lengths, float(eps)))


def _directions(vectors: ms.Tensor, dim: int, eps: float) -> ms.Tensor:
    """PyTorch raises a length to `eps` without touching its gradient."""
    lengths = vector_norm(vectors, 2, dim, True)
    fixed = ops.stop_gradient(lengths)
    shortfall = (number_for(fixed, float(eps)) - fixed).clamp(min=0)
    return vectors / (lengths + shortfall)


def cosine_similarity(x1: ms.Tensor, x2: ms.Tensor, dim: int = 1, eps: float = 1e-8) -> ms.Tensor:
    if x1.shape != x2.shape:
        shape = np.broadcast_shapes(x1.shape, x2.shape)
        x1, x2 = x1.broadcast_to(shape), x2.broadcast_to(shape)
    return sum_of(_directions(x1, dim, eps) * _directions(x2, dim, eps), int(dim))


def pairwise_distance(
    x1: ms.Tensor, x2: ms.Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> ms.Tensor:
    difference = x1 - x2
    return vector_norm(difference + number_for(difference, eps), p, -1, bool(keepdim))


def pdist(input: ms.Tensor, p: float = 2) -> ms.Tensor:
    first, second = np.triu_indices(input.shape[0], 1)
    return vector_norm(ops.gather(input, ms.tensor(first), 0) - ops.gather(input, ms.tensor(second), 0), p, 1)


def cdist(x1: ms.Tensor, x2: ms.Tensor, p: float = 2.0, compute_mode: str | None = None) -> ms.Tensor:
    """ops.cdist takes only float32 with elements, and does not broadcast."""
    fits_kernel = x1.dtype == ms.float32 and x1.shape[:-2] == x2.shape[:-2] and 0 < p < math.inf
    if fits_kernel and x1.numel() and x2.numel():
        return ops.cdist(x1, x2, float(p))
    return vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


def _hinge(values: ms.Tensor) -> ms.Tensor:
    """Unlike relu, it keeps a NaN."""
    return values.masked_fill(values < 0, 0.0)


def margin_ranking_loss(
    input1: ms.Tensor,
    input2: ms.Tensor,
    target: ms.Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    lead = target * (input1 - input2)
    loss = _hinge(number_for(lead, float(margin)) - lead)
    return reduced(loss, reduction_name(size_average, reduce, reduction))


def hinge_embedding_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    if_unlike = _hinge(number_for(input, float(margin)) - input)
    loss = ops.where(target == 1, 0.0, if_unlike) + ops.where(target == -1, 0.0, input)
    return reduced(loss, reduction_name(size_average, reduce, reduction))


def cosine_embedding_loss(
    input1: ms.Tensor,
    input2: ms.Tensor,
    target: ms.Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    eps = 1e-12  # PyTorch's own
    squared_lengths = (sum_of(input1.square(), -1) + eps) * (sum_of(input2.square(), -1) + eps)
    cosine = sum_of(input1 * input2, -1) / squared_lengths.sqrt()
    if_alike = (1 - cosine) * (target == 1)
    if_unlike = _hinge(cosine - number_for(cosine, float(margin))) * (target == -1)
    return reduced(if_alike + if_unlike, reduction_name(size_average, reduce, reduction))


def triplet_margin_with_distance_loss(
    anchor: ms.Tensor,
    positive: ms.Tensor,
    negative: ms.Tensor,
    *,
    distance_function: Distance | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> ms.Tensor:
    distance = distance_function or pairwise_distance
    near = distance(anchor, positive)
    far = distance(anchor, negative)
    if swap:
        far = minimum(far, distance(positive, negative))
    return reduced(_hinge(number_for(near, float(margin)) + near - far), reduction)


def triplet_margin_loss(
    anchor: ms.Tensor,
    positive: ms.Tensor,
    negative: ms.Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=functools.partial(pairwise_distance, p=p, eps=eps),
        margin=margin,
        swap=swap,
        reduction=reduction_name(size_average, reduce, reduction),
    )


def multi_margin_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: ms.Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    is_target = target.unsqueeze(-1) == ops.arange(input.shape[-1])
    target_score = sum_of(ops.where(is_target, input, 0.0), -1, True)
    shortfalls = _hinge(number_for(input, float(margin)) - target_score + input) ** p
    loss = mean_of(shortfalls.masked_fill(is_target, 0.0), -1)
    if weight is not None:
        loss = loss * ops.gather(weight, target, 0)
    return reduced(loss, reduction_name(size_average, reduce, reduction))


def multilabel_margin_loss(
    input: ms.Tensor,
    target: ms.Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> ms.Tensor:
    """A row of `target` lists classes, up to its first negative number."""
    is_listed = ms.Tensor(np.cumsum(target.asnumpy() < 0, -1) == 0)
    names_class = (target.unsqueeze(-1) == ops.arange(input.shape[-1])) & is_listed.unsqueeze(-1)
    times_listed = sum_of(names_class.to(input.dtype), -2)
    # For each listed class (rows) against each class that is not listed (columns).
    pair_counts = times_listed.unsqueeze(-1) * (times_listed == 0).unsqueeze(-2)
    shortfalls = _hinge(1 - input.unsqueeze(-1) + input.unsqueeze(-2)).masked_fill(pair_counts == 0, 0.0)
    loss = mean_of(sum_of(shortfalls * pair_counts, -2), -1)
    return reduced(loss, reduction_name(size_average, reduce, reduction))


class CosineSimilarity(nn.Cell):
    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim = dim
        self.eps = eps

    def construct(self, x1: ms.Tensor, x2: ms.Tensor) -> ms.Tensor:
        return cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(nn.Cell):
    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__()
        self.norm = p
        self.eps = eps
        self.keepdim = keepdim

    def construct(self, x1: ms.Tensor, x2: ms.Tensor) -> ms.Tensor:
        return pairwise_distance(x1, x2, self.norm, self.eps, self.keepdim)
