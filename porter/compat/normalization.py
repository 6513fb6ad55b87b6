"""Normalisation layers with all of PyTorch's options."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops
from mindspore.nn.layer.normalization import _BatchNorm

BATCH_NORMS = (_BatchNorm, nn.BatchNorm3d)


def batch_norm(
    input: ms.Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> ms.Tensor:
    channels = input.shape[1]
    shape = (1, channels) + (1,) * (input.ndim - 2)
    mean, variance = running_mean, running_var
    if training:
        count, axes = input.numel() // channels, (0, *range(2, input.ndim))
        if count < 2:
            raise ValueError(f"Expected more than 1 value per channel when training, got input size {input.shape}")
        mean = input.mean(axes)
        variance = (input - mean.reshape(shape)).square().mean(axes)
        if running_mean is not None:
            blend_statistic(running_mean, mean, momentum)
            blend_statistic(running_var, variance * (count / (count - 1)), momentum)
    output = (input - mean.reshape(shape)) / ops.sqrt(variance.reshape(shape) + eps)
    output = output if weight is None else output * weight.reshape(shape)
    return output if bias is None else output + bias.reshape(shape)


def blend_statistic(statistic: ms.Tensor, value: ms.Tensor, momentum: float) -> None:
    statistic.data.copy_(ops.stop_gradient((1 - momentum) * statistic + momentum * value))


class _BatchNormOptions:
    """PyTorch's arguments and attributes; `momentum` and `eps` may change at any time."""

    training: bool
    num_batches_tracked = 0

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if affine and not bias:
            raise NotImplementedError("BatchNorm with a weight and no bias is not ported")
        stock: Any = super()
        stock.__init__(int(num_features), float(eps), 1.0 - (momentum or 0), bool(affine), dtype=dtype or ms.float32)
        self.num_features, self.affine, self.track_running_stats = int(num_features), affine, track_running_stats
        holder = self._holder()
        holder.affine, holder.momentum, holder.use_batch_statistics = affine, momentum, not track_running_stats or None
        self.reset_parameters()

    def _holder(self) -> Any:
        return getattr(self, "bn2d", self)

    def reset_running_stats(self) -> None:
        self._holder().moving_mean.set_data(ops.zeros_like(self._holder().moving_mean))
        self._holder().moving_variance.set_data(ops.ones_like(self._holder().moving_variance))
        self.num_batches_tracked = 0

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        self._holder().gamma.set_data(ops.ones_like(self._holder().gamma))
        self._holder().beta.set_data(ops.zeros_like(self._holder().beta))

    def _normalize(self, input: ms.Tensor, statistics: tuple[Any, Any], from_batch: bool, momentum: float) -> ms.Tensor:
        holder = self._holder()
        tensors = (holder.gamma, holder.beta, *statistics)
        is_usual = all(isinstance(one, ms.Parameter) and one.dtype == input.dtype == ms.float32 for one in tensors)
        if not is_usual or input.numel() <= input.shape[1]:
            return batch_norm(input, *statistics, holder.gamma, holder.beta, from_batch, momentum, holder.eps)
        images = input if input.ndim in (2, 4) else input.reshape(*input.shape[:2], -1, 1)
        return ops.BatchNorm(from_batch, float(holder.eps), float(momentum))(images, *tensors)[0].reshape(input.shape)

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        holder = self._holder()
        updates = self.training and self.track_running_stats
        self.num_batches_tracked += updates
        momentum = 1 / max(self.num_batches_tracked, 1) if holder.momentum is None else holder.momentum
        from_batch = self.training or bool(holder.use_batch_statistics) or holder.moving_mean is None
        statistics = (holder.moving_mean, holder.moving_variance) if updates or not from_batch else (None, None)
        return self._normalize(input, statistics, bool(from_batch), momentum)


class BatchNormBase(_BatchNormOptions, _BatchNorm):
    def _check_input_dim(self, *args: Any) -> None:
        """Any rank will do."""


class BatchNorm1d(_BatchNormOptions, nn.BatchNorm1d):
    pass


class BatchNorm2d(_BatchNormOptions, nn.BatchNorm2d):
    pass


class BatchNorm3d(_BatchNormOptions, nn.BatchNorm3d):
    eps = property(lambda self: self.bn2d.eps, lambda self, value: setattr(self.bn2d, "eps", value))
    momentum = property(lambda self: self.bn2d.momentum, lambda self, value: setattr(self.bn2d, "momentum", value))


def layer_norm(
    input: ms.Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> ms.Tensor:
    shape = tuple(int(size) for size in normalized_shape)
    axis = input.ndim - len(shape)
    if input.shape[axis:] != shape:
        raise ValueError(f"LayerNorm over {shape} got an input of shape {input.shape}")
    weight = ops.ones(shape, input.dtype) if weight is None else weight.to(input.dtype)
    bias = ops.zeros(shape, input.dtype) if bias is None else bias.to(input.dtype)
    return ops.LayerNorm(axis, axis, float(eps))(input, weight, bias)[0]


class LayerNorm(nn.LayerNorm):
    """Over any number of trailing axes, with or without a weight and a bias."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        sizes = normalized_shape if isinstance(normalized_shape, (tuple, list)) else (normalized_shape,)
        super().__init__(tuple(int(size) for size in sizes), epsilon=float(eps), dtype=dtype or ms.float32)
        self.elementwise_affine = elementwise_affine
        for name in ("gamma", "beta") if not elementwise_affine else () if bias else ("beta",):
            delattr(self, name)
            setattr(self, name, None)
        self.reset_parameters()

    @property
    def eps(self) -> float:
        return self.epsilon

    @eps.setter
    def eps(self, value: float) -> None:
        self.epsilon = value

    def reset_parameters(self) -> None:
        for parameter, value in ((self.gamma, 1), (self.beta, 0)):
            if parameter is not None:
                parameter.set_data(ops.full_like(parameter, value))

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return layer_norm(input, self.normalized_shape, self.gamma, self.beta, self.epsilon)
