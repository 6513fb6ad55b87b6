"""The assertions that tests of PyTorch code use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import mindspore as ms
import numpy as np

# PyTorch's default (rtol, atol) for each dtype. Any other must be equal.
_TOLERANCES = {
    ms.float16: (1e-3, 1e-5),
    ms.bfloat16: (1.6e-2, 1e-5),
    ms.float32: (1.3e-6, 1e-5),
    ms.float64: (1e-7, 1e-7),
    ms.complex64: (1.3e-6, 1e-5),
    ms.complex128: (1e-7, 1e-7),
}


def _as_tensor(value: Any) -> ms.Tensor:
    return value if isinstance(value, ms.Tensor) else ms.Tensor(np.asarray(value))


def _exact_values(tensor: ms.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.dtype == ms.bfloat16 else tensor).asnumpy()


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    msg: Any = None,
    **_layout_checks: Any,
) -> None:
    options = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan, "check_dtype": check_dtype, "msg": msg}
    if isinstance(expected, (Mapping, list, tuple)):
        keys = expected.keys() if isinstance(expected, Mapping) else range(len(expected))
        if len(actual) != len(expected) or (isinstance(expected, Mapping) and actual.keys() != keys):
            raise AssertionError("The containers have different lengths or keys")
        for key in keys:
            assert_close(actual[key], expected[key], **options)
        return
    actual, expected = _as_tensor(actual), _as_tensor(expected)
    if actual.shape != expected.shape or (check_dtype and actual.dtype != expected.dtype):
        raise AssertionError(f"Got {actual.dtype}{actual.shape} in place of {expected.dtype}{expected.shape}")
    if rtol is None or atol is None:
        rtol, atol = max(_TOLERANCES.get(tensor.dtype, (0, 0)) for tensor in (actual, expected))
    note = msg if isinstance(msg, str) else ""
    np.testing.assert_allclose(_exact_values(actual), _exact_values(expected), rtol, atol, equal_nan, note)
