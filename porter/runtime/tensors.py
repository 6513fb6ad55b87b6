"""Telling the frameworks apart, and moving values between them through NumPy."""

import sys
from typing import Any, Literal, TypeAlias

import numpy as np

from porter.errors import PorterError

Framework = Literal["torch", "mindspore"]
Shape = tuple[int, ...]
# mypy sees the types of neither framework nor NumPy, so these names are for the reader.
Array: TypeAlias = Any
Tensor: TypeAlias = Any  # of either framework
Layer: TypeAlias = Any  # a Module or a Cell
Nested: TypeAlias = Any  # what a layer takes or returns: tensors and plain values, in containers


def _is_instance(value: object, module: str, name: str) -> bool:
    # A framework that is not imported has no instances, and may not be installed.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_model(value: object) -> bool:
    return _is_instance(value, "torch.nn", "Module") or _is_instance(value, "mindspore.nn", "Cell")


def framework_of(model: object) -> Framework:
    if _is_instance(model, "torch.nn", "Module"):
        return "torch"
    if _is_instance(model, "mindspore.nn", "Cell"):
        return "mindspore"
    cause = f"A {type(model).__name__} is neither a torch.nn.Module nor a mindspore.nn.Cell."
    raise PorterError(cause, "Pass a model that has been built.")


def is_tensor(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor") or _is_instance(value, "mindspore", "Tensor")


def is_dense(value: Nested) -> bool:
    if not is_tensor(value):
        return False
    return not (hasattr(type(value), "is_sparse") and "sparse" in str(value.layout))


def dtype_name(tensor: Tensor | Array) -> str:
    """The NumPy-style name, such as "float32" or "bfloat16"."""
    return str(tensor.dtype).removeprefix("torch.").lower()


def to_numpy(tensor: Tensor | Array) -> Array:
    """The values of a tensor, which may share its memory. bfloat16 widens to float32."""
    if isinstance(tensor, np.ndarray):
        return tensor
    if dtype_name(tensor) == "bfloat16":
        tensor = tensor.float()
    if not _is_instance(tensor, "torch", "Tensor"):
        return np.asarray(tensor.asnumpy())
    if tensor.is_sparse:
        tensor = tensor.to_dense()
    return tensor.numpy(force=True)


def to_tensor(array: Array, framework: Framework, dtype: str | None = None) -> Tensor:
    """A new tensor with its own memory, cast to `dtype` if that is given."""
    if dtype == "bfloat16":  # which NumPy lacks
        return _as_bfloat16(to_tensor(array, framework, "float32"), framework)
    array = np.array(array, order="C", dtype=dtype)
    if framework == "torch":
        import torch

        return torch.from_numpy(array)
    import mindspore

    return mindspore.Tensor(array)


def _as_bfloat16(tensor: Tensor, framework: Framework) -> Tensor:
    if framework == "torch":
        return tensor.bfloat16()
    return tensor.astype(sys.modules["mindspore"].bfloat16)
