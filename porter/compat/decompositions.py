"""Matrix decompositions.

MindSpore has no kernel or no backward pass for these, so NumPy computes the factors. A term that is zero, and linear in
the input, then gives them their first derivative.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import ops

from .autocasting import without_autocast
from .internals import AutogradFunction


class _Eigen(NamedTuple):
    eigenvalues: ms.Tensor
    eigenvectors: ms.Tensor


class _QR(NamedTuple):
    Q: ms.Tensor
    R: ms.Tensor


class _SVD(NamedTuple):
    U: ms.Tensor
    S: ms.Tensor
    Vh: ms.Tensor


class _LegacySVD(NamedTuple):
    U: ms.Tensor
    S: ms.Tensor
    V: ms.Tensor


class _NoGradient(AutogradFunction):
    """Ties a result from NumPy to its input, so that a backward pass raises and does not skip it."""

    @staticmethod
    def forward(ctx: Any, source: ms.Tensor, result: ms.Tensor) -> ms.Tensor:
        return result.copy()

    @staticmethod
    def backward(ctx: Any, gradient: ms.Tensor) -> Any:
        raise NotImplementedError("this decomposition is ported without its gradient; detach its input")


def _tensor(array: np.ndarray) -> ms.Tensor:
    return ms.Tensor(np.array(array, order="C"))


def _forward_only(source: ms.Tensor, array: np.ndarray) -> ms.Tensor:
    return _NoGradient.apply(source, _tensor(array))


def _change(input: ms.Tensor) -> ms.Tensor:
    """Zeros, with the input's gradient."""
    return input - ops.stop_gradient(input)


def _reciprocals(values: np.ndarray) -> ms.Tensor:
    """With 0 in place of 1 / 0."""
    is_invertible = np.abs(values) >= np.finfo(values.dtype).tiny
    return _tensor(np.divide(1, values, out=np.zeros_like(values), where=is_invertible))


def _reciprocal_gaps(values: np.ndarray) -> ms.Tensor:
    """1 / (values[j] - values[i])."""
    return _reciprocals(values[..., None, :] - values[..., :, None])


def _finite_array(input: ms.Tensor) -> np.ndarray:
    """LAPACK may never return from a matrix with an infinity."""
    array = input.asnumpy()
    if not np.isfinite(array).all():
        raise np.linalg.LinAlgError("the matrix has values that are not finite")
    return array


@without_autocast()
def cholesky(input: ms.Tensor, upper: bool = False) -> ms.Tensor:
    if upper:
        return cholesky(input.mH).mH
    array = np.linalg.cholesky(input.asnumpy())
    if input.is_complex():
        return _forward_only(input, array)
    lower = _tensor(array)
    inverse = _tensor(np.linalg.inv(array))
    change = _change(input)
    inner = inverse @ (change + change.mT) @ inverse.mT / 2
    return lower + lower @ (inner.tril() + inner.tril(-1)) / 2


@without_autocast()
def eigh(input: ms.Tensor, UPLO: str = "L") -> _Eigen:
    values, vectors = np.linalg.eigh(input.asnumpy(), UPLO.upper())
    if input.is_complex():
        return _Eigen(_forward_only(input, values), _forward_only(input, vectors))
    basis = _tensor(vectors)
    inner = basis.mT @ _change(input) @ basis
    turn = basis @ (_reciprocal_gaps(values) * (inner + inner.mT) / 2)
    return _Eigen(_tensor(values) + ops.diagonal(inner, 0, -2, -1), basis + turn)


def eig(input: ms.Tensor) -> _Eigen:
    """PyTorch's results are always complex."""
    array = input.asnumpy()
    dtype = np.result_type(array, np.complex64)
    values, vectors = np.linalg.eig(array)
    return _Eigen(_forward_only(input, values.astype(dtype)), _forward_only(input, vectors.astype(dtype)))


def _is_invertible_triangle(triangle: np.ndarray) -> bool:
    is_square = triangle.shape[-1] == triangle.shape[-2]
    smallest_pivot = np.abs(triangle.diagonal(0, -2, -1)).min(initial=1)
    return is_square and bool(smallest_pivot > 1e-30)  # its reciprocal still fits float32


@without_autocast()
def qr(A: ms.Tensor, mode: str = "reduced") -> _QR:
    q, r = np.linalg.qr(A.asnumpy(), "complete" if mode == "complete" else "reduced")
    if mode == "r":
        return _QR(A.new_zeros(0), _forward_only(A, r))
    if A.is_complex() or not _is_invertible_triangle(r):
        return _QR(_forward_only(A, q), _forward_only(A, r))
    basis = _tensor(q)
    triangle = _tensor(r)
    scaled_change = _change(A) @ _tensor(np.linalg.inv(r))
    inner = basis.mT @ scaled_change
    upper = inner.triu() + inner.tril(-1).mT
    return _QR(basis + scaled_change - basis @ upper, triangle + upper @ triangle)


def _singular_vectors(vectors: np.ndarray, values: np.ndarray, inner: ms.Tensor, change: ms.Tensor) -> ms.Tensor:
    """One side's vectors, as columns. `change` is the input's change times the other side's; `inner` times both."""
    rank = values.shape[-1]
    basis = _tensor(vectors[..., :rank])
    scaled = inner * _tensor(values).unsqueeze(-2)
    within_span = basis @ (_reciprocal_gaps(values * values) * (scaled + scaled.mT))
    out_of_span = (change - basis @ inner) * _reciprocals(values).unsqueeze(-2)
    moved = basis + within_span + out_of_span
    if vectors.shape[-1] == rank:
        return moved
    return ops.cat([moved, _tensor(vectors[..., rank:])], -1)


