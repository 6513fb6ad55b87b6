"""Distributions over real numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import ops

from .distribution_bases import Distribution, ExpTransform, Tensorish, TransformedDistribution, broadcast_all
from .elementwise import ndtri
from .exponentials import expm1, log1p
from .python_numbers import number_for

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)
_SMALLEST_NORMAL = 2.0**-126  # of float32
_DRAW_STEP = 2.0**-24  # between two draws of ops.rand


def _inside_unit(shape: tuple[int, ...]) -> ms.Tensor:
    """Neither 0 nor 1, whose logarithms would not do."""
    return ops.rand(shape).clamp(_DRAW_STEP, 1 - _DRAW_STEP)


class _LocationAndScale(Distribution):
    has_rsample = True

    def __init__(self, loc: Tensorish, scale: Tensorish, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require((self.scale > 0) & ~self.loc.isnan(), "a positive scale and a loc that is not NaN")

    @property
    def mean(self) -> ms.Tensor:
        return self.loc

    @property
    def mode(self) -> ms.Tensor:
        return self.loc


class Normal(_LocationAndScale):
    @property
    def variance(self) -> ms.Tensor:
        return self.scale.square()

    @property
    def stddev(self) -> ms.Tensor:
        return self.scale

    def expand(self, batch_shape: Sequence[int]) -> Normal:
        return Normal(self.loc.broadcast_to(tuple(batch_shape)), self.scale, self._validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self.loc + self._noise(ops.randn, sample_shape).to(self.loc.dtype) * self.scale

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        deviations = (value - self.loc) / self.scale
        return -0.5 * deviations.square() - self.scale.log() - number_for(deviations, _HALF_LOG_TAU)

    def cdf(self, value: ms.Tensor) -> ms.Tensor:
        return 0.5 * (1 + ops.erf((value - self.loc) / self.scale / number_for(self.scale, math.sqrt(2))))

    def icdf(self, value: ms.Tensor) -> ms.Tensor:
        return self.loc + self.scale * ndtri(value)

    def entropy(self) -> ms.Tensor:
        return self.scale.log() + number_for(self.scale, 0.5 + _HALF_LOG_TAU)

    def _divergence(self, other: Normal) -> ms.Tensor:
        ratio = (self.scale / other.scale).square()
        return 0.5 * (ratio + ((self.loc - other.loc) / other.scale).square() - 1 - ratio.log())


class LogNormal(TransformedDistribution):
    def __init__(self, loc: Tensorish, scale: Tensorish, validate_args: bool | None = None) -> None:
        normal = Normal(loc, scale, validate_args)
        super().__init__(normal, ExpTransform(), validate_args)
        self.loc = normal.loc
        self.scale = normal.scale

    @property
    def mean(self) -> ms.Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def variance(self) -> ms.Tensor:
        return expm1(self.scale.square()) * self.mean.square()

    def entropy(self) -> ms.Tensor:
        return self.base_dist.entropy() + self.loc

    def _divergence(self, other: LogNormal) -> ms.Tensor:
        return self.base_dist._divergence(other.base_dist)


class Laplace(_LocationAndScale):
    @property
    def variance(self) -> ms.Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self.icdf(self._noise(_inside_unit, sample_shape).to(self.loc.dtype))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return -(2 * self.scale).log() - (value - self.loc).abs() / self.scale

    def cdf(self, value: ms.Tensor) -> ms.Tensor:
        return 0.5 - 0.5 * (value - self.loc).sign() * expm1(-(value - self.loc).abs() / self.scale)

    def icdf(self, value: ms.Tensor) -> ms.Tensor:
        return self.loc - self.scale * (value - 0.5).sign() * log1p(-2 * (value - 0.5).abs())

    def entropy(self) -> ms.Tensor:
        return 1 + (2 * self.scale).log()

    def _divergence(self, other: Laplace) -> ms.Tensor:
        ratio = self.scale / other.scale
        gap = (self.loc - other.loc).abs()
        return gap / other.scale + ratio * (-gap / self.scale).exp() - ratio.log() - 1


class Gumbel(_LocationAndScale):
    @property
    def mean(self) -> ms.Tensor:
        return self.loc + self.scale * number_for(self.scale, np.euler_gamma)

    @property
    def variance(self) -> ms.Tensor:
        return (self.scale * number_for(self.scale, math.pi)).square() / 6

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        waits = -self._noise(_inside_unit, sample_shape).log()
        return self.loc - self.scale * waits.log().to(self.loc.dtype)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        below = (self.loc - value) / self.scale
        return below - below.exp() - self.scale.log()

    def entropy(self) -> ms.Tensor:
        return self.scale.log() + number_for(self.scale, 1 + np.euler_gamma)


class Uniform(Distribution):
    has_rsample = True

    def __init__(self, low: Tensorish, high: Tensorish, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._require(self.low < self.high, "low < high")

    @property
    def mean(self) -> ms.Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> ms.Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self.icdf(self._noise(ops.rand, sample_shape).to(self.low.dtype))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        is_inside = (self.low <= value) & (value < self.high)
        return is_inside.to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: ms.Tensor) -> ms.Tensor:
        return ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)

    def icdf(self, value: ms.Tensor) -> ms.Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> ms.Tensor:
        return (self.high - self.low).log()


class Exponential(Distribution):
    has_rsample = True

    def __init__(self, rate: Tensorish, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require(self.rate > 0, "a positive rate")

    @property
    def mean(self) -> ms.Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> ms.Tensor:
        return self.mean.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return -self._noise(_inside_unit, sample_shape).log().to(self.rate.dtype) / self.rate

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return self.rate.log() - self.rate * value

    def entropy(self) -> ms.Tensor:
        return 1 - self.rate.log()

    def _divergence(self, other: Exponential) -> ms.Tensor:
        return other.rate / self.rate - (other.rate / self.rate).log() - 1


def _log_gamma_draws(concentration: ms.Tensor, shape: tuple[int, ...]) -> np.ndarray:
    """As logarithms, since draws at a small concentration underflow. Seeded from MindSpore's random stream."""
    source = np.random.default_rng((ops.rand(2) / _DRAW_STEP).long().numpy())
    alpha = concentration.numpy().astype(np.float64)
    return np.log(source.gamma(alpha + 1, size=shape)) - source.exponential(size=shape) / alpha


