"""Decompositions and solvers.

Where MindSpore has no kernel or no backward pass, NumPy computes the factors. A term that is zero, and linear in the
input, then gives them their first derivative.
"""

from __future__ import annotations

import math
from collections import namedtuple
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .vector_norms import matrix_norm

_Eigen = namedtuple("_Eigen", "eigenvalues eigenvectors")
_QR = namedtuple("_QR", "Q R")
_SVD = namedtuple("_SVD", "U S Vh")
_LegacySVD = namedtuple("_LegacySVD", "U S V")
_LeastSquares = namedtuple("_LeastSquares", "solution residuals rank singular_values")


class _NoGradient(nn.Cell):
    """Ties a result from NumPy to its input, so that a backward pass raises and does not skip it."""

    def construct(self, source: ms.Tensor, result: ms.Tensor) -> ms.Tensor:
        return result.copy()

    def bprop(self, source: Any, result: Any, out: Any, dout: Any) -> Any:
        raise NotImplementedError("this decomposition is ported without its gradient; detach its input")


def _tensor(array: Any) -> ms.Tensor:
    return ms.Tensor(np.array(array, order="C"))


def _forward_only(source: ms.Tensor, array: Any) -> ms.Tensor:
    return _NoGradient()(source, _tensor(array))


def _change(input: ms.Tensor) -> ms.Tensor:
    return input - ops.stop_gradient(input)


def _reciprocal_gaps(values: Any) -> ms.Tensor:
    """1 / (values[j] - values[i]), and 0 where they are equal."""
    gaps = values[..., None, :] - values[..., :, None]
    return _tensor(np.divide(1, gaps, out=np.zeros_like(gaps), where=np.abs(gaps) >= np.finfo(gaps.dtype).tiny))


