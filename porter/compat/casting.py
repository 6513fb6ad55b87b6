"""Dtypes and devices, in all the ways that PyTorch lets code name them."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .layer_classes import run_apply_overrides

_TYPE_NAMES = {
    "FloatTensor": ms.float32,
    "DoubleTensor": ms.float64,
    "HalfTensor": ms.float16,
    "BFloat16Tensor": ms.bfloat16,
    "LongTensor": ms.int64,
    "IntTensor": ms.int32,
    "ShortTensor": ms.int16,
    "CharTensor": ms.int8,
    "ByteTensor": ms.uint8,
    "BoolTensor": ms.bool_,
    "ComplexFloatTensor": ms.complex64,
    "ComplexDoubleTensor": ms.complex128,
}
_PYTHON_TYPES = {bool: ms.bool_, int: ms.int64, float: ms.float64, complex: ms.complex128}


def dtype_of(value: Any, default: Any = None) -> Any:
    """The dtype that a dtype, a tensor, `float`, `FloatTensor` or "torch.FloatTensor" stands for."""
    if isinstance(value, ms.Tensor):
        return value.dtype
    return default if value is None else _named_dtype(value, default)


@ms.constexpr
def _named_dtype(value: Any, default: Any) -> Any:
    if isinstance(value, str):
        return _TYPE_NAMES.get(value.rpartition(".")[2], default)
    if isinstance(value, type) and value in _PYTHON_TYPES:
        return _PYTHON_TYPES[value]
    value = getattr(value, "dtype", value)
    return value if isinstance(value, ms.Type) else default


def is_integral(tensor: ms.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def floating(tensor: ms.Tensor) -> ms.Tensor:
    return tensor.float() if is_integral(tensor) else tensor


def _category(dtype: Any) -> int:
    """Promotion goes from booleans to integers, floats and complex numbers."""
    if dtype.is_complex:
        return 3
    if dtype.is_floating_point:
        return 2
    return 0 if dtype == ms.bool_ else 1


@ms.constexpr
def promote_types(type1: Any, type2: Any) -> Any:
    low, high = sorted((dtype_of(type1), dtype_of(type2)), key=lambda dtype: (_category(dtype), dtype.itemsize))
    if low == ms.float64 and high == ms.complex64:
        return ms.complex128
    if low == high or _category(low) != _category(high) or low.itemsize < high.itemsize:
        return high
    return ms.float32 if high.is_floating_point else ms.int16  # two 16-bit floats, or int8 with uint8


@ms.constexpr
def can_cast(from_: Any, to: Any) -> bool:
    return _category(dtype_of(from_)) <= _category(dtype_of(to))


@ms.constexpr
def dtype_of_number(value: Any) -> Any:
    return ms.complex64 if isinstance(value, complex) else ms.tensor(value).dtype


def _weight_and_dtype(value: Any) -> tuple[int, Any]:
    """In promotion a number weighs less than a tensor without axes, and that less than any other."""
    if isinstance(value, ms.Tensor):
        return (2 if value.ndim else 1), value.dtype
    return 0, dtype_of_number(value)


def result_type(tensor: Any, other: Any) -> Any:
    return _promoted_by_weight(_weight_and_dtype(tensor), _weight_and_dtype(other))


@ms.constexpr
def _promoted_by_weight(*operands: tuple[int, Any]) -> Any:
    (light_weight, light), (heavy_weight, heavy) = sorted(operands, key=lambda pair: pair[0])
    if light_weight == heavy_weight or _category(light) > _category(heavy):
        return promote_types(light, heavy)
    return heavy


def promoted(tensors: Any) -> list[ms.Tensor]:
    tensors = list(tensors)
    dtype = tensors[0].dtype
    for tensor in tensors[1:]:
        dtype = promote_types(dtype, tensor.dtype)
    return [tensor if tensor.dtype == dtype else tensor.to(dtype) for tensor in tensors]


class Device(str):
    """A device's name. It places nothing: a MindSpore process has one device, and "cuda" stands for any accelerator."""

    def __new__(cls, type: Any = "cpu", index: int | None = None, *, device: Any = None) -> Device:
        given = type if device is None else device
        if isinstance(given, int):
            name = f"cuda:{given}"
        else:
            name = given.lower().replace("ascend", "cuda").replace("gpu", "cuda")
        if index is not None:
            name = f"{name}:{index}"
        return super().__new__(cls, name)

    @property
    def type(self) -> str:
        return str(self).partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        number = self.partition(":")[2]
        return int(number) if number else None

    def __enter__(self) -> Device:
        return self

    def __exit__(self, *error: object) -> None:
        pass


