"""Random tensors and random fills, with PyTorch's distributions and dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Union

import mindspore as ms
import numpy as np
from mindspore import ops

from .casting import dtype_of
from .compiled_layers import is_compiling
from .creation import as_number, as_shape, with_options
from .in_place import assign
from .seeding import numpy_generator

_Shape = Union[int, Sequence[int]]
_Value = Union[ms.Tensor, float]

_SIGNIFICANT_BITS = {ms.float64: 53, ms.float32: 24, ms.float16: 11, ms.bfloat16: 8}


def _drawn(array: np.ndarray, dtype: ms.Type, options: dict[str, Any]) -> ms.Tensor:
    """`dtype` holds unless the options name another."""
    return with_options(ms.Tensor(np.asarray(array)), {**options, "dtype": dtype_of(options.get("dtype"), dtype)})


def _values(value: _Value) -> Any:
    return value.double().asnumpy() if isinstance(value, ms.Tensor) else value


def _draws_in_graph(generator: object) -> bool:
    """There the commonest draws are MindSpore's operators, and `numpy_generator` raises for the others."""
    return is_compiling() and generator is None


def _unit_interval(shape: tuple[int, ...], dtype: ms.Type | None, generator: object) -> np.ndarray:
    """Multiples of the dtype's precision, so that no value is rounded up to 1."""
    steps = 2 ** _SIGNIFICANT_BITS.get(dtype, _SIGNIFICANT_BITS[ms.float32])
    return numpy_generator(generator).integers(steps, size=shape) / steps


def rand(*sizes: _Shape, size: _Shape | None = None, generator: object = None, **options: Any) -> ms.Tensor:
    shape = as_shape(sizes if size is None else size)
    if _draws_in_graph(generator):
        return with_options(ops.rand(shape), options)
    return _drawn(_unit_interval(shape, dtype_of(options.get("dtype")), generator), ms.float32, options)


def randn(*sizes: _Shape, size: _Shape | None = None, generator: object = None, **options: Any) -> ms.Tensor:
    shape = as_shape(sizes if size is None else size)
    is_complex = dtype_of(options.get("dtype"), ms.float32).is_complex
    if _draws_in_graph(generator) and not is_complex:
        return with_options(ops.randn(shape), options)
    source = numpy_generator(generator)
    return _drawn(_complex_normal(source, shape) if is_complex else source.standard_normal(shape), ms.float32, options)


def _complex_normal(source: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return (source.standard_normal(shape) + 1j * source.standard_normal(shape)) / np.sqrt(2)


def rand_like(input: ms.Tensor, *, dtype: ms.Type | None = None, **options: Any) -> ms.Tensor:
    return rand(input.shape, dtype=dtype_of(dtype, input.dtype), **options)


def randn_like(input: ms.Tensor, *, dtype: ms.Type | None = None, **options: Any) -> ms.Tensor:
    return randn(input.shape, dtype=dtype_of(dtype, input.dtype), **options)


def randint(*args: Any, generator: object = None, **options: Any) -> ms.Tensor:
    """Takes `high, size` or `low, high, size`."""
    named = [options.pop(name) for name in ("low", "high", "size") if name in options]
    *bounds, size = [*args, *named]
    values = numpy_generator(generator).integers(*[int(bound) for bound in bounds], size=as_shape(size))
    return _drawn(values, ms.int64, options)


def randint_like(input: ms.Tensor, *bounds: int, dtype: ms.Type | None = None, **options: Any) -> ms.Tensor:
    return randint(*bounds, size=input.shape, dtype=dtype_of(dtype, input.dtype), **options)


def randperm(n: int, *, generator: object = None, **options: Any) -> ms.Tensor:
    """ops.randperm gives the same order on every call."""
    return _drawn(numpy_generator(generator).permutation(int(n)), ms.int64, options)


def bernoulli(input: ms.Tensor, p: _Value | None = None, *, generator: object = None) -> ms.Tensor:
    """ops.bernoulli ignores the values of its input."""
    if _draws_in_graph(generator):
        return ops.stop_gradient(ops.rand(input.shape) < (input if p is None else p)).to(input.dtype)
    chances = _values(input if p is None else p)
    if not np.all((chances >= 0) & (chances <= 1)):
        raise RuntimeError("bernoulli needs probabilities between 0 and 1")
    return _drawn(numpy_generator(generator).random(input.shape) < chances, input.dtype, {})


def multinomial(
    input: ms.Tensor, num_samples: int, replacement: bool = False, *, generator: object = None
) -> ms.Tensor:
    """Without replacement, ops.multinomial can draw a category whose weight is zero."""
    weights = _values(input)
    source = numpy_generator(generator)
    count = int(num_samples)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and (weights.sum(-1) > 0).all()):
        raise RuntimeError("multinomial needs finite weights, none negative and not all zero")
    if replacement:
        rows = [source.choice(len(row), count, p=row / row.sum()) for row in np.atleast_2d(weights)]
        return _drawn(np.reshape(rows, (*input.shape[:-1], count)), ms.int64, {})
    if count > input.shape[-1]:
        raise RuntimeError(f"cannot draw {count} of {input.shape[-1]} categories without replacement")
    # Each category is a clock that rings after an exponential wait; the first to ring are drawn.
    order = np.argsort(-weights / source.exponential(size=weights.shape))
    return _drawn(order[..., :count].copy(), ms.int64, {})


