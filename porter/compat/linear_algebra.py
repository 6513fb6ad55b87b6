"""Solvers, inverses and other functions of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Union

import mindspore as ms
import numpy as np
from mindspore import ops

from .autocasting import without_autocast
from .casting import finfo
from .decompositions import lu_unpack, svd, svdvals
from .empty_tensors import constant_from, matmul
from .vector_norms import matrix_norm

_Tolerance = Union[ms.Tensor, float, None]
_TAYLOR_TERMS = 18  # 1 / 19! is below float64's precision


class _LeastSquares(NamedTuple):
    solution: ms.Tensor
    residuals: ms.Tensor
    rank: ms.Tensor
    singular_values: ms.Tensor


def slogdet(A: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
    sign, logarithm = ops.slogdet(A)
    return sign, logarithm.real() if A.is_complex() else logarithm


def _for_each_matrix(tolerance: _Tolerance) -> ms.Tensor | float:
    return tolerance.unsqueeze(-1) if isinstance(tolerance, ms.Tensor) else tolerance or 0.0


def _cutoff(matrix: ms.Tensor, singular_values: ms.Tensor, atol: _Tolerance, rtol: _Tolerance) -> ms.Tensor:
    """A singular value up to this counts as zero."""
    if rtol is None and atol is None:
        rtol = finfo(singular_values.dtype).eps * max(matrix.shape[-2:])
    largest = singular_values[..., :1]
    return ops.maximum(largest * _for_each_matrix(rtol), ops.zeros_like(largest) + _for_each_matrix(atol))


def _mirrored(input: ms.Tensor) -> ms.Tensor:
    """PyTorch reads only the lower triangle of a Hermitian matrix."""
    return input.tril() + input.tril(-1).mH


def matrix_rank(
    input: ms.Tensor,
    tol: _Tolerance = None,
    hermitian: bool = False,
    *,
    atol: _Tolerance = None,
    rtol: _Tolerance = None,
) -> ms.Tensor:
    if input.numel() == 0:
        return ops.zeros(input.shape[:-2], ms.int64)
    values = svdvals(_mirrored(input) if hermitian else input)
    return (values > _cutoff(input, values, atol if tol is None else tol, rtol)).sum(-1)


def pinv(
    input: ms.Tensor,
    rcond: _Tolerance = None,
    hermitian: bool = False,
    *,
    atol: _Tolerance = None,
    rtol: _Tolerance = None,
) -> ms.Tensor:
    if input.numel() == 0:
        return constant_from((*input.shape[:-2], input.shape[-1], input.shape[-2]), 0, input.dtype, input)
    u, values, vh = svd(_mirrored(input) if hermitian else input, full_matrices=False)
    is_dropped = values <= _cutoff(input, values, atol, rtol if rcond is None else rcond)
    reciprocals = (1 / values.masked_fill(is_dropped, 1)).masked_fill(is_dropped, 0)
    return (vh.mH * reciprocals.unsqueeze(-2).to(vh.dtype)) @ u.mH


def cond(input: ms.Tensor, p: float | str | None = None) -> ms.Tensor:
    if p is not None and p not in (2, -2):
        return matrix_norm(input, p) * matrix_norm(ops.inverse(input), p)
    values = svdvals(input)
    largest, smallest = values[..., 0], values[..., -1]
    return smallest / largest if p == -2 else largest / smallest


def _with_batch_of(other: ms.Tensor, matrices: ms.Tensor) -> ms.Tensor:
    batch = np.broadcast_shapes(other.shape[:-2], matrices.shape[:-2])
    return matrices.broadcast_to((*batch, *matrices.shape[-2:]))


def _are_vectors(matrices: ms.Tensor, right_side: ms.Tensor) -> bool:
    return right_side.ndim == 1 or matrices.shape[:-1] == right_side.shape


def solve(A: ms.Tensor, B: ms.Tensor, *, left: bool = True) -> ms.Tensor:
    if not left:
        return solve(A.mT, B.mT, left=True).mT
    if _are_vectors(A, B):
        return solve(A, B.unsqueeze(-1), left=True).squeeze(-1)
    A, B = _with_batch_of(B, A), _with_batch_of(A, B)
    return _solve_in_float64(A, B) if A.dtype == ms.float64 else ops.matrix_solve(A, B)


@without_autocast()
def _solve_in_float64(A: ms.Tensor, B: ms.Tensor) -> ms.Tensor:
    """The kernel's backward pass gives float32, so the gradient comes from the residual, which is zero."""
    solution = ops.stop_gradient(ops.matrix_solve(A, B))
    identity = _with_batch_of(A, ops.eye(A.shape[-1], dtype=A.dtype))
    inverse = ops.stop_gradient(ops.matrix_solve(A, identity))
    residual = B - A @ solution
    return solution + inverse @ (residual - ops.stop_gradient(residual))