def times_log(factor: ms.Tensor, value: ms.Tensor) -> ms.Tensor:
    """0 log 0 is 0."""
    factor, value = broadcast_all(factor, value)
    return factor * value.masked_fill((factor == 0) & (value == 0), 1.0).log()


class Gamma(Distribution):
    def __init__(self, concentration: Tensorish, rate: Tensorish, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require((self.concentration > 0) & (self.rate > 0), "a positive concentration and rate")

    @property
    def mean(self) -> ms.Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> ms.Tensor:
        return self.mean / self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        draws = np.exp(_log_gamma_draws(self.concentration, self._extended_shape(sample_shape))) / self.rate.numpy()
        return ms.tensor(np.maximum(draws, _SMALLEST_NORMAL), self.rate.dtype)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        alpha = self.concentration
        return alpha * self.rate.log() + times_log(alpha - 1, value) - self.rate * value - ops.lgamma(alpha)

    def entropy(self) -> ms.Tensor:
        alpha = self.concentration
        return alpha - self.rate.log() + ops.lgamma(alpha) + (1 - alpha) * ops.digamma(alpha)


class Dirichlet(Distribution):
    def __init__(self, concentration: ms.Tensor, validate_args: bool | None = None) -> None:
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)
        self.concentration = concentration
        self._require(concentration > 0, "a positive concentration")

    @property
    def mean(self) -> ms.Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def variance(self) -> ms.Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1)

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        draws = _log_gamma_draws(self.concentration, self._extended_shape(sample_shape))
        draws = np.exp(draws - draws.max(-1, keepdims=True))
        shares = draws / draws.sum(-1, keepdims=True)
        return ms.tensor(shares.clip(_SMALLEST_NORMAL, 1 - _DRAW_STEP), self.concentration.dtype)

    def _log_normalizer(self) -> ms.Tensor:
        return ops.lgamma(self.concentration).sum(-1) - ops.lgamma(self.concentration.sum(-1))

    def _mean_log(self) -> ms.Tensor:
        return ops.digamma(self.concentration) - ops.digamma(self.concentration.sum(-1, True))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return times_log(self.concentration - 1, value).sum(-1) - self._log_normalizer()

    def entropy(self) -> ms.Tensor:
        return self._log_normalizer() - ((self.concentration - 1) * self._mean_log()).sum(-1)

    def _divergence(self, other: Dirichlet) -> ms.Tensor:
        gap = ((self.concentration - other.concentration) * self._mean_log()).sum(-1)
        return other._log_normalizer() - self._log_normalizer() + gap


class Beta(Distribution):
    def __init__(self, concentration1: Tensorish, concentration0: Tensorish, validate_args: bool | None = None) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        self._dirichlet = Dirichlet(ops.stack([self.concentration1, self.concentration0], -1), validate_args)
        super().__init__(self._dirichlet.batch_shape, (), validate_args)

    @property
    def mean(self) -> ms.Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> ms.Tensor:
        return self._dirichlet.variance[..., 0]

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self._dirichlet.sample(sample_shape)[..., 0]

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return self._dirichlet.log_prob(ops.stack([value, 1 - value], -1))

    def entropy(self) -> ms.Tensor:
        return self._dirichlet.entropy()

    def _divergence(self, other: Beta) -> ms.Tensor:
        return self._dirichlet._divergence(other._dirichlet)
