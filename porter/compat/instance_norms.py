"""Norms within one sample, for which MindSpore has no layer or no CPU kernel."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .normalization import batch_norm, blend_statistic
from .sizes import with_batch


def instance_norm(
    input: ms.Tensor,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> ms.Tensor:
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    if math.prod(input.shape[2:]) < 2:
        raise ValueError(f"Expected more than 1 spatial element when training, got input size {input.shape}")
    result = ops.group_norm(input, input.shape[1], weight, bias, float(eps))
    if running_mean is not None:
        values = input.reshape(*input.shape[:2], -1)
        blend_statistic(running_mean, values.mean((0, 2)), momentum)
        blend_statistic(running_var, ops.var(values, 2, 1).mean(0), momentum)
    return result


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
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        nn.Cell.__init__(self)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats

        def filled(name: str, value: int, exists: bool, trains: bool) -> Any:
            return (
                ms.Parameter(ops.full((int(num_features),), value, dtype=dtype or ms.float32), name, trains)
                if exists
                else None
            )

        self.gamma, self.beta = filled("gamma", 1, affine, True), filled("beta", 0, affine and bias, True)
        self.moving_mean = filled("moving_mean", 0, track_running_stats, False)
        self.moving_variance = filled("moving_variance", 1, track_running_stats, False)

    def extend_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, affine={self.affine}"

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        tensors = (self.moving_mean, self.moving_variance, self.gamma, self.beta)
        from_input = self.training or not self.track_running_stats
        output = instance_norm(with_batch(input, self._dims), *tensors, from_input, self.momentum or 0.0, self.eps)
        return output if output.ndim == input.ndim else output.squeeze(0)


class InstanceNorm1d(InstanceNorm, nn.InstanceNorm1d):
    _dims = 1


class InstanceNorm2d(InstanceNorm, nn.InstanceNorm2d):
    _dims = 2


class InstanceNorm3d(InstanceNorm, nn.InstanceNorm3d):
    _dims = 3


def rms_norm(input: ms.Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> ms.Tensor:
    shape = tuple(int(size) for size in normalized_shape)
    if input.shape[-len(shape) :] != shape:
        raise ValueError(f"RMSNorm over {shape} got an input of shape {input.shape}")
    values = input if input.dtype == ms.float64 else input.float()
    eps = eps if eps is not None else 2.0**-52 if input.dtype == ms.float64 else 2.0**-23
    output = values / ops.sqrt(values.square().mean(tuple(range(-len(shape), 0)), True) + eps)
    return (output if weight is None else output * weight).to(input.dtype)


class RMSNorm(nn.Cell):
    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        sizes = normalized_shape if isinstance(normalized_shape, (tuple, list)) else (normalized_shape,)
        self.normalized_shape = tuple(int(size) for size in sizes)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight = ms.Parameter(ops.ones(self.normalized_shape, dtype or ms.float32)) if elementwise_affine else None

    def reset_parameters(self) -> None:
        if self.weight is not None:
            self.weight.set_data(ops.ones_like(self.weight))

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)


def local_response_norm(input: ms.Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Any:
    squares = ops.pad(input.square().reshape(input.shape[0], 1, input.shape[1], -1), (0, 0, size // 2, (size - 1) // 2))
    return input / (ops.avg_pool2d(squares, (size, 1)).reshape(input.shape) * alpha + k) ** beta


class LocalResponseNorm(nn.Cell):
    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return local_response_norm(input, self.size, self.alpha, self.beta, self.k)
