"""The normal distribution with a full covariance."""

from __future__ import annotations

import math
from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import ops

from .distribution_bases import Distribution
from .python_numbers import number_for


def _times(matrix: ms.Tensor, vector: ms.Tensor) -> ms.Tensor:
    return (matrix * vector.unsqueeze(-2)).sum(-1)


def _cholesky(matrix: ms.Tensor) -> ms.Tensor:
    """Column by column from plain operations, which have a kernel and a gradient on every device."""
    rest = (matrix + matrix.swapaxes(-2, -1)) / 2
    rows = ops.arange(matrix.shape[-1])
    columns = []
    for index in range(matrix.shape[-1]):
        column = rest[..., index] / rest[..., index, index : index + 1].sqrt() * (rows >= index)
        rest = rest - column.unsqueeze(-1) * column.unsqueeze(-2)
        columns.append(column)
    return ops.stack(columns, -1)


def _triangular_inverse(lower: ms.Tensor) -> ms.Tensor:
    """Row by row, for the same reason."""
    size = lower.shape[-1]
    rows = []
    rest = ops.eye(size, dtype=lower.dtype).broadcast_to(lower.shape)
    for index in range(size):
        rows.append(rest[..., index, :] / lower[..., index, index : index + 1])
        rest = rest - lower[..., index : index + 1] * rows[-1].unsqueeze(-2)
    return ops.stack(rows, -2)


class MultivariateNormal(Distribution):
    has_rsample = True

    def __init__(
        self,
        loc: ms.Tensor,
        covariance_matrix: ms.Tensor | None = None,
        precision_matrix: ms.Tensor | None = None,
        scale_tril: ms.Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if sum(matrix is not None for matrix in (covariance_matrix, precision_matrix, scale_tril)) != 1:
            raise ValueError("Exactly one of covariance_matrix or precision_matrix or scale_tril may be specified.")
        if precision_matrix is not None:
            inverse = _triangular_inverse(_cholesky(precision_matrix))
            covariance_matrix = ops.matmul(inverse.swapaxes(-2, -1), inverse)
        self._lower = _cholesky(covariance_matrix) if scale_tril is None else scale_tril
        super().__init__(np.broadcast_shapes(loc.shape[:-1], self._lower.shape[:-2]), loc.shape[-1:], validate_args)
        self.loc = self.mean = self.mode = loc.broadcast_to(self._extended_shape())
        self._require(self._half_log_determinant().isfinite(), "a positive definite covariance")

    @property
    def scale_tril(self) -> ms.Tensor:
        return self._lower.broadcast_to(self._extended_shape() + self.event_shape)

    @property
    def covariance_matrix(self) -> ms.Tensor:
        return ops.matmul(self.scale_tril, self.scale_tril.swapaxes(-2, -1))

    @property
    def variance(self) -> ms.Tensor:
        return self.scale_tril.square().sum(-1)

    def _half_log_determinant(self) -> ms.Tensor:
        diagonal = (self._lower * ops.eye(self.event_shape[0], dtype=self._lower.dtype)).sum(-1)
        return diagonal.log().sum(-1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self.loc + _times(self._lower, self._noise(ops.randn, sample_shape).to(self.loc.dtype))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        distance = _times(_triangular_inverse(self._lower), value - self.loc).square().sum(-1)
        constant = number_for(distance, self.event_shape[0] * math.log(math.tau))
        return -0.5 * (distance + constant) - self._half_log_determinant()

    def entropy(self) -> ms.Tensor:
        constant = 0.5 * self.event_shape[0] * (1 + math.log(2 * math.pi))
        return self._half_log_determinant() + ops.full(self.batch_shape, constant, dtype=self.loc.dtype)

    def _divergence(self, other: MultivariateNormal) -> ms.Tensor:
        inverse = _triangular_inverse(other._lower)
        trace = ops.matmul(inverse, self._lower).square().sum((-2, -1))
        distance = _times(inverse, other.loc - self.loc).square().sum(-1)
        volumes = other._half_log_determinant() - self._half_log_determinant()
        return volumes + 0.5 * (trace + distance - self.event_shape[0])