def normal(
    mean: _Value = 0.0, std: _Value = 1.0, size: _Shape | None = None, *, generator: object = None, **options: Any
) -> ms.Tensor:
    tensors = [value for value in (mean, std) if isinstance(value, ms.Tensor)]
    dtype = tensors[0].dtype if tensors else ms.float32
    shape = None if size is None else as_shape(size)
    return _drawn(numpy_generator(generator).normal(_values(mean), _values(std), shape), dtype, options)


def poisson(input: ms.Tensor, generator: object = None) -> ms.Tensor:
    return _drawn(numpy_generator(generator).poisson(_values(input)), input.dtype, {})


def binomial(count: ms.Tensor, prob: ms.Tensor, generator: object = None) -> ms.Tensor:
    return _drawn(numpy_generator(generator).binomial(_values(count).astype(np.int64), _values(prob)), count.dtype, {})


def _filled(tensor: ms.Tensor, array: np.ndarray) -> ms.Tensor:
    return assign(tensor, ms.Tensor(np.asarray(array)))


def normal_(tensor: ms.Tensor, mean: _Value = 0.0, std: _Value = 1.0, *, generator: object = None) -> ms.Tensor:
    if _draws_in_graph(generator):
        return assign(tensor, ops.randn(tensor.shape) * std + mean)
    return _filled(tensor, numpy_generator(generator).normal(as_number(mean), as_number(std), tensor.shape))


def uniform_(
    tensor: ms.Tensor, low: _Value = 0.0, to: _Value = 1.0, *, generator: object = None, **named: Any
) -> ms.Tensor:
    """PyTorch calls the lower bound `from`, which only `named` can take."""
    if _draws_in_graph(generator) and not named:
        return assign(tensor, ops.rand(tensor.shape) * (to - low) + low)
    low = as_number(named.pop("from", low))
    high = as_number(to)
    if named:
        raise TypeError(f"uniform_() got an unexpected keyword argument {min(named)!r}")
    return _filled(tensor, low + (high - low) * _unit_interval(tensor.shape, tensor.dtype, generator))


def bernoulli_(tensor: ms.Tensor, p: _Value = 0.5, *, generator: object = None) -> ms.Tensor:
    return assign(tensor, bernoulli(tensor, p, generator=generator))


def _integer_limit(tensor: ms.Tensor) -> int:
    """The dtype holds every integer from 0 to below this."""
    unsigned_bits = {ms.uint8: 8, ms.bool_: 1}
    signed_bits = 8 * tensor.itemsize - 1
    return 1 << (_SIGNIFICANT_BITS | unsigned_bits).get(tensor.dtype, signed_bits)


def random_(
    tensor: ms.Tensor, *bounds: int | None, to: int | None = None, generator: object = None, **named: int
) -> ms.Tensor:
    """Takes `to`, `from, to`, or nothing, which means every integer that the dtype holds exactly."""
    low: int | None = named.get("from", 0)
    if len(bounds) == 2:
        low, to = bounds
    elif bounds and to is not None:
        low = bounds[0]
    elif bounds:
        to = bounds[0]
    high = _integer_limit(tensor) if to is None else int(to)
    return _filled(tensor, numpy_generator(generator).integers(int(low or 0), high, size=tensor.shape))


def exponential_(tensor: ms.Tensor, lambd: float = 1.0, *, generator: object = None) -> ms.Tensor:
    return _filled(tensor, numpy_generator(generator).exponential(1 / lambd, tensor.shape))


def log_normal_(tensor: ms.Tensor, mean: float = 1.0, std: float = 2.0, *, generator: object = None) -> ms.Tensor:
    return _filled(tensor, numpy_generator(generator).lognormal(mean, std, tensor.shape))


def cauchy_(tensor: ms.Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: object = None) -> ms.Tensor:
    return _filled(tensor, median + sigma * numpy_generator(generator).standard_cauchy(tensor.shape))


def geometric_(tensor: ms.Tensor, p: float, *, generator: object = None) -> ms.Tensor:
    return _filled(tensor, numpy_generator(generator).geometric(p, tensor.shape))
