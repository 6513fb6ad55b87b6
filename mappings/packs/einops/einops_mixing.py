"""einops' EinMix. Its own base class reads the pattern, and calls the two `_create` methods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
from einops.layers._einmix import _EinmixMixin
from mindspore import nn
from ms_compat import einsum

from .einops_backend import Rearrange


def _uniform_parameter(shape: Sequence[int], bound: float) -> ms.Parameter:
    return ms.Parameter(ms.Tensor(np.random.uniform(-bound, bound, shape), ms.float32))


def _rearranging(pattern: str | None, lengths: dict[str, int] | None) -> Rearrange | None:
    return None if pattern is None else Rearrange(pattern, **(lengths or {}))


class EinMix(_EinmixMixin, nn.Cell):
    def _create_parameters(self, weight_shape: Any, weight_bound: float, bias_shape: Any, bias_bound: float) -> None:
        self.weight = _uniform_parameter(weight_shape, weight_bound)
        self.bias = None if bias_shape is None else _uniform_parameter(bias_shape, bias_bound)

    def _create_rearrange_layers(self, before: Any, lengths_before: Any, after: Any, lengths_after: Any) -> None:
        self.pre_rearrange = _rearranging(before, lengths_before)
        self.post_rearrange = _rearranging(after, lengths_after)

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        x = input if self.pre_rearrange is None else self.pre_rearrange(input)
        x = einsum(self.einsum_pattern, x, self.weight)
        if self.bias is not None:
            x = x + self.bias
        return x if self.post_rearrange is None else self.post_rearrange(x)
