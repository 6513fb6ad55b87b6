"""Distributions over counts."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
from mindspore import ops

from .continuous_distributions import Gamma, times_log
from .discrete_distributions import Bernoulli, OneHotCategorical
from .distribution_bases import Distribution, Tensorish, broadcast_all
from .exponentials import log1p, softplus
from .random_tensors import binomial, poisson


class Poisson(Distribution):
    def __init__(self, rate: Tensorish, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require(self.rate >= 0, "a rate that is not negative")
        self.mean = self.rate

    @property
    def variance(self) -> ms.Tensor:
        return self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return poisson(self.rate.broadcast_to(self._extended_shape(sample_shape)))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return times_log(value, self.rate) - self.rate - ops.lgamma(value + 1)

    def _divergence(self, other: Poisson) -> ms.Tensor:
        return self.rate * (self.rate.log() - other.rate.log()) - self.rate + other.rate


class _Trials(Distribution):
    """Counts something in a series of Bernoulli trials."""

    def __init__(
        self,
        total_count: Tensorish = 1,
        probs: Tensorish | None = None,
        logits: Tensorish | None = None,
        validate_args: bool | None = None,
    ) -> None:
        trial = Bernoulli(probs, logits, validate_args)
        self.probs, self.logits, count = broadcast_all(trial.probs, trial.logits, total_count)
        self.total_count = count.to(self.probs.dtype)
        super().__init__(self.probs.shape, (), validate_args)

    def _log_chance(self, successes: Tensorish, failures: Tensorish) -> ms.Tensor:
        """Of one such series."""
        return -successes * softplus(-self.logits) - failures * softplus(self.logits)


class Binomial(_Trials):
    @property
    def mean(self) -> ms.Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> ms.Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        shape = self._extended_shape(sample_shape)
        return binomial(self.total_count.broadcast_to(shape), self.probs.broadcast_to(shape))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        failures = self.total_count - value
        orders = ops.lgamma(self.total_count + 1) - ops.lgamma(value + 1) - ops.lgamma(failures + 1)
        return orders + self._log_chance(value, failures)


class NegativeBinomial(_Trials):
    """The successes before `total_count` failures."""

    @property
    def mean(self) -> ms.Tensor:
        return self.total_count * self.logits.exp()

    @property
    def variance(self) -> ms.Tensor:
        return self.mean / ops.sigmoid(-self.logits)

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return poisson(Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        orders = ops.lgamma(self.total_count + value) - ops.lgamma(value + 1) - ops.lgamma(self.total_count)
        return orders + self._log_chance(value, self.total_count)


class Geometric(_Trials):
    """The failures before the first success."""

    def __init__(
        self, probs: Tensorish | None = None, logits: Tensorish | None = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(1, probs, logits, validate_args)

    @property
    def mean(self) -> ms.Tensor:
        return 1 / self.probs - 1

    @property
    def variance(self) -> ms.Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return NegativeBinomial(1, logits=-self.logits).sample(sample_shape)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        probs, value = broadcast_all(self.probs, value)
        return value * log1p(-probs.masked_fill(value == 0, 0.0)) + probs.log()


class Multinomial(Distribution):
    def __init__(
        self,
        total_count: int = 1,
        probs: ms.Tensor | None = None,
        logits: ms.Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._trial = OneHotCategorical(probs, logits, validate_args)
        super().__init__(self._trial.batch_shape, self._trial.event_shape, validate_args)
        self.total_count = total_count
        self.probs = self._trial.probs
        self.logits = self._trial.logits
        self.mean = self.probs * total_count

    @property
    def variance(self) -> ms.Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self._trial.sample((self.total_count, *sample_shape)).sum(0)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        logits, value = broadcast_all(self.logits, value)
        orders = ops.lgamma(value.sum(-1) + 1) - ops.lgamma(value + 1).sum(-1)
        return orders + (logits.masked_fill(value == 0, 0.0) * value).sum(-1)