def _cast_cell(cell: nn.Cell, dtype: Any) -> None:
    for tensor in (*cell.get_parameters(), *cell.buffers()):
        if is_integral(tensor) or tensor.dtype == dtype:
            continue
        if isinstance(tensor, ms.Parameter):
            tensor.set_dtype(dtype)  # with `assign_value`, operators would go on seeing the old dtype
        else:
            tensor.assign_value(ops.stop_gradient(tensor).to(dtype))
    run_apply_overrides(cell, dtype)


def _cast_tensor(tensor: ms.Tensor, dtype: Any) -> ms.Tensor:
    if dtype.is_floating_point or dtype.is_complex:
        return tensor.to(dtype)
    return ops.stop_gradient(tensor).to(dtype)  # MindSpore passes gradients through integers


def to(value: Any, *args: Any, **kwargs: Any) -> Any:
    """`value.to(...)`. A Cell's float parameters and buffers are cast in place."""
    if not isinstance(value, (ms.Tensor, nn.Cell)):
        return value.to(*args, **kwargs)
    dtype = None
    for item in args + tuple(kwargs.values()):
        dtype = dtype_of(item) if dtype is None else dtype
    if isinstance(value, nn.Cell):
        if dtype is not None:
            _cast_cell(value, dtype)
        return value
    if dtype is not None and dtype != value.dtype:
        return _cast_tensor(value, dtype)
    flags = [item for item in args if isinstance(item, bool)]  # non_blocking, then copy
    if kwargs.get("copy") or True in flags[1:]:
        return ms.Tensor.copy(value)
    return value


@ms.constexpr
def _type_name(dtype: Any) -> str:
    return next(f"torch.{name}" for name, known in _TYPE_NAMES.items() if known == dtype)


def cast_or_name(tensor: ms.Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """`tensor.type(dtype)` casts, and `tensor.type()` gives PyTorch's name for the type."""
    if dtype is None:
        return _type_name(tensor.dtype)
    if dtype_of(dtype) is None:
        raise ValueError(f"invalid type: {dtype}")
    return to(tensor, dtype)


def to_numpy(tensor: ms.Tensor, *, force: bool = False) -> Any:
    return tensor.asnumpy()


def finfo(type: Any = None) -> Any:
    dtype = dtype_of(type, ms.float32)
    if dtype == ms.bfloat16:  # which NumPy lacks
        largest = (2 - 2.0**-7) * 2.0**127
        limits = {"eps": 2.0**-7, "max": largest, "min": -largest, "tiny": 2.0**-126, "resolution": 0.01}
        return SimpleNamespace(**limits, smallest_normal=limits["tiny"], bits=16, dtype="bfloat16")
    info = np.finfo(str(dtype).lower())
    limits = {name: float(getattr(info, name)) for name in ("eps", "max", "min", "tiny", "smallest_normal")}
    return SimpleNamespace(**limits, resolution=10.0**-info.precision, bits=info.bits, dtype=str(info.dtype))


def iinfo(type: Any) -> Any:
    info = np.iinfo(str(dtype_of(type)).lower())
    return SimpleNamespace(min=info.min, max=info.max, bits=info.bits, dtype=str(info.dtype))


def require_default_dtype(dtype: Any) -> None:
    if dtype_of(dtype) != ms.float32:
        raise NotImplementedError("MindSpore's default dtype is always float32; pass dtype= where tensors are made")