@without_autocast()
def svd(A: ms.Tensor, full_matrices: bool = True, *, driver: str | None = None) -> _SVD:
    u, s, vh = np.linalg.svd(_finite_array(A), full_matrices)
    if A.is_complex() or A.numel() == 0:
        return _SVD(_forward_only(A, u), _forward_only(A, s), _forward_only(A, vh))
    rank = s.shape[-1]
    v = vh.swapaxes(-2, -1)
    left = _tensor(u[..., :rank])
    right = _tensor(v[..., :rank])
    change = _change(A)
    inner = left.mT @ change @ right
    return _SVD(
        _singular_vectors(u, s, inner, change @ right),
        _tensor(s) + ops.diagonal(inner, 0, -2, -1),
        _singular_vectors(v, s, inner.mT, change.mT @ left).mT,
    )


def svdvals(A: ms.Tensor, *, driver: str | None = None) -> ms.Tensor:
    return svd(A, full_matrices=False).S


def legacy_svd(input: ms.Tensor, some: bool = True, compute_uv: bool = True) -> _LegacySVD:
    if compute_uv:
        u, s, vh = svd(input, full_matrices=not some)
        return _LegacySVD(u, s, vh.mH)
    u, s, vh = svd(input)
    return _LegacySVD(ops.zeros_like(u), s, ops.zeros_like(vh))


def geqrf(input: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
    reflectors, tau = np.linalg.qr(input.asnumpy(), "raw")
    return _forward_only(input, reflectors.swapaxes(-2, -1)), _forward_only(input, tau)


@without_autocast()
def householder_product(input: ms.Tensor, tau: ms.Tensor) -> ms.Tensor:
    rows, columns = input.shape[-2:]
    identity = ops.eye(rows, dtype=input.dtype)
    reflectors = input.tril(-1) + identity[:, :columns]
    result = identity.broadcast_to((*input.shape[:-2], rows, rows))
    for column in range(tau.shape[-1]):
        vector = reflectors[..., column : column + 1]
        result = result - tau[..., column, None, None] * (result @ vector) @ vector.mH
    return result[..., :columns]


@without_autocast()
def ormqr(
    input: ms.Tensor, input2: ms.Tensor, input3: ms.Tensor, left: bool = True, transpose: bool = False
) -> ms.Tensor:
    """`input3`, times the Q of the reflectors `input` and their factors `input2`."""
    rows = input.shape[-2]
    square = input[..., :rows] @ ops.eye(min(input.shape[-2:]), rows, input.dtype)
    basis = householder_product(square, input2)
    if transpose:
        basis = basis.mH
    return basis @ input3 if left else input3 @ basis


def _eliminate(matrix: np.ndarray, pivot: bool) -> list[int]:
    """Turns the matrix into its L and U, and gives the row that each one was swapped with, counted from 1."""
    swaps = []
    for step in range(min(matrix.shape)):
        best = step + int(np.abs(matrix[step:, step]).argmax()) if pivot else step
        matrix[[step, best]] = matrix[[best, step]]
        swaps.append(best + 1)
        below = slice(step + 1, None)
        matrix[below, step] /= matrix[step, step] or 1
        matrix[below, below] -= np.outer(matrix[below, step], matrix[step, below])
    return swaps


def lu_factor(A: ms.Tensor, *, pivot: bool = True) -> tuple[ms.Tensor, ms.Tensor]:
    factors = A.asnumpy().copy()
    pivots = np.zeros((*A.shape[:-2], min(A.shape[-2:])), np.int32)
    for batch_index in np.ndindex(A.shape[:-2]):
        pivots[batch_index] = _eliminate(factors[batch_index], pivot)
    return _forward_only(A, factors), ms.Tensor(pivots)


def lu(A: ms.Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[ms.Tensor, ...]:
    """The info is the place, from 1, of the first zero on U's diagonal, or else 0."""
    factors, pivots = lu_factor(A, pivot=pivot)
    if not get_infos:
        return factors, pivots
    is_zero = factors.asnumpy().diagonal(0, -2, -1) == 0
    before_first_zero = (is_zero.cumsum(-1) == 0).sum(-1)
    return factors, pivots, _tensor(np.where(is_zero.any(-1), before_first_zero + 1, 0).astype(np.int32))


def _permutations(pivots: np.ndarray, rows: int) -> np.ndarray:
    matrices = np.tile(np.eye(rows), (*pivots.shape[:-1], 1, 1))
    for batch_index in np.ndindex(pivots.shape[:-1]):
        matrix = matrices[batch_index]
        for step, other in enumerate(pivots[batch_index] - 1):
            matrix[:, [step, other]] = matrix[:, [other, step]]
    return matrices


def lu_unpack(
    LU_data: ms.Tensor, LU_pivots: ms.Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[ms.Tensor, ms.Tensor, ms.Tensor]:
    rows = LU_data.shape[-2]
    rank = min(LU_data.shape[-2:])
    permutation = lower = upper = LU_data.new_zeros(0)
    if unpack_pivots:
        permutation = ms.Tensor(_permutations(LU_pivots.asnumpy(), rows)).to(LU_data.dtype)
    if unpack_data:
        lower = LU_data[..., :rank].tril(-1) + ops.eye(rows, rank, LU_data.dtype)
        upper = LU_data[..., :rank, :].triu()
    return permutation, lower, upper
