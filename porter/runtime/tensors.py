"""Telling the frameworks apart, and moving values between them through NumPy."""

import sys
from typing import Any, Literal

import numpy as np

from porter.errors import PorterError

Framework = Literal["torch", "mindspore"]


def _is_instance(value: Any, module: str, name: str) -> bool:
    # A framework that is not imported has no instances, and may not be installed.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_model(value: Any) -> bool:
    return _is_instance(value, "torch.nn", "Module") or _is_instance(value, "mindspore.nn", "Cell")


def framework_of(model: Any) -> Framework:
    if not is_model(model):
        cause = f"A {type(model).__name__} is neither a torch.nn.Module nor a mindspore.nn.Cell."
        raise PorterError(cause, "Pass a model that has been built.")
    return "torch" if _is_instance(model, "torch.nn", "Module") else "mindspore"


def is_tensor(value: Any) -> bool:
    return _is_instance(value, "torch", "Tensor") or _is_instance(value, "mindspore", "Tensor")


def dtype_name(tensor: Any) -> str:
    """The NumPy-style name, such as "float32" or "bfloat16", for a tensor of either framework or an array."""
    return str(tensor.dtype).removeprefix("torch.").lower()


def to_numpy(tensor: Any) -> Any:
    """The values of a tensor, which may share its memory. bfloat16 widens to float32."""
    if isinstance(tensor, np.ndarray):
        return tensor
    if dtype_name(tensor) == "bfloat16":
        tensor = tensor.float()
    if _is_instance(tensor, "torch", "Tensor"):
        return (tensor.to_dense() if tensor.is_sparse else tensor).numpy(force=True)
    return np.asarray(tensor.asnumpy())


def to_tensor(array: Any, framework: Framework, dtype: str | None = None) -> Any:
    """A new tensor with its own memory, cast to `dtype` if that is given."""
    array = np.array(array, order="C", dtype="float32" if dtype == "bfloat16" else dtype)
    if framework == "torch":
        import torch

        tensor = torch.from_numpy(array)
        return tensor.bfloat16() if dtype == "bfloat16" else tensor
    import mindspore

    tensor = mindspore.Tensor(array)
    return tensor.astype(mindspore.bfloat16) if dtype == "bfloat16" else tensor
