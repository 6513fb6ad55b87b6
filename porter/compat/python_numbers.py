"""Python's and NumPy's numbers as arguments of MindSpore's operators."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np


def number_for(tensor: object, number: Any) -> Any:
    """A number to use beside `tensor`. MindSpore would round it to float32 first, even beside float64."""
    if isinstance(tensor, ms.Tensor) and tensor.dtype == ms.float64 and isinstance(number, float):
        return ms.tensor(number, ms.float64)
    return number


def python_numbers(value: Any) -> Any:
    """NumPy's numbers as Python's, also in a tuple or a list. MindSpore's operators refuse them."""
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    if isinstance(value, tuple):
        return tuple(python_numbers(item) for item in value)
    if isinstance(value, list):
        return [python_numbers(item) for item in value]
    return value
