"""Batch and layer normalisation with all of PyTorch's options."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import mint, nn, ops

from .compiled_layers import is_compiling, is_empty
from .initializers import reset_to
from .internals import StockBatchNorm, copy_into_view
from .shared_memory import owns_its_memory
from .sizes import AnyWidth, Sizes, filled_parameter, shape_tuple, zeros_made_from

BATCH_NORMS = (StockBatchNorm, nn.BatchNorm3d, mint.nn.BatchNorm1d, mint.nn.BatchNorm2d, mint.nn.BatchNorm3d)


def per_channel(values: ms.Tensor, input: ms.Tensor) -> ms.Tensor:
    """One value a channel, in a shape that broadcasts over `input`."""
    return values.reshape((1, -1) + (1,) * (input.ndim - 2))


def blend_statistic(statistic: ms.Tensor, value: ms.Tensor, momentum: float) -> None:
    blended = ops.stop_gradient((1 - momentum) * statistic + momentum * value).to(statistic.dtype)
    if is_compiling():  # a graph would drop a `copy_` whose result nothing reads
        ops.assign(statistic, blended)
    elif isinstance(statistic, ms.Parameter) or owns_its_memory(statistic):
        statistic.copy_(blended)
    else:
        copy_into_view(statistic, blended)


def batch_norm(
    input: ms.Tensor,
    running_mean: ms.Tensor | None,
    running_var: ms.Tensor | None,
    weight: ms.Tensor | None = None,
    bias: ms.Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> ms.Tensor:
    if is_empty(input):
        return zeros_made_from(input.shape, input, weight, bias)
    mean, variance = running_mean, running_var
    if training:
        count = input.shape[0] * math.prod(input.shape[2:])
        if count < 2:
            raise ValueError(f"Expected more than 1 value per channel when training, got input size {input.shape}")
        axes = (0, *range(2, input.ndim))
        mean = input.mean(axes)
        variance = (input - per_channel(mean, input)).square().mean(axes)
        if running_mean is not None:
            blend_statistic(running_mean, mean, momentum)
            blend_statistic(running_var, variance * (count / (count - 1)), momentum)
    output = (input - per_channel(mean, input)) / ops.sqrt(per_channel(variance, input) + eps)
    if weight is not None:
        output = output * per_channel(weight, input)
    if bias is not None:
        output = output + per_channel(bias, input)
    return output.to(input.dtype)


def _fits_kernel(input: ms.Tensor, tensors: tuple[ms.Tensor | None, ...], momentum: float, eps: float) -> bool:
    """MindSpore's fused operator needs all four tensors in float32, and two values a channel."""
    for tensor in tensors:
        if not isinstance(tensor, ms.Parameter) or tensor.dtype != ms.float32:
            return False
    has_values = math.prod(input.shape) > input.shape[1]
    return input.dtype == ms.float32 and has_values and 0 <= momentum <= 1 and 0 < eps <= 1


