"""Activations that MindSpore lacks, or whose values or gradients differ there."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops


def elu(input: ms.Tensor, alpha: float = 1.0, inplace: bool = False) -> ms.Tensor:
    return ops.where(input > 0, input, float(alpha) * ops.elu(input))


class ELU(nn.ELU):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return elu(input, self.alpha)


def selu(input: ms.Tensor, inplace: bool = False) -> ms.Tensor:
    """The gradient of ops.selu is wrong on CPU."""
    return 1.0507009873554805 * elu(input, 1.6732632423543772)


class SELU(nn.SeLU):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return selu(input)


def mish(input: ms.Tensor, inplace: bool = False) -> ms.Tensor:
    """ops.mish overflows to NaN on large inputs."""
    is_large = input > 20
    return ops.where(is_large, input, ops.mish(input.masked_fill(is_large, 0.0)))


class Mish(nn.Mish):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return mish(input)


class Softplus(nn.Cell):
    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return ops.softplus(input, self.beta, self.threshold)


class LogSigmoid(nn.LogSigmoid):
    """The stock layer overflows on large negative inputs."""

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return -ops.softplus(-input)


def rrelu(
    input: ms.Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> ms.Tensor:
    share = ops.rand(input.shape, dtype=input.dtype) if training else 0.5
    return ops.where(input > 0, input, input * (lower + (upper - lower) * share))


class RReLU(nn.RReLU):
    """The stock layer stays random in eval mode."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        nn.Cell.__init__(self)
        self.lower, self.upper, self.inplace = lower, upper, inplace

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return rrelu(input, self.lower, self.upper, self.training)


class PReLU(nn.PReLU):
    def __init__(self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None) -> None:
        super().__init__(int(num_parameters), float(init))
        self.num_parameters, self.init = num_parameters, init
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.w.set_data(ops.ones_like(self.w) * self.init)


def _axis(input: ms.Tensor, dim: int | None) -> int:
    """Without `dim`, PyTorch chooses by rank."""
    return int(dim) if dim is not None else 0 if input.ndim in (0, 1, 3) else 1


def nn_softmax(input: ms.Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> ms.Tensor:
    return ops.softmax(input, _axis(input, dim), dtype=dtype)


def nn_log_softmax(input: ms.Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> ms.Tensor:
    return ops.log_softmax(input if dtype is None else input.to(dtype), _axis(input, dim))


def softmin(input: ms.Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> ms.Tensor:
    return nn_softmax(-input, dim, dtype=dtype)


class _AlongAxis:
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class Softmax(_AlongAxis, nn.Softmax):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return nn_softmax(input, self.dim)


class LogSoftmax(_AlongAxis, nn.LogSoftmax):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return nn_log_softmax(input, self.dim)


class Softmin(_AlongAxis, nn.Softmin):
    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return softmin(input, self.dim)


def gumbel_softmax(
    logits: ms.Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> ms.Tensor:
    noise = -ops.log(-ops.log(ops.rand(logits.shape).clamp(1e-20, 1 - 1e-7)))
    soft = ops.softmax((logits + noise.to(logits.dtype)) / tau, dim)
    if not hard:
        return soft
    positions = ops.arange(soft.shape[dim]).reshape((-1,) + (1,) * (soft.ndim - 1 - dim % soft.ndim))
    return (ops.argmax(soft, dim, True) == positions).to(soft.dtype) - ops.stop_gradient(soft) + soft
