"""Distributions over classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import mindspore as ms
import numpy as np
from mindspore import ops

from .distribution_bases import Distribution, Tensorish, broadcast_all
from .exponentials import log1p, log_softmax, softmax, softplus
from .ordering import argmax
from .python_numbers import number_for


def _clamped(probs: ms.Tensor) -> ms.Tensor:
    """One step of the dtype away from 0 and 1, so that logarithms are finite."""
    step = 2.0**-52 if probs.dtype == ms.float64 else 2.0**-23
    return probs.clamp(number_for(probs, step), number_for(probs, 1 - step))


def _only_one(probs: Tensorish | None, logits: Tensorish | None) -> ms.Tensor:
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return broadcast_all(logits if probs is None else probs)[0]


class Bernoulli(Distribution):
    def __init__(
        self, probs: Tensorish | None = None, logits: Tensorish | None = None, validate_args: bool | None = None
    ) -> None:
        given = _only_one(probs, logits)
        super().__init__(given.shape, (), validate_args)
        if probs is None:
            self.logits = given
            self._require(~given.isnan(), "logits that are not NaN")
        else:
            self.probs = given
            self._require((given >= 0) & (given <= 1), "probabilities from 0 to 1")

    @cached_property
    def probs(self) -> ms.Tensor:
        return ops.sigmoid(self.logits)

    @cached_property
    def logits(self) -> ms.Tensor:
        return _clamped(self.probs).log() - log1p(-_clamped(self.probs))

    @property
    def mean(self) -> ms.Tensor:
        return self.probs

    @property
    def mode(self) -> ms.Tensor:
        return (self.probs >= 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> ms.Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return (self._noise(ops.rand, sample_shape) < self.probs).to(self.probs.dtype)

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return -value * softplus(-self.logits) - (1 - value) * softplus(self.logits)

    def entropy(self) -> ms.Tensor:
        return -self.log_prob(self.probs).masked_fill(self.logits.isinf(), 0.0)

    def _divergence(self, other: Bernoulli) -> ms.Tensor:
        is_impossible = ((other.probs == 0) & (self.probs > 0)) | ((other.probs == 1) & (self.probs < 1))
        return (self.log_prob(self.probs) - other.log_prob(self.probs)).masked_fill(is_impossible, math.inf)


class Categorical(Distribution):
    def __init__(
        self, probs: Tensorish | None = None, logits: Tensorish | None = None, validate_args: bool | None = None
    ) -> None:
        given = _only_one(probs, logits)
        super().__init__(given.shape[:-1], (), validate_args)
        if probs is None:
            self.logits = log_softmax(given, -1)
            self._require(~self.logits.isnan(), "logits that give probabilities")
        else:
            self.probs = given / given.sum(-1, True)
            self._require(self.probs >= 0, "probabilities that sum to 1")
        self._num_events = given.shape[-1]

    @cached_property
    def probs(self) -> ms.Tensor:
        return softmax(self.logits, -1)

    @cached_property
    def logits(self) -> ms.Tensor:
        return _clamped(self.probs).log()

    @property
    def mode(self) -> ms.Tensor:
        return argmax(self.probs, -1)

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        step = 2.0**-24  # between two draws of ops.rand
        waits = -ops.rand((*sample_shape, *self.probs.shape)).clamp(step, 1 - step).log()
        return argmax(self.probs / waits, -1)  # the first of several exponential clocks to ring

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        self._require((value >= 0) & (value < self._num_events), f"classes below {self._num_events}")
        shape = np.broadcast_shapes(value.shape, self.batch_shape)
        classes = value.long().unsqueeze(-1).broadcast_to((*shape, 1))
        logits = self.logits.broadcast_to((*shape, self._num_events))
        return ops.gather_elements(logits, -1, classes).squeeze(-1)

    def entropy(self) -> ms.Tensor:
        return -(self.logits.masked_fill(self.logits == -math.inf, 0.0) * self.probs).sum(-1)

    def _divergence(self, other: Categorical) -> ms.Tensor:
        gaps, p, q = broadcast_all(self.logits - other.logits, self.probs, other.probs)
        terms = p * gaps.masked_fill((p == 0) | (q == 0), 0.0)
        return terms.masked_fill((p > 0) & (q == 0), math.inf).sum(-1)


class OneHotCategorical(Distribution):
    def __init__(
        self, probs: Tensorish | None = None, logits: Tensorish | None = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        self.probs = self.mean = self._categorical.probs
        self.logits = self._categorical.logits
        super().__init__(self.probs.shape[:-1], self.probs.shape[-1:], validate_args)

    def _one_hot(self, classes: ms.Tensor) -> ms.Tensor:
        return (classes.unsqueeze(-1) == ops.arange(self.event_shape[0])).to(self.probs.dtype)

    @property
    def mode(self) -> ms.Tensor:
        return self._one_hot(self._categorical.mode)

    @property
    def variance(self) -> ms.Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> ms.Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: ms.Tensor) -> ms.Tensor:
        return self._categorical.log_prob(argmax(value, -1))

    def entropy(self) -> ms.Tensor:
        return self._categorical.entropy()

    def _divergence(self, other: OneHotCategorical) -> ms.Tensor:
        return self._categorical._divergence(other._categorical)
