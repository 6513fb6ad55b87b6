"""New tensors, with PyTorch's dtypes."""

from __future__ import annotations

import functools
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import dtype_of, dtype_of_number, is_integral, promote_types


def as_shape(size: Any) -> tuple[int, ...]:
    """`2, 3`, `(2, 3)` or `[np.int64(2), 3]`, as a tuple of Python's integers."""
    if not isinstance(size, (tuple, list, np.ndarray)):
        return (int(size),)
    if len(size) == 1 and isinstance(size[0], (tuple, list)):
        size = size[0]
    return tuple(map(int, size))


def as_number(value: Any) -> Any:
    return value.item() if isinstance(value, (ms.Tensor, np.generic, np.ndarray)) else value


def with_options(result: ms.Tensor, options: dict[str, Any]) -> ms.Tensor:
    """Of PyTorch's keywords for a new tensor, only `dtype` and `requires_grad` change anything."""
    if options.get("out") is not None:
        raise NotImplementedError("`out` is ported only where it is written out in the call")
    dtype = dtype_of(options.get("dtype"), result.dtype)
    if dtype != result.dtype:
        result = result.to(dtype)
    if options.get("requires_grad"):
        result.requires_grad_()
    return result


_PYTHON_DTYPES = {bool: ms.bool_, int: ms.int64, float: ms.float32, complex: ms.complex64}


def _numbers_in(data: Any, dtypes: set[Any]) -> Any:
    """Nested lists of numbers and arrays, from any sequences. Adds to `dtypes` what each number asks for."""
    if isinstance(data, ms.Tensor):
        dtypes.add(data.dtype)
        return data.item()  # also where it has axes: [tensor([1]), tensor([2])] is a vector
    if isinstance(getattr(data, "dtype", None), np.dtype) and data.dtype != object:  # also a column of pandas
        dtypes.add(_dtype_of_numpy(data.dtype))
        return np.asarray(data)
    for python_type, dtype in _PYTHON_DTYPES.items():
        if isinstance(data, python_type):
            dtypes.add(dtype)
            return data
    if isinstance(data, (str, bytes, dict)) or not hasattr(data, "__getitem__"):
        raise TypeError(f"cannot make a tensor of a {type(data).__name__}")
    return [_numbers_in(item, dtypes) for item in data]


@functools.cache
def _dtype_of_numpy(dtype: np.dtype[Any]) -> Any:
    if dtype.kind not in "biufc":  # Booleans and numbers
        raise TypeError(f"cannot make a tensor of {dtype}")
    return ms.Tensor(np.zeros((), dtype)).dtype


def tensor(data: Any, dtype: Any = None, **options: Any) -> ms.Tensor:
    """A copy with no gradient, of a tensor, an array, a number or any nesting of sequences."""
    if isinstance(data, ms.Tensor):
        return with_options(ops.stop_gradient(data).copy(), {"dtype": dtype, **options})
    return with_options(_from_numbers(data, dtype_of(dtype)), options)


@ms.constexpr(check=False)
def _from_numbers(data: Any, dtype: Any) -> ms.Tensor:
    dtypes: set[Any] = set()
    array = np.array(_numbers_in(data, dtypes))
    implied = functools.reduce(promote_types, dtypes) if dtypes else ms.float32
    return ms.Tensor(array, implied if dtype is None else dtype)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> ms.Tensor:
    """Shares the memory of a tensor or an array that has the dtype already."""
    if isinstance(data, np.ndarray) and data.flags.c_contiguous and data.dtype != object:
        # A cast runs on another thread, so it could read the array after the program has changed it.
        if dtype is None or dtype_of(dtype) == _dtype_of_numpy(data.dtype):
            return ms.from_numpy(data)
    if isinstance(data, ms.Tensor):
        return with_options(data, {"dtype": dtype})
    return tensor(data, dtype)


def asarray(obj: Any, *, dtype: Any = None, copy: bool | None = None, **options: Any) -> ms.Tensor:
    result = as_tensor(obj, dtype)
    return with_options(ms.Tensor.copy(result) if copy else result, options)


class _CapsuleHolder:
    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule


def from_dlpack(ext_tensor: Any) -> ms.Tensor:
    """Another library's memory is copied."""
    if isinstance(ext_tensor, ms.Tensor):
        return ops.stop_gradient(ext_tensor)
    if not hasattr(ext_tensor, "__dlpack__"):  # a bare capsule, which NumPy takes only from an object
        ext_tensor = _CapsuleHolder(ext_tensor)
    return ms.Tensor(np.from_dlpack(ext_tensor))