class _BatchNormOptions(AnyWidth):
    """PyTorch's arguments and attributes; `momentum` and `eps` may change at any time."""

    num_batches_tracked = 0

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: object = None,
        dtype: ms.Type = None,
        *,
        bias: bool = True,
    ) -> None:
        if affine and not bias:
            raise NotImplementedError("BatchNorm with a weight and no bias is not ported")
        # The stock constructor refuses some of PyTorch's values, so the real ones are set after it.
        super().__init__(max(int(num_features), 1), affine=bool(affine), dtype=dtype or ms.float32)
        holder = self._holder()
        for layer in (self, holder):
            layer.num_features = int(num_features)
            layer.affine = affine
        self.track_running_stats = track_running_stats
        self.training = True  # as a new Module is
        holder.eps = eps
        holder.momentum = momentum
        holder.use_batch_statistics = None if track_running_stats else True
        if not num_features:
            for parameter in holder.get_parameters():
                parameter.set_data(ops.zeros(0, parameter.dtype))
        self.reset_parameters()

    def _holder(self) -> nn.Cell:
        """The Cell that has the tensors and settings."""
        return self

    def reset_running_stats(self) -> None:
        reset_to(self._holder().moving_mean, 0)
        reset_to(self._holder().moving_variance, 1)
        self.num_batches_tracked = 0

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        reset_to(self._holder().gamma, 1)
        reset_to(self._holder().beta, 0)

    def extend_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}"

    def _save_to_state_dict(self, destination: dict[str, ms.Tensor], prefix: str, keep_vars: bool) -> None:
        """A plain average cannot go on without its count. Other layers keep the stock layer's keys."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.momentum is None and self.num_batches_tracked:
            destination[prefix + "num_batches_tracked"] = ms.tensor(int(self.num_batches_tracked))

    def _load_from_state_dict(self, state_dict: dict[str, ms.Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        self.num_batches_tracked = int(state_dict.pop(prefix + "num_batches_tracked", self.num_batches_tracked))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _normalize(
        self, input: ms.Tensor, mean: ms.Tensor | None, variance: ms.Tensor | None, from_batch: bool, momentum: float
    ) -> ms.Tensor:
        holder = self._holder()
        if not _fits_kernel(input, (holder.gamma, holder.beta, mean, variance), momentum, holder.eps):
            return batch_norm(input, mean, variance, holder.gamma, holder.beta, from_batch, momentum, holder.eps)
        images = input if input.ndim == 4 else input.reshape((*input.shape[:2], -1, 1))
        operator = ops.BatchNorm(from_batch, float(holder.eps), float(momentum))
        return operator(images, holder.gamma, holder.beta, mean, variance)[0].reshape(input.shape)

    def _count_batch(self) -> None:
        """Apart, since ms.export refuses a function that assigns to an attribute, even in a branch not taken."""
        self.num_batches_tracked += 1

    def _next_momentum(self) -> float:
        momentum = self._holder().momentum
        if not is_compiling():
            self._count_batch()
        elif momentum is None:
            raise RuntimeError("A BatchNorm with momentum=None counts its batches, which a compiled graph cannot do")
        return 1 / int(self.num_batches_tracked) if momentum is None else momentum

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        holder = self._holder()
        if self.training and self.track_running_stats:
            momentum = self._next_momentum()
            return self._normalize(input, holder.moving_mean, holder.moving_variance, True, momentum)
        if self.training or holder.use_batch_statistics or holder.moving_mean is None:
            return self._normalize(input, None, None, True, 0.0)
        return self._normalize(input, holder.moving_mean, holder.moving_variance, False, 0.0)


class BatchNormBase(_BatchNormOptions, StockBatchNorm):
    def _check_input_dim(self, *args: object) -> None:
        """Any rank will do."""


class BatchNorm1d(_BatchNormOptions, nn.BatchNorm1d):
    pass


class BatchNorm2d(_BatchNormOptions, nn.BatchNorm2d):
    pass


class BatchNorm3d(_BatchNormOptions, nn.BatchNorm3d):
    def _holder(self) -> nn.Cell:
        return self.bn2d

    @property
    def eps(self) -> float:
        return self.bn2d.eps

    @eps.setter
    def eps(self, value: float) -> None:
        self.bn2d.eps = value

    @property
    def momentum(self) -> float | None:
        return self.bn2d.momentum

    @momentum.setter
    def momentum(self, value: float | None) -> None:
        self.bn2d.momentum = value


def layer_norm(
    input: ms.Tensor,
    normalized_shape: Sizes,
    weight: ms.Tensor | None = None,
    bias: ms.Tensor | None = None,
    eps: float = 1e-5,
) -> ms.Tensor:
    shape = shape_tuple(normalized_shape)
    first_axis = input.ndim - len(shape)
    if input.shape[first_axis:] != shape:
        raise ValueError(f"LayerNorm over {shape} got an input of shape {input.shape}")
    if is_empty(input):
        return zeros_made_from(input.shape, input, weight, bias)
    weight = ops.ones(shape, input.dtype) if weight is None else weight.to(input.dtype)
    bias = ops.zeros(shape, input.dtype) if bias is None else bias.to(input.dtype)
    return ops.LayerNorm(first_axis, first_axis, float(eps))(input, weight, bias)[0]


class LayerNorm(AnyWidth, nn.LayerNorm):
    """Over any number of trailing axes, with or without a weight and a bias."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        nn.Cell.__init__(self)
        shape = shape_tuple(normalized_shape)
        self.normalized_shape = shape
        self.epsilon = eps
        self.elementwise_affine = elementwise_affine
        self.gamma = filled_parameter("gamma", shape, 1, dtype) if elementwise_affine else None
        self.beta = filled_parameter("beta", shape, 0, dtype) if elementwise_affine and bias else None
        self.reset_parameters()

    @property
    def eps(self) -> float:
        return self.epsilon

    @eps.setter
    def eps(self, value: float) -> None:
        self.epsilon = value

    def reset_parameters(self) -> None:
        if self.gamma is not None:
            reset_to(self.gamma, 1)
        if self.beta is not None:
            reset_to(self.beta, 0)

    def extend_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.epsilon}"

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return layer_norm(input, self.normalized_shape, self.gamma, self.beta, self.epsilon)
