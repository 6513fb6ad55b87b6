"""What all distributions share, and distributions made from others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable, Union

import mindspore as ms
import numpy as np
from mindspore import ops

from .empty_tensors import sum_of
from .exponentials import log1p, softplus, tanh
from .grad_mode import no_grad
from .python_numbers import number_for

Tensorish = Union[ms.Tensor, float]

# The float32 numbers next to 0 and 1, as PyTorch's sigmoid transform clamps to them.
_ABOVE_ZERO = 2.0**-126
_BELOW_ONE = 1 - 2.0**-23


def broadcast_all(*values: Tensorish) -> tuple[ms.Tensor, ...]:
    """Numbers take the dtype of the first tensor."""
    dtypes = [value.dtype for value in values if isinstance(value, ms.Tensor)]
    dtype = dtypes[0] if dtypes and dtypes[0] in (ms.float16, ms.float64) else ms.float32
    tensors = [value if isinstance(value, ms.Tensor) else ms.tensor(value, dtype) for value in values]
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(tensor if tensor.shape == shape else tensor.broadcast_to(shape) for tensor in tensors)


def _sum_last(values: ms.Tensor, count: int) -> ms.Tensor:
    return sum_of(values, tuple(range(-count, 0))) if count else values


class Distribution:
    """mindspore.nn.probability has other arguments and methods, and no reparameterised samples."""

    has_rsample = False
    _validates_by_default = True

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape = tuple(batch_shape)
        self.event_shape = tuple(event_shape)
        self._validate_args = self._validates_by_default if validate_args is None else validate_args

    def _require(self, holds: ms.Tensor, what: str) -> None:
        if self._validate_args and holds.numel() and not holds.all():
            raise ValueError(f"{type(self).__name__} expects {what}")

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> tuple[int, ...]:
        return (*(int(size) for size in sample_shape), *self.batch_shape, *self.event_shape)

    def _noise(self, draw: Callable[[tuple[int, ...]], ms.Tensor], sample_shape: Sequence[int]) -> ms.Tensor:
        """MindSpore's random operators take no empty shape."""
        shape = self._extended_shape(sample_shape)
        return draw(shape or (1,)).reshape(shape)

    @property
    def variance(self) -> ms.Tensor:
        raise NotImplementedError(f"{type(self).__name__}.variance is not ported")

    @property
    def stddev(self) -> ms.Tensor:
        return self.variance.sqrt()

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        raise NotImplementedError(f"{type(self).__name__}.rsample is not ported")

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return ops.stop_gradient(self.rsample(sample_shape))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        raise NotImplementedError(f"{type(self).__name__}.log_prob is not ported")

    def entropy(self) -> ms.Tensor:
        raise NotImplementedError(f"{type(self).__name__}.entropy is not ported")

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        Distribution._validates_by_default = bool(value)

    def sample_n(self, n: int) -> ms.Tensor:
        return self.sample((n,))

    def _divergence(self, other: Any) -> ms.Tensor:
        """From another distribution of the same class."""
        raise NotImplementedError(f"kl_divergence is not ported for {type(self).__name__}")


def kl_divergence(p: Distribution, q: Distribution) -> ms.Tensor:
    if type(p)._divergence is not type(q)._divergence:
        raise NotImplementedError(f"kl_divergence is not ported for {type(p).__name__} and {type(q).__name__}")
    return p._divergence(q)


class Independent(Distribution):
    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        shape = base_distribution._extended_shape()
        batch_rank = len(base_distribution.batch_shape) - reinterpreted_batch_ndims
        if batch_rank < 0:
            raise ValueError("Expected reinterpreted_batch_ndims <= len(base_distribution.batch_shape)")
        super().__init__(shape[:batch_rank], shape[batch_rank:], validate_args)
        self.has_rsample = base_distribution.has_rsample

    def __getattr__(self, name: str) -> Any:
        if name not in ("mean", "mode"):
            raise AttributeError(name)
        return getattr(self.base_dist, name)

    @property
    def variance(self) -> ms.Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return _sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> ms.Tensor:
        return _sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def _divergence(self, other: Independent) -> ms.Tensor:
        if other.reinterpreted_batch_ndims != self.reinterpreted_batch_ndims:
            raise NotImplementedError("kl_divergence needs events of the same rank")
        return _sum_last(kl_divergence(self.base_dist, other.base_dist), self.reinterpreted_batch_ndims)


