"""Sparse tensors as graph networks use them. MindSpore's COOTensor is deprecated, and has few operators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import to


def _pick(values: ms.Tensor, places: np.ndarray) -> ms.Tensor:
    if not places.size:
        return ops.zeros((0, *values.shape[1:]), values.dtype)
    return ops.gather(values, ms.Tensor(places), 0)


def _add_up(values: ms.Tensor, groups: np.ndarray, count: int) -> ms.Tensor:
    """The sum of each group's rows."""
    if not groups.size:
        return ops.zeros((count, *values.shape[1:]), values.dtype)
    if values.dtype == ms.bool_:
        return _add_up(values.int(), groups, count) > 0
    return ops.unsorted_segment_sum(values, ms.Tensor(groups), count)


class SparseTensor(ms.Tensor):
    """Indices and values, with a gradient for the values. Whatever is not defined here raises.

    It derives from Tensor so that `dense + sparse` comes here, and so that it can be a buffer. The Tensor
    underneath holds a text, which every kernel refuses.
    """

    is_sparse = True

    def __init__(self, where: np.ndarray, values: ms.Tensor, size: Sequence[int], is_coalesced: bool = False) -> None:
        super().__init__(np.array("a sparse tensor: call to_dense() first"))
        self._where = where
        self._entries = values
        self._sizes = tuple(int(length) for length in size)
        self._is_coalesced = is_coalesced

    def __getattribute__(self, name: str) -> Any:
        is_inherited = not name.startswith("_") and name not in vars(SparseTensor)
        if is_inherited and callable(getattr(ms.Tensor, name, None)):
            raise NotImplementedError(f"{name} is not ported for a sparse tensor; call to_dense() first")
        return super().__getattribute__(name)

    def _refuse(self, *args: Any) -> NoReturn:
        raise NotImplementedError("this operator is not ported for a sparse tensor; call to_dense() first")

    __getitem__ = __setitem__ = __iter__ = __bool__ = __array__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor, (self._where, self._entries, self._sizes, self._is_coalesced)

    def __deepcopy__(self, memo: Any) -> SparseTensor:
        return self._with(ops.stop_gradient(self._entries).copy())

    def __repr__(self) -> str:
        return f"SparseTensor(indices={self._where}, values={self._entries}, size={self.shape})"

    __str__ = __repr__

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._sizes

    @property
    def dtype(self) -> ms.Type:
        return self._entries.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return math.prod(self.shape)

    def sparse_dim(self) -> int:
        return len(self._where)

    def dense_dim(self) -> int:
        return self._entries.ndim - 1

    def is_coalesced(self) -> bool:
        return self._is_coalesced

    def _nnz(self) -> int:
        return self._where.shape[1]

    def _indices(self) -> ms.Tensor:
        return ms.Tensor(self._where)

    def _values(self) -> ms.Tensor:
        return ops.stop_gradient(self._entries)

    def _require_coalesced(self) -> None:
        if not self._is_coalesced:
            raise RuntimeError("Cannot get the indices or values of an uncoalesced tensor; call .coalesce() first")

    def indices(self) -> ms.Tensor:
        self._require_coalesced()
        return self._indices()

    def values(self) -> ms.Tensor:
        self._require_coalesced()
        return self._entries

    def _with(self, values: ms.Tensor) -> SparseTensor:
        return SparseTensor(self._where, values, self.shape, self._is_coalesced)

    def _flat_places(self) -> np.ndarray:
        return np.ravel_multi_index(tuple(self._where), self.shape[: self.sparse_dim()])

    def coalesce(self) -> SparseTensor:
        """Sorts the entries, and adds up those in one place."""
        if self._is_coalesced:
            return self
        places, first, groups = np.unique(self._flat_places(), return_index=True, return_inverse=True)
        return SparseTensor(self._where[:, first], _add_up(self._entries, groups, len(places)), self.shape, True)

    def to_dense(self) -> ms.Tensor:
        places = math.prod(self.shape[: self.sparse_dim()])
        return _add_up(self._entries, self._flat_places(), places).reshape(self.shape)

    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        return self._with(to(self._entries, *args, **kwargs))

    astype = type_as = to

    def float(self) -> SparseTensor:
        return self.to(ms.float32)

    def double(self) -> SparseTensor:
        return self.to(ms.float64)

    def copy(self) -> SparseTensor:
        return self._with(self._entries.copy())

    def transpose(self, dim0: int, dim1: int) -> SparseTensor:
        order = list(range(self.ndim))
        order[dim0], order[dim1] = order[dim1], order[dim0]
        where = self._where[order[: self.sparse_dim()]]
        return SparseTensor(where, self._entries, [self.shape[axis] for axis in order])

    swapaxes = transpose

    def t(self) -> SparseTensor:
        return self.transpose(0, -1)

    T = property(t)

    def __neg__(self) -> SparseTensor:
        return self._with(-self._entries)

    def __mul__(self, factor: Any) -> SparseTensor:
        if isinstance(factor, SparseTensor):
            self._refuse()
        if isinstance(factor, ms.Tensor) and factor.ndim:
            factor = factor.broadcast_to(self.shape).reshape(-1, *self._entries.shape[1:])
            factor = _pick(factor, self._flat_places())
        return self._with(self._entries * factor)

    __rmul__ = __imul__ = __mul__

    def __truediv__(self, divisor: Any) -> SparseTensor:
        return self * (1 / divisor)

    def __add__(self, other: ms.Tensor) -> ms.Tensor:
        if not isinstance(other, SparseTensor):
            return self.to_dense() + other
        if other.shape != self.shape:
            raise ValueError(f"Cannot add sparse tensors of the shapes {self.shape} and {other.shape}")
        where = np.concatenate([self._where, other._where], 1)
        return SparseTensor(where, ops.cat([self._entries, other._entries]), self.shape).coalesce()

    __radd__ = __iadd__ = __add__

    def __sub__(self, other: ms.Tensor) -> ms.Tensor:
        return self + (-other)

    def __rsub__(self, other: ms.Tensor) -> ms.Tensor:
        return -self + other

    def __matmul__(self, other: ms.Tensor) -> ms.Tensor:
        if self.ndim == 3 and other.ndim == 3:
            return self._times_batch(other)
        if self.sparse_dim() != 2 or self.ndim != 2 or other.ndim > 2 or self.shape[1] != other.shape[0]:
            raise ValueError(f"Cannot multiply a sparse tensor of shape {self.shape} by one of shape {other.shape}")
        if isinstance(other, SparseTensor):
            return self._times_sparse(other.coalesce())
        rows, columns = self._where
        weights = self._entries if other.ndim == 1 else self._entries.unsqueeze(1)
        return _add_up(_pick(other, columns) * weights, rows, self.shape[0])

    matmul = mm = bmm = __matmul__

    def __rmatmul__(self, dense: ms.Tensor) -> ms.Tensor:
        rows = dense.reshape(-1, dense.shape[-1])
        return (self.t() @ rows.t()).t().reshape(*dense.shape[:-1], self.shape[1])

    def _times_batch(self, dense: ms.Tensor) -> ms.Tensor:
        """As one matrix, with the batch along its diagonal."""
        count, height, width = self.shape
        batch, rows, columns = self._where
        where = np.stack([batch * height + rows, batch * width + columns])
        diagonal = SparseTensor(where, self._entries, (count * height, count * width))
        return (diagonal @ dense.reshape(-1, dense.shape[-1])).reshape(count, height, -1)

    def _times_sparse(self, other: SparseTensor) -> SparseTensor:
        """Each entry meets the run of the other's entries whose row is its column."""
        rows, columns = self._where
        starts = np.searchsorted(other._where[0], columns, "left")
        lengths = np.searchsorted(other._where[0], columns, "right") - starts
        left = np.repeat(np.arange(len(rows)), lengths)
        right = np.arange(len(left)) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        where = np.stack([rows[left], other._where[1][right]])
        products = _pick(self._entries, left) * _pick(other._entries, right)
        return SparseTensor(where, products, (self.shape[0], other.shape[1])).coalesce()

    def _without(self, axes: Sequence[int]) -> SparseTensor:
        """The entries, without their place along some axes."""
        kept = [axis for axis in range(self.ndim) if axis not in axes]
        return SparseTensor(self._where[kept], self._entries, [self.shape[axis] for axis in kept])

    def sum(self, dim: int | Sequence[int] | None = None) -> ms.Tensor:
        axes = range(self.ndim) if dim is None else np.atleast_1d(dim) % self.ndim
        if len(axes) < self.ndim:
            return self._without(list(axes)).coalesce()
        return self._entries.sum() if self._nnz() else ops.zeros((), self.dtype)


