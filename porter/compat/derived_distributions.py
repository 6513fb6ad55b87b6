"""Distributions with heavy tails, and those that fold, mix or relax another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import mindspore as ms
from mindspore import ops

from .continuous_distributions import Gamma, Gumbel, Normal, Uniform
from .discrete_distributions import Bernoulli, Categorical, OneHotCategorical
from .distribution_bases import Distribution, SigmoidTransform, Tensorish, broadcast_all
from .exponentials import log1p, log_softmax, logsumexp, softmax, softplus
from .python_numbers import number_for


class Cauchy(Distribution):
    has_rsample = True

    def __init__(self, loc: Tensorish, scale: Tensorish, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require(self.scale > 0, "a positive scale")
        self._pi = number_for(self.loc, math.pi)

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self.icdf(self._noise(ops.rand, sample_shape).to(self.loc.dtype))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return -(self.scale * self._pi).log() - log1p(((value - self.loc) / self.scale).square())

    def cdf(self, value: ms.Tensor) -> ms.Tensor:
        return ops.atan((value - self.loc) / self.scale) / self._pi + 0.5

    def icdf(self, value: ms.Tensor) -> ms.Tensor:
        return self.loc + self.scale * ops.tan((value - 0.5) * self._pi)

    def entropy(self) -> ms.Tensor:
        return (4 * self.scale * self._pi).log()


class StudentT(Distribution):
    def __init__(
        self, df: Tensorish, loc: Tensorish = 0.0, scale: Tensorish = 1.0, validate_args: bool | None = None
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, (), validate_args)
        self._require((self.df > 0) & (self.scale > 0), "positive degrees of freedom and a positive scale")

    @property
    def mean(self) -> ms.Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def variance(self) -> ms.Tensor:
        finite = self.scale.square() * self.df / (self.df - 2)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        spread = (self.df / Chi2(self.df).sample(sample_shape)).sqrt()
        return Normal(self.loc, self.scale * spread).sample()

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        width = self.scale.log() + 0.5 * (self.df * number_for(self.df, math.pi)).log()
        normalizer = width + ops.lgamma(self.df / 2) - ops.lgamma((self.df + 1) / 2)
        return -(self.df + 1) / 2 * log1p(((value - self.loc) / self.scale).square() / self.df) - normalizer


class Chi2(Gamma):
    def __init__(self, df: Tensorish, validate_args: bool | None = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)
        self.df = 2 * self.concentration


class _Folded(Distribution):
    """The absolute value of a distribution that is symmetric about 0."""

    has_rsample = True
    _whole: type[Normal | Cauchy]

    def __init__(self, scale: Tensorish, validate_args: bool | None = None) -> None:
        self.base_dist = self._whole(0.0, scale, validate_args)
        self.scale = self.base_dist.scale
        super().__init__(self.scale.shape, (), validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self.base_dist.rsample(sample_shape).abs()

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        doubled = self.base_dist.log_prob(value) + number_for(self.scale, math.log(2))
        return doubled.masked_fill(value < 0, -math.inf)

    def entropy(self) -> ms.Tensor:
        return self.base_dist.entropy() - number_for(self.scale, math.log(2))


class HalfNormal(_Folded):
    _whole = Normal


class HalfCauchy(_Folded):
    _whole = Cauchy


class MixtureSameFamily(Distribution):
    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Any, validate_args: bool | None = None
    ) -> None:
        self.mixture_distribution = mixture_distribution
        self.component_distribution = component_distribution
        super().__init__(component_distribution.batch_shape[:-1], component_distribution.event_shape, validate_args)
        self._component_axis = -1 - len(self.event_shape)

    def _weighted(self, values: ms.Tensor, weights: ms.Tensor) -> ms.Tensor:
        weights = weights.reshape((*weights.shape, *[1] * len(self.event_shape)))
        return (values * weights).sum(self._component_axis)

    @property
    def mean(self) -> ms.Tensor:
        return self._weighted(self.component_distribution.mean, self.mixture_distribution.probs)

    @property
    def variance(self) -> ms.Tensor:
        components = self.component_distribution
        between = (components.mean - self.mean.unsqueeze(self._component_axis)).square()
        return self._weighted(components.variance + between, self.mixture_distribution.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        probs = self.mixture_distribution.probs.broadcast_to(self.component_distribution.batch_shape)
        chosen = OneHotCategorical(probs).sample(sample_shape)
        return self._weighted(self.component_distribution.sample(sample_shape), chosen)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        each = self.component_distribution.log_prob(value.unsqueeze(self._component_axis))
        return logsumexp(each + log_softmax(self.mixture_distribution.logits, -1), -1)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self.sample(sample_shape) + (self.probs - ops.stop_gradient(self.probs))


class RelaxedBernoulli(Distribution):
    has_rsample = True

    def __init__(
        self,
        temperature: Tensorish,
        probs: Tensorish | None = None,
        logits: Tensorish | None = None,
        validate_args: bool | None = None,
    ) -> None:
        exact = Bernoulli(probs, logits, validate_args)
        super().__init__(exact.batch_shape, (), validate_args)
        self.probs, self.logits = exact.probs, exact.logits
        (self.temperature,) = broadcast_all(temperature)

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        squash = SigmoidTransform()
        noise = squash.inv(Uniform(0.0, 1.0).sample(self._extended_shape(sample_shape)))
        return squash((self.logits + noise) / self.temperature)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        squash = SigmoidTransform()
        logit = squash.inv(value)
        gap = self.logits - logit * self.temperature
        return self.temperature.log() + gap - 2 * softplus(gap) - squash.log_abs_det_jacobian(logit, value)


class RelaxedOneHotCategorical(Distribution):
    has_rsample = True

    def __init__(
        self,
        temperature: Tensorish,
        probs: ms.Tensor | None = None,
        logits: ms.Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        exact = OneHotCategorical(probs, logits, validate_args)
        super().__init__(exact.batch_shape, exact.event_shape, validate_args)
        self.probs, self.logits = exact.probs, exact.logits
        (self.temperature,) = broadcast_all(temperature)

    def rsample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return softmax(Gumbel(self.logits, 1.0, False).rsample(sample_shape) / self.temperature, -1)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        (classes,) = self.event_shape
        scores = log_softmax(self.logits - value.log() * self.temperature, -1)
        constant = (classes - 1) * self.temperature.log() + number_for(scores, math.lgamma(classes))
        return (scores - value.log()).sum(-1) + constant
