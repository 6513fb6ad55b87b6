"""New tensors, with PyTorch's dtypes."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import dtype_of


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
    result = result if dtype == result.dtype else result.to(dtype)
    if options.get("requires_grad"):
        result.requires_grad_()
    return result


def _nested(data: Any) -> Any:
    if isinstance(data, ms.Tensor):
        return data.tolist()
    return [_nested(item) for item in data] if isinstance(data, (list, tuple, range)) else data


def tensor(data: Any, dtype: Any = None, **options: Any) -> ms.Tensor:
    """A copy with no gradient, also of a tensor or a range."""
    dtype = dtype_of(dtype)
    if isinstance(data, ms.Tensor):
        return with_options(ops.stop_gradient(data).copy(), {"dtype": dtype, **options})
    first = data
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    array = np.array(_nested(data))
    if isinstance(first, ms.Tensor) and dtype is None and array.dtype.kind == first.asnumpy().dtype.kind:
        dtype = first.dtype
    elif not isinstance(first, (np.ndarray, np.generic)) and dtype is None:
        dtype = {"f": ms.float32, "c": ms.complex64}.get(array.dtype.kind)
    return with_options(ms.Tensor(array), {"dtype": dtype, **options})


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> ms.Tensor:
    if isinstance(data, np.ndarray) and data.flags.c_contiguous:
        data = ms.Tensor.from_numpy(data)
    return with_options(data, {"dtype": dtype}) if isinstance(data, ms.Tensor) else tensor(data, dtype)


def asarray(obj: Any, *, dtype: Any = None, copy: bool | None = None, **options: Any) -> ms.Tensor:
    result = as_tensor(obj, dtype)
    return with_options(ms.Tensor.copy(result) if copy else result, options)


def from_dlpack(ext_tensor: Any) -> ms.Tensor:
    """Another library's memory is copied."""
    if isinstance(ext_tensor, ms.Tensor):
        return ops.stop_gradient(ext_tensor)
    if not hasattr(ext_tensor, "__dlpack__"):  # a bare capsule, which NumPy takes only from an object
        capsule = ext_tensor
        ext_tensor = type("Source", (), {"__dlpack__": lambda *args, **kwargs: capsule})()
    return ms.Tensor(np.from_dlpack(ext_tensor))


def new_tensor(like: ms.Tensor, data: Any, dtype: Any = None, **options: Any) -> ms.Tensor:
    return tensor(data, dtype_of(dtype, like.dtype), **options)


def new(like: Any, *args: Any, size: Any = None, data: Any = None, device: Any = None) -> ms.Tensor:
    """The legacy constructors take data or sizes. A shape is a plain tuple here, so a tuple of integers is a size."""
    given = data if data is not None else args[0] if len(args) == 1 else None
    is_size = isinstance(given, tuple) and data is None and all(isinstance(n, int) and n >= 0 for n in given)
    if isinstance(given, ms.Tensor) and given.ndim:
        return given
    if isinstance(given, (list, tuple, range, np.ndarray)) and not is_size:
        return tensor(given, like.dtype)
    return ops.zeros(as_shape(size if size is not None else args or 0), like.dtype)


class _LegacyType(type):
    """Builds tensors of one dtype, and is their class for isinstance()."""

    dtype: Any

    def __call__(cls, *args: Any, **options: Any) -> ms.Tensor:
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
    implied = ms.complex64 if isinstance(value, complex) else ms.tensor(value).dtype
    dtype = dtype_of(options.pop("dtype", None), implied)
    return with_options(ms.Tensor(np.full(as_shape(size), value)).to(dtype), options)


def zeros(*sizes: Any, size: Any = None, dtype: Any = None, **options: Any) -> ms.Tensor:
    return with_options(ops.zeros(as_shape(sizes if size is None else size), dtype_of(dtype, ms.float32)), options)


def ones(*sizes: Any, size: Any = None, dtype: Any = None, **options: Any) -> ms.Tensor:
    return with_options(ops.ones(as_shape(sizes if size is None else size), dtype_of(dtype, ms.float32)), options)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any) -> ms.Tensor:
    bounds = [as_number(value) for value in ((0, start, step) if end is None else (start, end, step))]
    implied = ms.float32 if any(isinstance(value, float) for value in bounds) else ms.int64
    return with_options(ms.Tensor(np.arange(*bounds)), {"dtype": dtype_of(dtype, implied), **options})


def inclusive_range(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any) -> ms.Tensor:
    start, end, step = map(as_number, (0, start, step) if end is None else (start, end, step))
    return _from_array(start + step * np.arange(int((end - start) / step) + 1), dtype, options)


def _from_array(array: Any, dtype: Any, options: dict[str, Any]) -> ms.Tensor:
    implied = ms.complex64 if np.iscomplexobj(array) else ms.float32
    return with_options(ms.Tensor(array), {"dtype": dtype_of(dtype, implied), **options})


def linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None, **options: Any) -> ms.Tensor:
    bounds = [as_number(start), as_number(end)]
    if not (dtype is None or dtype_of(dtype).is_floating_point or dtype_of(dtype).is_complex):
        bounds = [int(bound) for bound in bounds]
    return _from_array(np.linspace(*bounds, int(steps)), dtype, options)


def logspace(start: Any, end: Any, steps: Any, base: float = 10.0, *, dtype: Any = None, **options: Any) -> ms.Tensor:
    return _from_array(np.logspace(as_number(start), as_number(end), int(steps), base=base), dtype, options)
