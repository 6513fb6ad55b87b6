"""Norms within one sample, for which MindSpore has no layer or no CPU kernel."""

from __future__ import annotations

import math

import mindspore as ms
from mindspore import nn, ops

from .compiled_layers import is_empty
from .initializers import reset_to
from .normalization import batch_norm, blend_statistic
from .sizes import Sizes, filled_parameter, shape_tuple, with_batch, zeros_made_from

# The distance from 1 to the next number, which is RMSNorm's default eps.
_FLOAT32_STEP = 2.0**-23
_FLOAT64_STEP = 2.0**-52


def instance_norm(
    input: ms.Tensor,
    running_mean: ms.Tensor | None = None,
    running_var: ms.Tensor | None = None,
    weight: ms.Tensor | None = None,
    bias: ms.Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> ms.Tensor:
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    if is_empty(input):
        return zeros_made_from(input.shape, input, weight, bias)
    if math.prod(input.shape[2:]) < 2:
        raise ValueError(f"Expected more than 1 spatial element when training, got input size {input.shape}")
    if running_mean is not None:  # they may be the statistics too, and the backward pass needs their old values
        weight, bias = [None if tensor is None else tensor * 1 for tensor in (weight, bias)]
    output = ops.group_norm(input, input.shape[1], weight, bias, float(eps))
    if running_mean is not None:
        values = input.reshape((*input.shape[:2], -1))
        blend_statistic(running_mean, values.mean((0, 2)), momentum)
        blend_statistic(running_var, ops.var(values, axis=2, ddof=1).mean(0), momentum)
    return output


class InstanceNorm(nn.Cell):
    """Owns only the tensors that PyTorch's layer has, under MindSpore's names."""

    _dims: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: object = None,
        dtype: ms.Type = None,
        *,
        bias: bool = True,
    ) -> None:
        nn.Cell.__init__(self)
        self.num_features = int(num_features)
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        self.training = True  # as a new Module is
        shape = (self.num_features,)
        self.gamma = filled_parameter("gamma", shape, 1, dtype) if affine else None
        self.beta = filled_parameter("beta", shape, 0, dtype) if affine and bias else None
        self.moving_mean = self.moving_variance = None
        if track_running_stats:
            self.moving_mean = filled_parameter("moving_mean", shape, 0, dtype)
            self.moving_variance = filled_parameter("moving_variance", shape, 1, dtype)
            self.moving_mean.requires_grad = self.moving_variance.requires_grad = False

    def reset_running_stats(self) -> None:
        if self.moving_mean is not None:
            reset_to(self.moving_mean, 0)
            reset_to(self.moving_variance, 1)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        if self.gamma is not None:
            reset_to(self.gamma, 1)
        if self.beta is not None:
            reset_to(self.beta, 0)

    def extend_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, affine={self.affine}"

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        output = instance_norm(
            with_batch(input, self._dims),
            self.moving_mean,
            self.moving_variance,
            self.gamma,
            self.beta,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return output if output.ndim == input.ndim else output.squeeze(0)


class InstanceNorm1d(InstanceNorm, nn.InstanceNorm1d):
    _dims = 1


class InstanceNorm2d(InstanceNorm, nn.InstanceNorm2d):
    _dims = 2


class InstanceNorm3d(InstanceNorm, nn.InstanceNorm3d):
    _dims = 3


def group_norm(
    input: ms.Tensor, num_groups: int, weight: ms.Tensor | None = None, bias: ms.Tensor | None = None, eps: float = 1e-5
) -> ms.Tensor:
    if is_empty(input):
        return zeros_made_from(input.shape, input, weight, bias)
    return ops.group_norm(input, int(num_groups), weight, bias, float(eps))


def rms_norm(
    input: ms.Tensor, normalized_shape: Sizes, weight: ms.Tensor | None = None, eps: float | None = None
) -> ms.Tensor:
    shape = shape_tuple(normalized_shape)
    if input.shape[-len(shape) :] != shape:
        raise ValueError(f"RMSNorm over {shape} got an input of shape {input.shape}")
    if is_empty(input):
        return zeros_made_from(input.shape, input, weight)
    is_double = input.dtype == ms.float64
    if eps is None:
        eps = _FLOAT64_STEP if is_double else _FLOAT32_STEP
    values = input if is_double else input.float()
    mean_square = values.square().mean(tuple(range(-len(shape), 0)), True)
    output = values / ops.sqrt(mean_square + eps)
    if weight is not None:
        output = output * weight
    return output.to(input.dtype)


class RMSNorm(nn.Cell):
    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape_tuple(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self.weight = filled_parameter("weight", self.normalized_shape, 1, dtype) if elementwise_affine else None

    def reset_parameters(self) -> None:
        if self.weight is not None:
            reset_to(self.weight, 1)

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)


def local_response_norm(
    input: ms.Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> ms.Tensor:
    """The channels become the rows of an image, so that a pool can average over neighbouring ones."""
    if is_empty(input):
        return input
    size = int(size)
    squares = input.square().reshape(input.shape[0], 1, input.shape[1], -1)
    padded = ops.pad(squares, (0, 0, size // 2, (size - 1) // 2))
    mean_square = ops.avg_pool2d(padded, (size, 1)).reshape(input.shape)
    return input / (mean_square * alpha + k) ** beta


class LocalResponseNorm(nn.Cell):
    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return local_response_norm(input, self.size, self.alpha, self.beta, self.k)