def new_tensor(like: ms.Tensor, data: Any, dtype: Any = None, **options: Any) -> ms.Tensor:
    return tensor(data, dtype_of(dtype, like.dtype), **options)


def new(like: Any, *args: Any, size: Any = None, data: Any = None, device: Any = None) -> ms.Tensor:
    """The legacy constructors, which take either sizes or data."""
    if data is None and len(args) == 1 and not _is_length(args[0]):
        data = args[0]
        if isinstance(data, tuple) and data and all(type(item) is int and item >= 0 for item in data):
            raise TypeError(f"{data} could be data or a shape. Pass list(...) for data, or size=... for a shape.")
    if data is not None:
        return as_tensor(data, like.dtype)
    if size is None:
        size = args or 0
    return ops.zeros(as_shape(size), like.dtype)


def _is_length(value: Any) -> bool:
    if isinstance(value, ms.Tensor):
        return value.ndim == 0 and is_integral(value)
    return isinstance(value, (int, np.integer))


class _LegacyType(type):
    """Builds tensors of one dtype, and is their class for isinstance()."""

    dtype: Any

    def __call__(cls, *args: Any, **options: Any) -> ms.Tensor:
        is_one_tensor = len(args) == 1 and isinstance(args[0], ms.Tensor) and not _is_length(args[0])
        if is_one_tensor and cls.dtype == ms.float32:  # `torch.Tensor(x)` keeps any dtype
            return args[0]
        return new(cls, *args, **options)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, ms.Tensor) and value.dtype == cls.dtype


class FloatTensor(metaclass=_LegacyType):
    dtype = ms.float32


class DoubleTensor(metaclass=_LegacyType):
    dtype = ms.float64


class HalfTensor(metaclass=_LegacyType):
    dtype = ms.float16


class BFloat16Tensor(metaclass=_LegacyType):
    dtype = ms.bfloat16


class LongTensor(metaclass=_LegacyType):
    dtype = ms.int64


class IntTensor(metaclass=_LegacyType):
    dtype = ms.int32


class ShortTensor(metaclass=_LegacyType):
    dtype = ms.int16


class CharTensor(metaclass=_LegacyType):
    dtype = ms.int8


class ByteTensor(metaclass=_LegacyType):
    dtype = ms.uint8


class BoolTensor(metaclass=_LegacyType):
    dtype = ms.bool_


def full(size: Any, fill_value: Any, **options: Any) -> ms.Tensor:
    value = as_number(fill_value)
    implied = dtype_of_number(value)
    return with_options(ms.Tensor(np.full(as_shape(size), value)).to(dtype_of(options.get("dtype"), implied)), options)


def zeros(*sizes: Any, size: Any = None, dtype: Any = None, **options: Any) -> ms.Tensor:
    return with_options(ops.zeros(as_shape(sizes if size is None else size), dtype_of(dtype, ms.float32)), options)


def ones(*sizes: Any, size: Any = None, dtype: Any = None, **options: Any) -> ms.Tensor:
    return with_options(ops.ones(as_shape(sizes if size is None else size), dtype_of(dtype, ms.float32)), options)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any) -> ms.Tensor:
    if end is None:
        start, end = 0, start
    bounds = [as_number(start), as_number(end), as_number(step)]
    implied = ms.float32 if any(isinstance(value, float) for value in bounds) else ms.int64
    return with_options(ms.Tensor(np.arange(*bounds)), {"dtype": dtype_of(dtype, implied), **options})


def inclusive_range(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any) -> ms.Tensor:
    if end is None:
        start, end = 0, start
    start, end, step = map(as_number, (start, end, step))
    count = int((end - start) / step) + 1
    return _from_array(start + step * np.arange(count), dtype, options)


def _from_array(array: Any, dtype: Any, options: dict[str, Any]) -> ms.Tensor:
    implied = ms.complex64 if np.iscomplexobj(array) else ms.float32
    return with_options(ms.Tensor(array), {"dtype": dtype_of(dtype, implied), **options})


def linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None, **options: Any) -> ms.Tensor:
    bounds = [as_number(start), as_number(end)]
    wanted = dtype_of(dtype, ms.float32)
    if not (wanted.is_floating_point or wanted.is_complex):
        bounds = [int(bound) for bound in bounds]
    return _from_array(np.linspace(*bounds, int(steps)), dtype, options)


def logspace(start: Any, end: Any, steps: Any, base: float = 10.0, *, dtype: Any = None, **options: Any) -> ms.Tensor:
    return _from_array(np.logspace(as_number(start), as_number(end), int(steps), base=base), dtype, options)