def sparse_coo_tensor(
    indices: Any, values: Any, size: Sequence[int] | None = None, *, dtype: ms.Type = None, **options: Any
) -> SparseTensor:
    if options.get("requires_grad"):
        raise NotImplementedError("a sparse tensor has no .grad in a port; let its values require one instead")
    where = np.array(indices.asnumpy() if isinstance(indices, ms.Tensor) else indices, np.int64)
    values = values if isinstance(values, ms.Tensor) else ms.tensor(values)
    size = (*(where.max(1) + 1), *values.shape[1:]) if size is None else tuple(size)
    if where.shape[1] != values.shape[0]:
        raise ValueError(f"There are {where.shape[1]} indices for {values.shape[0]} values")
    result = SparseTensor(where, values if dtype is None else to(values, dtype), size, where.shape[1] < 2)
    if where.size and (where.min() < 0 or (where.max(1) >= result.shape[: len(where)]).any()):
        raise IndexError(f"An index is out of bounds for the size {result.shape}")
    return result


def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> SparseTensor:
    lengths = np.diff(ms.tensor(crow_indices).asnumpy())
    columns = ms.tensor(col_indices).asnumpy()
    rows = np.repeat(np.arange(len(lengths)), lengths)
    size = (len(lengths), columns.max() + 1) if size is None else size
    return sparse_coo_tensor(np.stack([rows, columns]), values, size, **options).coalesce()


def to_sparse(tensor: ms.Tensor) -> SparseTensor:
    if isinstance(tensor, SparseTensor):
        return tensor
    array = tensor.asnumpy()
    values = _pick(tensor.reshape(-1), np.flatnonzero(array))
    return SparseTensor(np.stack(np.nonzero(array)), values, tensor.shape, True)


def to_dense(tensor: Any) -> Any:
    is_dense = isinstance(tensor, ms.Tensor) and not is_sparse(tensor)
    return tensor if is_dense else tensor.to_dense()


def is_sparse(tensor: Any) -> bool:
    return isinstance(tensor, SparseTensor) if isinstance(tensor, ms.Tensor) else tensor.is_sparse


def sparse_softmax(input: SparseTensor, dim: int) -> SparseTensor:
    """Over the entries that are there: the others count as minus infinity."""
    input = input.coalesce()
    _, groups = np.unique(input._without([dim % input.ndim])._flat_places(), return_inverse=True)
    if not groups.size:
        return input
    values = input.values()
    largest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(largest, groups, values.asnumpy())
    powers = (values - ms.Tensor(largest[groups]).to(values.dtype)).exp()
    return input._with(powers / _pick(_add_up(powers, groups, len(largest)), groups))
