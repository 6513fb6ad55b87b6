"""Embeddings with all of PyTorch's options."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.common.initializer import Normal, initializer
from numpy.typing import NDArray

from .compiled_layers import is_compiling, is_empty, refuse_in_graph
from .in_place import assign
from .initializers import init_normal
from .sizes import zeros_made_from

# What PyTorch adds to a row's norm before it divides by it.
_NORM_GUARD = 1e-7


def _limit_norms(weight: ms.Tensor, indices: ms.Tensor, max_norm: float, norm_type: float) -> None:
    refuse_in_graph("rescale an embedding's rows for `max_norm`")
    values = weight.numpy().copy()
    rows = np.unique(indices.numpy())
    norms = np.linalg.norm(values[rows], norm_type, 1, keepdims=True)
    values[rows] *= np.where(norms > max_norm, max_norm / (norms + _NORM_GUARD), 1)
    assign(weight, values)


def _with_gradient_by_frequency(output: ms.Tensor, input: ms.Tensor) -> ms.Tensor:
    """The same values; each row's gradient is divided by how often its index occurs."""
    refuse_in_graph("count indices for `scale_grad_by_freq`")
    indices = input.numpy()
    counts = np.bincount(indices.ravel())[indices]
    constant = ops.stop_gradient(output)
    scaled = constant + (output - constant) / ms.tensor(counts[..., None], output.dtype)
    return ops.where(ops.isfinite(constant), scaled, constant)


def embedding(
    input: ms.Tensor,
    weight: ms.Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> ms.Tensor:
    shape = (*input.shape, weight.shape[1])
    if is_empty(input) or weight.shape[1] == 0:
        return zeros_made_from(shape, weight)
    if max_norm is not None:
        _limit_norms(weight, input, max_norm, norm_type)
    output = ops.gather(weight, input.reshape(-1), 0).reshape(shape)
    if scale_grad_by_freq:
        output = _with_gradient_by_frequency(output, input)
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
        _weight: ms.Tensor | None = None,
        _freeze: bool = False,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        shape = (int(num_embeddings), int(embedding_dim))
        if padding_idx is not None and not -shape[0] <= padding_idx < shape[0]:
            raise ValueError("padding_idx must be within num_embeddings")
        if _weight is not None and _weight.shape != shape:
            raise ValueError("Shape of weight does not match num_embeddings and embedding_dim")
        super().__init__(1, 1, embedding_table="zeros")  # the stock constructor refuses a size of 0
        self.vocab_size, self.embedding_size = shape
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = None if padding_idx is None else int(padding_idx) % shape[0]
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        is_put_off = not getattr(ms.Parameter, "init_param", True)  # by no_init_parameters(), ahead of loading
        if _weight is not None:
            table = ops.stop_gradient(_weight)
        elif is_put_off:
            table = initializer(Normal(1.0), shape, dtype or ms.float32)
        else:
            table = ops.zeros(shape, dtype or ms.float32)
        self.embedding_table = ms.Parameter(table, "embedding_table", requires_grad=not _freeze)
        if _weight is None and not is_put_off:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls,
        embeddings: ms.Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Embedding:
        rows, columns = embeddings.shape
        return cls(rows, columns, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, embeddings, freeze)

    def reset_parameters(self) -> None:
        init_normal(self.embedding_table)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            is_padding = (ops.arange(self.num_embeddings) == self.padding_idx).unsqueeze(1)
            assign(self.embedding_table, self.embedding_table.masked_fill(is_padding, 0.0))

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return embedding(
            input, self.embedding_table, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        )


def embedding_from_pretrained(embeddings: ms.Tensor, freeze: bool = True, *args: Any, **kwargs: Any) -> Embedding:
    return Embedding.from_pretrained(embeddings, freeze, *args, **kwargs)


def one_hot(input: ms.Tensor, num_classes: int = -1) -> ms.Tensor:
    """MindSpore's gives a row of zeros for a class that is out of range."""
    if 0 in input.shape:
        return ops.zeros((*input.shape, int(num_classes)), ms.int64)
    if is_compiling() and num_classes != -1:  # a graph cannot raise for a value
        return (input.unsqueeze(-1) == ops.arange(num_classes)).long()
    low, high = int(input.min()), int(input.max())
    count = high + 1 if num_classes == -1 else int(num_classes)
    if low < 0 or high >= count:
        raise ValueError(f"Class values must be from 0 to {count - 1}, got {low} to {high}")
    return (input.unsqueeze(-1) == ops.arange(count)).long()


def _bag_bounds(input: ms.Tensor, offsets: ms.Tensor | None, include_last_offset: bool) -> NDArray[np.int64]:
    """Where each bag starts among the indices, and where the last one ends."""
    if offsets is None:
        return np.arange(input.shape[0] + 1) * input.shape[1]
    return offsets.numpy() if include_last_offset else np.append(offsets.numpy(), input.numel())


def embedding_bag(
    input: ms.Tensor,
    weight: ms.Tensor,
    offsets: ms.Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: ms.Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> ms.Tensor:
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"mode has to be one of sum, mean or max, not {mode!r}")
    if (offsets is None) != (input.ndim == 2):
        raise ValueError("Expected either a 2-D input, or a 1-D one with offsets")
    refuse_in_graph("gather bags of embeddings. Sum the rows of an Embedding")
    indices = input.numpy().ravel()
    bounds = _bag_bounds(input, offsets, include_last_offset)
    if not len(indices):
        return zeros_made_from((len(bounds) - 1, weight.shape[1]), weight)
    # One row of places a bag, padded to the longest.
    longest = max(np.diff(bounds).max(), 1)
    places = bounds[:-1, None] + np.arange(longest)
    is_member = places < bounds[1:, None]
    places = places.clip(max=len(indices) - 1)
    if padding_idx is not None:
        is_member &= indices[places] != padding_idx % weight.shape[0]
    rows = embedding(input.reshape(-1), weight, None, max_norm, norm_type, scale_grad_by_freq)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape(-1, 1)
    bags = ops.gather(rows, ms.tensor(places), 0)
    is_absent = ms.tensor(~is_member[..., None])
    if mode == "max":
        largest, _ = ops.max(bags.masked_fill(is_absent, -np.inf), 1)
        return largest.masked_fill(is_absent.all(1), 0.0)
    total = bags.masked_fill(is_absent, 0.0).sum(1)
    if mode == "sum":
        return total
    counts = is_member.sum(1, keepdims=True).clip(min=1)
    return total / ms.tensor(counts, total.dtype)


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
        _weight: ms.Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        super().__init__()
        table = Embedding(num_embeddings, embedding_dim, padding_idx, _weight=_weight, dtype=dtype)
        self.embedding_table = table.embedding_table
        self.padding_idx = table.padding_idx
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.mode = mode
        self.sparse = sparse
        self.include_last_offset = include_last_offset

    def construct(
        self, input: ms.Tensor, offsets: ms.Tensor | None = None, per_sample_weights: ms.Tensor | None = None
    ) -> ms.Tensor:
        options = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse, per_sample_weights)
        return embedding_bag(input, self.embedding_table, offsets, *options, self.include_last_offset, self.padding_idx)
