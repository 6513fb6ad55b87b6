"""What all distributions share, and distributions made from others."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .grad_mode import no_grad


def broadcast_all(*values: Any) -> tuple[ms.Tensor, ...]:
    dtype = next((value.dtype for value in values if isinstance(value, ms.Tensor)), ms.float32)
    dtype = dtype if dtype in (ms.float16, ms.float64) else ms.float32
    tensors = [value if isinstance(value, ms.Tensor) else ms.tensor(value, dtype) for value in values]
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(tensor if tensor.shape == shape else tensor.broadcast_to(shape) for tensor in tensors)


def _sum_last(values: ms.Tensor, count: int) -> ms.Tensor:
    return values.sum(tuple(range(-count, 0))) if count else values


class Distribution:
    """mindspore.nn.probability has other arguments and methods, and no reparameterised samples."""

    has_rsample = False
    variance: Any

    def __init__(self, batch_shape: Any = (), event_shape: Any = (), validate_args: Any = None) -> None:
        self.batch_shape, self.event_shape = tuple(batch_shape), tuple(event_shape)
        self._validate_args = validate_args is None or validate_args

    def _require(self, holds: ms.Tensor, what: str) -> None:
        if self._validate_args and not holds.all():
            raise ValueError(f"{type(self).__name__} expects {what}")

    def _extended_shape(self, sample_shape: Any = ()) -> tuple[int, ...]:
        return (*(int(size) for size in sample_shape), *self.batch_shape, *self.event_shape)

    def _noise(self, draw: Any, sample_shape: Any) -> ms.Tensor:
        shape = self._extended_shape(sample_shape)
        return draw(shape or (1,)).reshape(shape)

    @property
    def stddev(self) -> ms.Tensor:
        return self.variance.sqrt()

    def rsample(self, sample_shape: Any = ()) -> ms.Tensor:
        raise NotImplementedError(f"{type(self).__name__}.rsample is not ported")

    def sample(self, sample_shape: Any = ()) -> ms.Tensor:
        return ops.stop_gradient(self.rsample(sample_shape))

    def sample_n(self, n: int) -> ms.Tensor:
        return self.sample((n,))

    def _divergence(self, other: Any) -> ms.Tensor:
        raise NotImplementedError(f"kl_divergence is not ported for {type(self).__name__}")


def kl_divergence(p: Distribution, q: Distribution) -> ms.Tensor:
    if type(p)._divergence is not type(q)._divergence:
        raise NotImplementedError(f"kl_divergence is not ported for {type(p).__name__} and {type(q).__name__}")
    return p._divergence(q)


class Independent(Distribution):
    def __init__(self, base_distribution: Any, reinterpreted_batch_ndims: int, validate_args: Any = None) -> None:
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        shape, cut = base_distribution._extended_shape(), len(base_distribution.batch_shape) - reinterpreted_batch_ndims
        if cut < 0:
            raise ValueError("Expected reinterpreted_batch_ndims <= len(base_distribution.batch_shape)")
        super().__init__(shape[:cut], shape[cut:], validate_args)
        self.has_rsample = base_distribution.has_rsample

    def __getattr__(self, name: str) -> Any:
        if name not in ("mean", "mode", "variance"):
            raise AttributeError(name)
        return getattr(self.base_dist, name)

    def sample(self, sample_shape: Any = ()) -> ms.Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Any = ()) -> ms.Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return _sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> ms.Tensor:
        return _sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def _divergence(self, other: Any) -> ms.Tensor:
        if other.reinterpreted_batch_ndims != self.reinterpreted_batch_ndims:
            raise NotImplementedError("kl_divergence needs events of the same rank")
        return _sum_last(kl_divergence(self.base_dist, other.base_dist), self.reinterpreted_batch_ndims)


class _Bijection:
    """Acts on each element. With a cache, the inverse of the last result is its exact input."""

    _call: Any
    _inverse: Any

    def __init__(self, cache_size: int = 0) -> None:
        self._cache_size, self._cached = cache_size, (None, None)

    def __call__(self, x: ms.Tensor) -> ms.Tensor:
        y = self._call(x)
        self._cached = (x, y) if self._cache_size else (None, None)
        return y

    def inv(self, y: ms.Tensor) -> ms.Tensor:
        return self._cached[0] if y is self._cached[1] else self._inverse(y)


class ExpTransform(_Bijection):
    def _call(self, x: ms.Tensor) -> ms.Tensor:
        return x.exp()

    def _inverse(self, y: ms.Tensor) -> ms.Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: ms.Tensor, y: ms.Tensor) -> ms.Tensor:
        return x


class SigmoidTransform(_Bijection):
    def _call(self, x: ms.Tensor) -> ms.Tensor:
        return ops.sigmoid(x).clamp(2.0**-126, 1 - 2.0**-23)

    def _inverse(self, y: ms.Tensor) -> ms.Tensor:
        y = y.clamp(2.0**-126, 1 - 2.0**-23)
        return y.log() - ops.log1p(-y)

    def log_abs_det_jacobian(self, x: ms.Tensor, y: ms.Tensor) -> ms.Tensor:
        return -ops.softplus(-x) - ops.softplus(x)


class TanhTransform(_Bijection):
    def _call(self, x: ms.Tensor) -> ms.Tensor:
        return 2 * ops.sigmoid(2 * x) - 1  # closer than ops.tanh, whose error the inverse would magnify

    def _inverse(self, y: ms.Tensor) -> ms.Tensor:
        return 0.5 * (ops.log1p(y) - ops.log1p(-y))

    def log_abs_det_jacobian(self, x: ms.Tensor, y: ms.Tensor) -> ms.Tensor:
        return 2 * (0.6931471805599453 - x - ops.softplus(-2 * x))


class AffineTransform(_Bijection):
    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        if event_dim:
            raise NotImplementedError("AffineTransform is ported for event_dim=0 only; wrap the result in Independent")
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale

    def _call(self, x: ms.Tensor) -> ms.Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: ms.Tensor) -> ms.Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: ms.Tensor, y: ms.Tensor) -> ms.Tensor:
        return broadcast_all(self.scale, x)[0].abs().log()


class TransformedDistribution(Distribution):
    def __init__(self, base_distribution: Any, transforms: Any, validate_args: Any = None) -> None:
        super().__init__(base_distribution.batch_shape, base_distribution.event_shape, validate_args)
        self.base_dist, self.has_rsample = base_distribution, base_distribution.has_rsample
        self.transforms = transforms if isinstance(transforms, list) else [transforms]

    def _transformed(self, value: ms.Tensor) -> ms.Tensor:
        for transform in self.transforms:
            value = transform(value)
        return value

    def sample(self, sample_shape: Any = ()) -> ms.Tensor:
        with no_grad():
            return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Any = ()) -> ms.Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        total: Any = 0.0
        for transform in reversed(self.transforms):
            before = transform.inv(value)
            total, value = (
                total - _sum_last(transform.log_abs_det_jacobian(before, value), len(self.event_shape)),
                before,
            )
        return total + self.base_dist.log_prob(value)
