"""Embeddings with all of PyTorch's options."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .in_place import assign
from .initializers import init_normal


def _limit_norms(weight: ms.Tensor, indices: Any, max_norm: float, norm_type: float) -> None:
    values, rows = weight.numpy().copy(), np.unique(indices)
    norms = np.linalg.norm(values[rows], norm_type, 1, keepdims=True)
    values[rows] *= np.where(norms > max_norm, max_norm / (norms + 1e-7), 1)
    assign(weight, values)


def embedding(
    input: ms.Tensor,
    weight: ms.Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> ms.Tensor:
    if max_norm is not None:
        _limit_norms(weight, input.numpy(), max_norm, norm_type)
    output = ops.gather(weight, input.reshape(-1), 0).reshape(*input.shape, weight.shape[1])
    if scale_grad_by_freq:
        counts = ms.tensor(np.bincount(input.numpy().ravel())[input.numpy()][..., None], output.dtype)
        output = ops.stop_gradient(output) + (output - ops.stop_gradient(output)) / counts
    if padding_idx is None:
        return output
    is_padding = (input == int(padding_idx) % weight.shape[0]).unsqueeze(-1)
    return ops.where(is_padding, ops.stop_gradient(output), output)


class Embedding(nn.Embedding):
    """Starts from a unit normal, and keeps gradient away from the padding row."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Any = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = (int(num_embeddings), int(embedding_dim))
        if padding_idx is not None and not -shape[0] <= padding_idx < shape[0]:
            raise ValueError("padding_idx must be within num_embeddings")
        if _weight is not None and _weight.shape != shape:
            raise ValueError("Shape of weight does not match num_embeddings and embedding_dim")
        super().__init__(*shape, embedding_table="zeros")
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = None if padding_idx is None else int(padding_idx) % shape[0]
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        table = ops.zeros(shape, dtype or ms.float32) if _weight is None else ops.stop_gradient(_weight)
        self.embedding_table = ms.Parameter(table, "embedding_table", requires_grad=not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(cls, embeddings: ms.Tensor, freeze: bool = True, *args: Any, **kwargs: Any) -> Any:
        names = ("padding_idx", "max_norm", "norm_type", "scale_grad_by_freq", "sparse")
        rows, columns = embeddings.shape
        return cls(rows, columns, _weight=embeddings, _freeze=freeze, **dict(zip(names, args)), **kwargs)

    def reset_parameters(self) -> None:
        init_normal(self.embedding_table)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            is_padding = (ops.arange(self.num_embeddings) == self.padding_idx).unsqueeze(1)
            assign(self.embedding_table, self.embedding_table.masked_fill(is_padding, 0.0))

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        options = (self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)
        return embedding(input, self.embedding_table, *options)


def embedding_from_pretrained(embeddings: ms.Tensor, freeze: bool = True, *args: Any, **kwargs: Any) -> Embedding:
    return Embedding.from_pretrained(embeddings, freeze, *args, **kwargs)


def one_hot(input: ms.Tensor, num_classes: int = -1) -> ms.Tensor:
    """MindSpore's gives a row of zeros for a class that is out of range."""
    low, high = (int(input.min()), int(input.max())) if input.numel() else (0, -1)
    count = high + 1 if num_classes == -1 else int(num_classes)
    if low < 0 or high >= count:
        raise ValueError(f"Class values must be from 0 to {count - 1}, got {low} to {high}")
    return (input.unsqueeze(-1) == ops.arange(count)).long()


def embedding_bag(
    input: ms.Tensor,
    weight: ms.Tensor,
    offsets: Any = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> ms.Tensor:
    if mode not in ("sum", "mean", "max") or (offsets is None) != (input.ndim == 2):
        raise ValueError("Expected mode sum, mean or max, and either a 2-D input or offsets")
    indices = input.numpy().ravel()
    starts = np.arange(input.shape[0]) * input.shape[1] if offsets is None else offsets.numpy()
    edges = starts if include_last_offset and offsets is not None else np.append(starts, len(indices))
    places = edges[:-1, None] + np.arange(max(np.diff(edges).max(), 1))  # one row a bag, padded
    is_member, places = places < edges[1:, None], places.clip(max=len(indices) - 1)
    if padding_idx is not None:
        is_member &= indices[places] != padding_idx % weight.shape[0]
    rows = embedding(input.reshape(-1), weight, None, max_norm, norm_type, scale_grad_by_freq)
    rows = rows if per_sample_weights is None else rows * per_sample_weights.reshape(-1, 1)
    bags, is_absent = ops.gather(rows, ms.tensor(places), 0), ms.tensor(~is_member[..., None])
    if mode == "max":
        return ops.max(bags.masked_fill(is_absent, -np.inf), 1)[0].masked_fill(is_absent.all(1), 0.0)
    total = bags.masked_fill(is_absent, 0.0).sum(1)
    return total if mode == "sum" else total / ms.tensor(is_member.sum(1, keepdims=True).clip(1), total.dtype)


class EmbeddingBag(nn.Cell):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Any = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        table = Embedding(num_embeddings, embedding_dim, padding_idx, _weight=_weight, dtype=dtype)
        self.embedding_table, self.padding_idx = table.embedding_table, table.padding_idx
        self.num_embeddings, self.embedding_dim, self.max_norm, self.norm_type = (
            num_embeddings,
            embedding_dim,
            max_norm,
            norm_type,
        )
        self.scale_grad_by_freq, self.mode, self.sparse = scale_grad_by_freq, mode, sparse
        self.include_last_offset = include_last_offset

    def construct(self, input: ms.Tensor, offsets: Any = None, per_sample_weights: Any = None) -> ms.Tensor:
        options = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse, per_sample_weights)
        return embedding_bag(input, self.embedding_table, offsets, *options, self.include_last_offset, self.padding_idx)