def solve_triangular(
    input: ms.Tensor, B: ms.Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> ms.Tensor:
    offset = 1 if unitriangular else 0
    triangle = input.triu(offset) if upper else input.tril(-offset)
    if unitriangular:
        triangle = triangle + ops.eye(input.shape[-1]).to(input.dtype)
    return solve(triangle, _with_batch_of(input, B), left=left)


def triangular_solve(
    input: ms.Tensor, A: ms.Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[ms.Tensor, ms.Tensor]:
    solution = solve_triangular(A.mT if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular)
    return solution, _with_batch_of(solution, A).copy()


def cholesky_solve(input: ms.Tensor, input2: ms.Tensor, upper: bool = False) -> ms.Tensor:
    lower = input2.mH if upper else input2
    halfway = solve_triangular(lower, input, upper=False)
    return solve_triangular(lower.mH, halfway, upper=True)


def cholesky_inverse(input: ms.Tensor, upper: bool = False) -> ms.Tensor:
    return cholesky_solve(ops.eye(input.shape[-1], dtype=input.dtype), input, upper)


@without_autocast()
def lu_solve(LU: ms.Tensor, pivots: ms.Tensor, B: ms.Tensor, *, left: bool = True, adjoint: bool = False) -> ms.Tensor:
    permutation, lower, upper = lu_unpack(LU, pivots)
    matrix = permutation @ lower @ upper
    return solve(matrix.mH if adjoint else matrix, _with_batch_of(LU, B), left=left)


@without_autocast()
def lstsq(input: ms.Tensor, b: ms.Tensor, rcond: float | None = None, *, driver: str | None = None) -> _LeastSquares:
    """The LAPACK `driver` decides only which of the results PyTorch leaves empty."""
    are_vectors = _are_vectors(input, b)
    right_side = b.unsqueeze(-1) if are_vectors else b
    solution = matmul(pinv(input, rcond), right_side)
    rank = matrix_rank(input, rtol=rcond)
    rows, columns = input.shape[-2:]
    residuals = singular_values = input.new_zeros(0)
    if driver not in (None, "gelsy") and rows > columns and (rank == columns).all():
        residuals = (input @ solution - right_side).square().sum(-2)
    if driver in ("gelsd", "gelss"):
        singular_values = svdvals(input)
    if driver == "gels":
        rank = rank.new_zeros(0)
    return _LeastSquares(solution.squeeze(-1) if are_vectors else solution, residuals, rank, singular_values)


def tensorinv(input: ms.Tensor, ind: int = 2) -> ms.Tensor:
    matrix = input.reshape(math.prod(input.shape[:ind]), -1)
    return ops.inverse(matrix).reshape(input.shape[ind:] + input.shape[:ind])


def tensorsolve(input: ms.Tensor, other: ms.Tensor, dims: Sequence[int] | None = None) -> ms.Tensor:
    if dims:
        input = input.movedim(tuple(dims), tuple(range(-len(dims), 0)))
    return solve(input.reshape(other.numel(), -1), other.flatten()).reshape(input.shape[other.ndim :])


@without_autocast()
def matrix_exp(input: ms.Tensor) -> ms.Tensor:
    """Taylor's series in double precision, of the matrix halved until it is small; then squared back."""
    size = float(np.abs(input.asnumpy()).sum(-1).max(initial=0))
    halvings = math.ceil(math.log2(size)) if 1 < size < math.inf else 0
    wide = ms.complex128 if input.is_complex() else ms.float64
    small = input.to(wide) / 2**halvings
    identity = ms.Tensor(np.eye(input.shape[-1])).to(wide)
    result = identity
    for degree in range(_TAYLOR_TERMS, 0, -1):
        result = identity + small @ result / degree
    for _ in range(halvings):
        result = result @ result
    return result.to(input.dtype)


def vander(x: ms.Tensor, N: int | None = None, increasing: bool = False) -> ms.Tensor:
    count = x.shape[-1] if N is None else int(N)
    powers = [ops.ones_like(x)]
    while len(powers) < count:
        powers.append(powers[-1] * x)
    if not increasing:
        powers.reverse()
    return ops.stack(powers, -1)[..., :count]
