"""Activations that MindSpore lacks, or whose values or gradients differ there."""

from __future__ import annotations

import mindspore as ms
from mindspore import nn, ops

from .exponentials import expm1, log_softmax, logsigmoid, softmax, softplus, tanh
from .python_numbers import number_for

# From "Self-Normalizing Neural Networks": they keep the mean at 0 and the variance at 1.
_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772


def elu(input: ms.Tensor, alpha: float = 1.0, inplace: bool = False) -> ms.Tensor:
    """ops.elu takes no alpha but 1."""
    is_positive = input > 0
    below_zero = expm1(input.masked_fill(is_positive, 0.0)) * number_for(input, float(alpha))
    return ops.where(is_positive, input, below_zero)


class ELU(nn.ELU):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha = alpha
        self.inplace = inplace

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return elu(input, self.alpha)


def selu(input: ms.Tensor, inplace: bool = False) -> ms.Tensor:
    """The gradient of ops.selu is wrong on CPU."""
    return elu(input, _SELU_ALPHA) * number_for(input, _SELU_SCALE)


class SELU(nn.SeLU):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return selu(input)


def leaky_relu(input: ms.Tensor, negative_slope: float = 0.01, inplace: bool = False) -> ms.Tensor:
    """ops.leaky_relu rounds the slope to float32."""
    return ops.where(input > 0, input, input * number_for(input, float(negative_slope)))


def mish(input: ms.Tensor, inplace: bool = False) -> ms.Tensor:
    """ops.mish overflows to NaN on large inputs."""
    if input.dtype == ms.float64:
        return input * tanh(softplus(input))
    is_linear = input > 20  # tanh(softplus(20)) is 1
    return ops.where(is_linear, input, ops.mish(input.masked_fill(is_linear, 0.0)))


class Mish(nn.Mish):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return mish(input)


class Tanh(nn.Tanh):
    """On CPU the stock layer is up to 1e-4 off, and can exceed 1."""

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return tanh(input)


class Softplus(nn.Cell):
    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta = beta
        self.threshold = threshold

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return softplus(input, self.beta, self.threshold)


class LogSigmoid(nn.LogSigmoid):
    """The stock layer overflows on large negative inputs."""

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return logsigmoid(input)


def rrelu(
    input: ms.Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> ms.Tensor:
    if not training:
        return leaky_relu(input, (lower + upper) / 2)
    slopes = lower + (upper - lower) * ops.rand(input.shape, dtype=input.dtype)
    return ops.where(input > 0, input, input * slopes)


class RReLU(nn.RReLU):
    """The stock layer stays random in eval mode."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        nn.Cell.__init__(self)
        self.lower = lower
        self.upper = upper
        self.inplace = inplace
        self.training = True  # as a new Module is

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return rrelu(input, self.lower, self.upper, self.training)


class PReLU(nn.PReLU):
    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: object = None, dtype: ms.Type | None = None
    ) -> None:
        super().__init__(int(num_parameters), float(init))
        self.num_parameters = num_parameters
        self.init = init
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.w.set_data(ops.ones_like(self.w) * self.init)


def _softmax_axis(input: ms.Tensor, dim: int | None) -> int:
    """Without `dim`, PyTorch chooses by rank."""
    if dim is not None:
        return dim
    return 0 if input.ndim in (0, 1, 3) else 1


def nn_softmax(
    input: ms.Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: ms.Type | None = None
) -> ms.Tensor:
    return softmax(input, _softmax_axis(input, dim), dtype)


def nn_log_softmax(
    input: ms.Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: ms.Type | None = None
) -> ms.Tensor:
    return log_softmax(input, _softmax_axis(input, dim), dtype)


def softmin(input: ms.Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: ms.Type | None = None) -> ms.Tensor:
    return nn_softmax(-input, dim, dtype=dtype)


class _AlongAxis:
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class Softmax(_AlongAxis, nn.Softmax):
    """On CPU, a row that is all -inf spoils the other rows in the stock layer."""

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
    uniform = ops.rand(logits.shape).clamp(1e-20, 1 - 1e-7)  # both logarithms stay finite
    noise = -ops.log(-ops.log(uniform))
    soft = softmax((logits + noise.to(logits.dtype)) / tau, dim)
    if not hard or soft.numel() == 0:
        return soft
    later_axes = soft.ndim - 1 - dim % soft.ndim
    classes = ops.arange(soft.shape[dim]).reshape((-1,) + (1,) * later_axes)
    one_hot = (ops.argmax(soft, dim, True) == classes).to(soft.dtype)
    return one_hot - ops.stop_gradient(soft) + soft  # the values of `one_hot` with the gradient of `soft`
