"""torch.nn.init: each function fills any tensor in place, be it a Parameter, its `.data` or a slice."""

from __future__ import annotations

import math
from collections.abc import Iterable

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.common.initializer import Initializer, Normal, Uniform, initializer
from numpy.typing import NDArray

from .elementwise import erfinv
from .in_place import assign
from .shared_memory import overwrite

_GAINS = {"sigmoid": 1, "linear": 1, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}

_DEFAULT_SLOPE = 0.01  # of a leaky ReLU

# The nearest to 1 that the inverse error function is finite at, in float32.
_ALMOST_ONE = 0.9999999


def _uniform(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """From 0 to 1, out of the stream that MindSpore's layers draw from."""
    return _draw(Uniform(0.5), shape) + 0.5


def _normal(shape: tuple[int, ...]) -> NDArray[np.float32]:
    return _draw(Normal(1.0), shape)


def _draw(distribution: Initializer, shape: tuple[int, ...]) -> NDArray[np.float32]:
    count = math.prod(shape)
    if not count:
        return np.zeros(shape, np.float32)
    return initializer(distribution, count).init_data().numpy().reshape(shape)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    if nonlinearity == "leaky_relu":
        slope = _DEFAULT_SLOPE if param is None else param
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity.startswith("conv"):
        return 1
    if nonlinearity in _GAINS:
        return _GAINS[nonlinearity]
    raise ValueError(f"Unsupported nonlinearity {nonlinearity}")


def fan_in_and_fan_out(tensor: ms.Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError("Fan in and fan out can not be computed for tensor with fewer than 2 dimensions")
    receptive_field = math.prod(tensor.shape[2:])
    return tensor.shape[1] * receptive_field, tensor.shape[0] * receptive_field


def correct_fan(tensor: ms.Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"Mode {mode} not supported, please use fan_in or fan_out")
    fan_in, fan_out = fan_in_and_fan_out(tensor)
    return fan_in if mode.lower() == "fan_in" else fan_out


def init_constant(tensor: ms.Tensor, val: float | ms.Tensor) -> ms.Tensor:
    return assign(tensor, val)


def init_zeros(tensor: ms.Tensor) -> ms.Tensor:
    return assign(tensor, 0)


def init_ones(tensor: ms.Tensor) -> ms.Tensor:
    return assign(tensor, 1)


def init_uniform(tensor: ms.Tensor, a: float = 0.0, b: float = 1.0, generator: object = None) -> ms.Tensor:
    return assign(tensor, _uniform(tensor.shape) * float(b - a) + float(a))


def init_normal(tensor: ms.Tensor, mean: float = 0.0, std: float = 1.0, generator: object = None) -> ms.Tensor:
    return assign(tensor, _normal(tensor.shape) * float(std) + float(mean))


def _normal_between(shape: tuple[int, ...], mean: float, std: float, low: float, high: float) -> NDArray[np.float32]:
    values = _normal((math.prod(shape),)) * std + mean
    outside = np.flatnonzero((values < low) | (values > high))
    while outside.size:
        values[outside] = again = _normal(outside.shape) * std + mean
        outside = outside[(again < low) | (again > high)]
    return values.reshape(shape)


def init_trunc_normal(
    tensor: ms.Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, generator: object = None
) -> ms.Tensor:
    """The bounds are values, where those of MindSpore's TruncatedNormal count standard deviations."""
    if not tensor.numel():
        return tensor
    scale = float(std) * math.sqrt(2)
    low = min(max(math.erf((a - mean) / scale), -_ALMOST_ONE), _ALMOST_ONE)
    high = min(max(math.erf((b - mean) / scale), -_ALMOST_ONE), _ALMOST_ONE)
    if high - low > 1:  # more than half of all normal values lie between the bounds, so drawing again is quicker
        return assign(tensor, ms.Tensor(_normal_between(tensor.shape, float(mean), float(std), float(a), float(b))))
    evenly_spread = ms.tensor(_uniform(tensor.shape or (1,)) * (high - low) + low)
    values = erfinv(evenly_spread) * scale + float(mean)
    return assign(tensor, values.clamp(float(a), float(b)))


def init_xavier_uniform(tensor: ms.Tensor, gain: float = 1.0, generator: object = None) -> ms.Tensor:
    bound = gain * math.sqrt(6 / sum(fan_in_and_fan_out(tensor)))
    return init_uniform(tensor, -bound, bound)


def init_xavier_normal(tensor: ms.Tensor, gain: float = 1.0, generator: object = None) -> ms.Tensor:
    return init_normal(tensor, 0, gain * math.sqrt(2 / sum(fan_in_and_fan_out(tensor))))


def init_kaiming_uniform(
    tensor: ms.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: object = None
) -> ms.Tensor:
    bound = calculate_gain(nonlinearity, a) * math.sqrt(3 / max(correct_fan(tensor, mode), 1))
    return init_uniform(tensor, -bound, bound)


def init_kaiming_normal(
    tensor: ms.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: object = None
) -> ms.Tensor:
    std = calculate_gain(nonlinearity, a) / math.sqrt(max(correct_fan(tensor, mode), 1))
    return init_normal(tensor, 0, std)


def init_orthogonal(tensor: ms.Tensor, gain: float = 1, generator: object = None) -> ms.Tensor:
    if tensor.ndim < 2:
        raise ValueError("Only tensors with 2 or more dimensions are supported")
    if not tensor.numel():
        return tensor
    values = _normal((tensor.shape[0], math.prod(tensor.shape[1:])))
    is_wide = values.shape[0] < values.shape[1]
    q, r = np.linalg.qr(values.T if is_wide else values)
    q = q * np.sign(np.diag(r)) * float(gain)
    return assign(tensor, np.ascontiguousarray(q.T if is_wide else q).reshape(tensor.shape))


def init_eye(tensor: ms.Tensor) -> ms.Tensor:
    if tensor.ndim != 2:
        raise ValueError("Only tensors with 2 dimensions are supported")
    return assign(tensor, np.eye(*tensor.shape))


def init_dirac(tensor: ms.Tensor, groups: int = 1) -> ms.Tensor:
    if tensor.ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError("Expected a tensor of 3, 4 or 5 dimensions whose first is divisible by groups")
    values = np.zeros(tensor.shape)
    per_group = tensor.shape[0] // groups
    centre = tuple(size // 2 for size in tensor.shape[2:])
    for group in range(groups):
        for channel in range(min(per_group, tensor.shape[1])):
            values[(group * per_group + channel, channel, *centre)] = 1
    return assign(tensor, values)


def init_sparse(tensor: ms.Tensor, sparsity: float, std: float = 0.01, generator: object = None) -> ms.Tensor:
    if tensor.ndim != 2:
        raise ValueError("Only tensors with 2 dimensions are supported")
    kept = _uniform(tensor.shape).argsort(0) >= math.ceil(sparsity * tensor.shape[0])
    return assign(tensor, _normal(tensor.shape) * std * kept)


def vector_to_parameters(vec: ms.Tensor, parameters: Iterable[ms.Parameter]) -> None:
    start = 0
    for parameter in parameters:
        assign(parameter, vec[start : start + parameter.numel()].reshape(parameter.shape))
        start += parameter.numel()


def reset_to(parameter: ms.Tensor, values: float | NDArray[np.float32]) -> None:
    """For a layer's own tensor. It has no history, so a port needs none of what `assign` does about one."""
    if parameter.numel():
        overwrite(parameter, ms.Tensor(np.full(parameter.shape, values, np.float32)).to(parameter.dtype))


def reset_uniformly(parameter: ms.Tensor, bound: float) -> None:
    reset_to(parameter, _uniform(parameter.shape) * (2 * bound) - bound)


def reset_weight_and_bias(layer: nn.Cell) -> None:
    """How linear layers and convolutions start."""
    fan_in, _ = fan_in_and_fan_out(layer.weight)
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    reset_uniformly(layer.weight, bound)
    if layer.bias is not None:
        reset_uniformly(layer.bias, bound)