class _Bijection:
    """Acts on each element. With a cache, the inverse of the last result is its exact input."""

    def __init__(self, cache_size: int = 0) -> None:
        self._cache_size = cache_size
        self._cached: tuple[ms.Tensor | None, ms.Tensor | None] = (None, None)

    def _call(self, x: ms.Tensor) -> ms.Tensor:
        raise NotImplementedError

    def _inverse(self, y: ms.Tensor) -> ms.Tensor:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: ms.Tensor, y: ms.Tensor) -> ms.Tensor:
        raise NotImplementedError

    def __call__(self, x: ms.Tensor) -> ms.Tensor:
        y = self._call(x)
        if self._cache_size:
            self._cached = (x, y)
        return y

    def inv(self, y: ms.Tensor) -> ms.Tensor:
        last_input, last_result = self._cached
        return last_input if y is last_result else self._inverse(y)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.forward_shape(shape)


class BijectiveTransform(_Bijection):
    """The base for an author's own transforms."""

    def __call__(self, x: ms.Tensor) -> ms.Tensor:
        if getattr(self, "event_dim", 0):
            raise NotImplementedError("a Transform is ported only if it acts on each element")
        return super().__call__(x)


class ExpTransform(_Bijection):
    def _call(self, x: ms.Tensor) -> ms.Tensor:
        return x.exp()

    def _inverse(self, y: ms.Tensor) -> ms.Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: ms.Tensor, y: ms.Tensor) -> ms.Tensor:
        return x


class SigmoidTransform(_Bijection):
    def _call(self, x: ms.Tensor) -> ms.Tensor:
        return ops.sigmoid(x).clamp(_ABOVE_ZERO, _BELOW_ONE)

    def _inverse(self, y: ms.Tensor) -> ms.Tensor:
        y = y.clamp(_ABOVE_ZERO, _BELOW_ONE)
        return y.log() - log1p(-y)

    def log_abs_det_jacobian(self, x: ms.Tensor, y: ms.Tensor) -> ms.Tensor:
        return -softplus(-x) - softplus(x)


class TanhTransform(_Bijection):
    def _call(self, x: ms.Tensor) -> ms.Tensor:
        return tanh(x)

    def _inverse(self, y: ms.Tensor) -> ms.Tensor:
        return 0.5 * (log1p(y) - log1p(-y))

    def log_abs_det_jacobian(self, x: ms.Tensor, y: ms.Tensor) -> ms.Tensor:
        return 2 * (number_for(x, math.log(2)) - x - softplus(-2 * x))


class AffineTransform(_Bijection):
    def __init__(self, loc: Tensorish, scale: Tensorish, event_dim: int = 0, cache_size: int = 0) -> None:
        if event_dim:
            raise NotImplementedError("AffineTransform is ported for event_dim=0 only; wrap the result in Independent")
        super().__init__(cache_size)
        self.loc = loc
        self.scale = scale

    def _call(self, x: ms.Tensor) -> ms.Tensor:
        return number_for(x, self.loc) + number_for(x, self.scale) * x

    def _inverse(self, y: ms.Tensor) -> ms.Tensor:
        return (y - number_for(y, self.loc)) / number_for(y, self.scale)

    def log_abs_det_jacobian(self, x: ms.Tensor, y: ms.Tensor) -> ms.Tensor:
        return broadcast_all(self.scale, x)[0].abs().log()

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return np.broadcast_shapes(tuple(shape), *(tensor.shape for tensor in broadcast_all(self.loc, self.scale)))


class TransformedDistribution(Distribution):
    def __init__(
        self,
        base_distribution: Distribution,
        transforms: _Bijection | list[_Bijection],
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(base_distribution.batch_shape, base_distribution.event_shape, validate_args)
        self.base_dist = base_distribution
        self.has_rsample = base_distribution.has_rsample
        self.transforms = transforms if isinstance(transforms, list) else [transforms]

    def _transformed(self, value: ms.Tensor) -> ms.Tensor:
        for transform in self.transforms:
            value = transform(value)
        return value

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        with no_grad():
            return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        stretch = 0.0
        for transform in reversed(self.transforms):
            before = transform.inv(value)
            stretch = stretch + _sum_last(transform.log_abs_det_jacobian(before, value), len(self.event_shape))
            value = before
        return self.base_dist.log_prob(value) - stretch