def slogdet(A: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
    sign, logarithm = ops.slogdet(A)
    return sign, logarithm.real() if A.is_complex() else logarithm


def cholesky(input: ms.Tensor, upper: bool = False) -> ms.Tensor:
    array = np.linalg.cholesky((input.mH if upper else input).asnumpy())
    if input.is_complex():
        lower = _forward_only(input, array)
    else:
        inverse, change = _tensor(np.linalg.inv(array)), _change(input)
        inner = inverse @ (change + change.mT) @ inverse.mT / 2
        lower = _tensor(array) + _tensor(array) @ (inner.tril() + inner.tril(-1)) / 2
    return lower.mH if upper else lower


def eigh(input: ms.Tensor, UPLO: str = "L") -> _Eigen:
    values, vectors = np.linalg.eigh(input.asnumpy(), UPLO.upper())
    if input.is_complex():
        return _Eigen(_forward_only(input, values), _forward_only(input, vectors))
    basis = _tensor(vectors)
    inner = basis.mT @ _change(input) @ basis
    turned = basis @ (_reciprocal_gaps(values) * (inner + inner.mT) / 2)
    return _Eigen(_tensor(values) + ops.diagonal(inner, 0, -2, -1), basis + turned)


def eig(input: ms.Tensor) -> _Eigen:
    array = input.asnumpy()
    return _Eigen(*(_forward_only(input, part.astype(np.result_type(array, "c8"))) for part in np.linalg.eig(array)))


def qr(A: ms.Tensor, mode: str = "reduced") -> _QR:
    array = A.asnumpy()
    q, r = np.linalg.qr(array, "complete" if mode == "complete" else "reduced")
    if mode == "r":
        return _QR(A.new_zeros(0), _forward_only(A, r))
    if A.is_complex() or r.shape[-1] != r.shape[-2] or not np.abs(r.diagonal(0, -2, -1)).min(initial=1) > 1e-30:
        return _QR(_forward_only(A, q), _forward_only(A, r))
    basis, factor, scaled = _tensor(q), _tensor(r), _change(A) @ _tensor(np.linalg.inv(r))
    inner = basis.mT @ scaled
    upper = inner.triu() + inner.tril(-1).mT
    return _QR(basis + scaled - basis @ upper, factor + upper @ factor)


def svd(A: ms.Tensor, full_matrices: bool = True, *, driver: Any = None) -> _SVD:
    u, s, vh = np.linalg.svd(A.asnumpy(), full_matrices)
    if A.is_complex():
        return _SVD(*(_forward_only(A, part) for part in (u, s, vh)))
    rank, change = s.shape[-1], _change(A)
    left, right, values = _tensor(u[..., :rank]), _tensor(vh[..., :rank, :]).mT, _tensor(s)
    inner, gaps = left.mT @ change @ right, _reciprocal_gaps(s * s)
    inverse = _tensor(np.divide(1, s, out=np.zeros_like(s), where=s >= np.finfo(s.dtype).tiny)).unsqueeze(-2)

    def moved(basis: ms.Tensor, projected: ms.Tensor, outer: ms.Tensor, whole: Any) -> ms.Tensor:
        scaled = projected * values.unsqueeze(-2)
        result = basis + basis @ (gaps * (scaled + scaled.mT)) + (outer - basis @ projected) * inverse
        return ops.cat([result, _tensor(whole[..., rank:])], -1) if whole.shape[-1] > rank else result

    return _SVD(
        moved(left, inner, change @ right, u),
        values + ops.diagonal(inner, 0, -2, -1),
        moved(right, inner.mT, change.mT @ left, vh.swapaxes(-2, -1)).mT,
    )


def svdvals(A: ms.Tensor, *, driver: Any = None) -> ms.Tensor:
    return svd(A, False).S


def legacy_svd(input: ms.Tensor, some: bool = True, compute_uv: bool = True) -> _LegacySVD:
    u, s, vh = svd(input, not (some and compute_uv))
    return _LegacySVD(u, s, vh.mH) if compute_uv else _LegacySVD(ops.zeros_like(u), s, ops.zeros_like(vh))


def _cutoff(A: ms.Tensor, values: ms.Tensor, atol: Any, rtol: Any) -> ms.Tensor:
    if rtol is None:
        rtol = 0.0 if atol is not None else float(np.finfo(values.asnumpy().dtype).eps) * max(A.shape[-2:])
    absolute, relative = (v.unsqueeze(-1) if isinstance(v, ms.Tensor) else v or 0.0 for v in (atol, rtol))
    return ops.maximum(values[..., :1] * relative, values[..., :1] * 0 + absolute)


def matrix_rank(
    input: ms.Tensor, tol: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> ms.Tensor:
    values = svdvals(_mirrored(input) if hermitian else input)
    return (values > _cutoff(input, values, atol if tol is None else tol, rtol)).sum(-1)


def _mirrored(input: ms.Tensor) -> ms.Tensor:
    return input.tril() + input.tril(-1).mH


def pinv(input: ms.Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None) -> Any:
    u, s, vh = svd(_mirrored(input) if hermitian else input, False)
    dropped = s <= _cutoff(input, s, atol, rtol if rcond is None else rcond)
    inverse = (1 / s.masked_fill(dropped, 1)).masked_fill(dropped, 0)
    return (vh.mH * inverse.unsqueeze(-2).to(vh.dtype)) @ u.mH


def cond(input: ms.Tensor, p: Any = None) -> ms.Tensor:
    if p in (None, 2, -2):
        values = svdvals(input)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return matrix_norm(input, p) * matrix_norm(ops.inverse(input), p)


def solve(A: ms.Tensor, B: ms.Tensor, *, left: bool = True) -> ms.Tensor:
    if not left:
        return solve(A.mT, B.mT).mT
    if B.ndim == 1 or A.shape[:-1] == B.shape:
        return solve(A, B.unsqueeze(-1)).squeeze(-1)
    batch = np.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    return ops.matrix_solve(*(part.broadcast_to((*batch, *part.shape[-2:])) for part in (A, B)))


def solve_triangular(
    input: ms.Tensor, B: ms.Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> ms.Tensor:
    triangle = input.triu(int(unitriangular)) if upper else input.tril(-int(unitriangular))
    if unitriangular:
        triangle = triangle + ops.eye(input.shape[-1], dtype=input.dtype)
    return solve(triangle, B.expand(*np.broadcast_shapes(input.shape[:-2], B.shape[:-2]), -1, -1), left=left)


def triangular_solve(
    input: ms.Tensor, A: ms.Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[ms.Tensor, ms.Tensor]:
    solution = solve_triangular(A.mT if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular)
    return solution, A.broadcast_to((*solution.shape[:-2], *A.shape[-2:])).copy()


def cholesky_solve(input: ms.Tensor, input2: ms.Tensor, upper: bool = False) -> ms.Tensor:
    lower = input2.mH if upper else input2
    return solve_triangular(lower.mH, solve_triangular(lower, input, upper=False), upper=True)


def cholesky_inverse(input: ms.Tensor, upper: bool = False) -> ms.Tensor:
    return cholesky_solve(ops.eye(input.shape[-1], dtype=input.dtype), input, upper)


def lstsq(input: ms.Tensor, b: ms.Tensor, rcond: Any = None, *, driver: Any = None) -> _LeastSquares:
    vectors = b.ndim == 1 or input.shape[:-1] == b.shape
    right = b.unsqueeze(-1) if vectors else b
    solution, nothing = pinv(input, rcond) @ right, input.new_zeros(0)
    rank = matrix_rank(input, rtol=rcond)
    has_residuals = driver not in (None, "gelsy") and bool((rank == input.shape[-1]).all())
    has_residuals = has_residuals and input.shape[-2] > input.shape[-1]
    return _LeastSquares(
        solution.squeeze(-1) if vectors else solution,
        (input @ solution - right).square().sum(-2) if has_residuals else nothing,
        nothing.long() if driver == "gels" else rank,
        svdvals(input) if driver in ("gelsd", "gelss") else nothing,
    )


def tensorinv(input: ms.Tensor, ind: int = 2) -> ms.Tensor:
    return ops.inverse(input.reshape(math.prod(input.shape[:ind]), -1)).reshape(input.shape[ind:] + input.shape[:ind])


def tensorsolve(input: ms.Tensor, other: ms.Tensor, dims: Any = None) -> ms.Tensor:
    if dims:
        input = input.movedim(tuple(dims), tuple(range(-len(dims), 0)))
    return solve(input.reshape(other.numel(), -1), other.flatten()).reshape(input.shape[other.ndim :])


def matrix_exp(input: ms.Tensor) -> ms.Tensor:
    """Taylor's series in double precision, of the matrix halved until it is small; then squared back."""
    size = float(np.abs(input.asnumpy()).sum(-1).max(initial=0))
    halvings = math.ceil(math.log2(size)) if 1 < size < math.inf else 0
    wide = ms.complex128 if input.is_complex() else ms.float64
    small, identity = input.to(wide) / 2**halvings, ms.Tensor(np.eye(input.shape[-1])).to(wide)
    result = identity
    for degree in range(18, 0, -1):
        result = identity + small @ result / degree
    for _ in range(halvings):
        result = result @ result
    return result.to(input.dtype)


def vander(x: ms.Tensor, N: Any = None, increasing: bool = False) -> ms.Tensor:
    columns = [ops.ones_like(x)]
    for _ in range(1, x.shape[-1] if N is None else N):
        columns.append(columns[-1] * x)
    return ops.stack(columns if increasing else columns[::-1], -1)[..., :N]


def householder_product(input: ms.Tensor, tau: ms.Tensor) -> ms.Tensor:
    rows, columns = input.shape[-2:]
    identity = ops.eye(rows, dtype=input.dtype)
    result = identity.broadcast_to((*input.shape[:-2], rows, rows))
    reflectors = input.tril(-1) + identity[:, :columns]
    for place in range(tau.shape[-1]):
        vector = reflectors[..., place : place + 1]
        result = result - tau[..., place, None, None] * (result @ vector) @ vector.mH
    return result[..., :columns]


def lu_factor(A: ms.Tensor, *, pivot: bool = True) -> tuple[ms.Tensor, ms.Tensor]:
    """With LAPACK's pivots: row `i` was swapped with row `pivots[i] - 1`."""
    factors = A.asnumpy().copy()
    pivots = np.zeros((*A.shape[:-2], min(A.shape[-2:])), np.int32)
    for matrix, swaps in zip(factors.reshape(-1, *A.shape[-2:]), pivots.reshape(-1, pivots.shape[-1])):
        for step in range(len(swaps)):
            best = step + (np.abs(matrix[step:, step]).argmax() if pivot else 0)
            matrix[[step, best]], swaps[step] = matrix[[best, step]], best + 1
            matrix[step + 1 :, step] /= matrix[step, step] or 1
            matrix[step + 1 :, step + 1 :] -= np.outer(matrix[step + 1 :, step], matrix[step, step + 1 :])
    return _forward_only(A, factors), ms.Tensor(pivots)


def lu(A: ms.Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[ms.Tensor, ...]:
    """`info` is the place, from 1, of the first zero on U's diagonal."""
    factors, pivots = lu_factor(A, pivot=pivot)
    zeros = factors.asnumpy().diagonal(0, -2, -1) == 0
    info = _tensor(((zeros.argmax(-1) + 1) * zeros.any(-1)).astype(np.int32))
    return (factors, pivots, info) if get_infos else (factors, pivots)


def geqrf(input: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
    reflectors, tau = np.linalg.qr(input.asnumpy(), "raw")
    return _forward_only(input, reflectors.swapaxes(-2, -1)), _forward_only(input, tau)


def ormqr(input: ms.Tensor, input2: ms.Tensor, input3: ms.Tensor, left: bool = True, transpose: bool = False) -> Any:
    rows = input.shape[-2]
    square = input[..., :rows] @ ops.eye(min(input.shape[-2:]), rows, input.dtype)
    basis = householder_product(square, input2)
    basis = basis.mH if transpose else basis
    return basis @ input3 if left else input3 @ basis


def lu_unpack(
    LU_data: ms.Tensor, LU_pivots: ms.Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[ms.Tensor, ...]:
    rows, rank = LU_data.shape[-2], min(LU_data.shape[-2:])
    permutations = np.tile(np.eye(rows), (*LU_data.shape[:-2], 1, 1))
    for matrix, swaps in zip(permutations.reshape(-1, rows, rows), LU_pivots.asnumpy().reshape(-1, rank) - 1):
        for step, other in enumerate(swaps):
            matrix[:, [step, other]] = matrix[:, [other, step]]
    lower = LU_data[..., :rank].tril(-1) + ops.eye(rows, rank, LU_data.dtype)
    parts = ms.Tensor(permutations).to(LU_data.dtype), lower, LU_data[..., :rank, :].triu()
    wanted = unpack_pivots, unpack_data, unpack_data
    return tuple(part if keep else part.new_zeros(0) for part, keep in zip(parts, wanted))


def lu_solve(LU: ms.Tensor, pivots: ms.Tensor, B: ms.Tensor, *, left: bool = True, adjoint: bool = False) -> ms.Tensor:
    permutation, lower, upper = lu_unpack(LU, pivots)
    matrix = permutation @ lower @ upper
    B = B.expand(*np.broadcast_shapes(LU.shape[:-2], B.shape[:-2]), -1, -1)
    return solve(matrix.mH if adjoint else matrix, B, left=left)
