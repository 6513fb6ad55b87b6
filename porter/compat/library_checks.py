"""Tests that libraries make of their arguments with PyTorch's own means."""

from __future__ import annotations

from typing import Any, Callable

import mindspore as ms
import numpy as np


def require_all(error_type: type[Exception], cond: Any, message: Callable[[], str] | None) -> None:
    holds = cond.all() if isinstance(cond, ms.Tensor) else cond
    if not holds:
        raise error_type(message() if message else "Expected cond to be True, but got False.")


def _has_cholesky_factor(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def is_positive_definite(value: ms.Tensor) -> ms.Tensor:
    """For each matrix. As in PyTorch, one that is not symmetric leaves the others tested for symmetry alone."""
    matrices = value.numpy()
    symmetric = np.isclose(matrices, matrices.swapaxes(-1, -2), atol=1e-6).all(axis=(-1, -2))
    if not symmetric.all():
        return ms.tensor(symmetric)
    flat = matrices.reshape(-1, *matrices.shape[-2:])
    return ms.tensor(np.array([_has_cholesky_factor(matrix) for matrix in flat]).reshape(symmetric.shape))
