"""Linear and bilinear layers of any width, for any batch."""

from __future__ import annotations

import mindspore as ms
from mindspore import nn, ops

from .compiled_layers import has_no_elements, weight_for_call
from .initializers import reset_uniformly, reset_weight_and_bias
from .sizes import AnyWidth, filled_parameter, zeros_made_from

# ops.dense copies the whole weight on every call, which is up to 100 times slower for a few rows.
_TIMES_TRANSPOSED = ops.MatMul(transpose_b=True)


def linear(input: ms.Tensor, weight: ms.Tensor, bias: ms.Tensor | None = None) -> ms.Tensor:
    width = weight.shape[-1]
    if input.shape[-1] != width:
        raise ValueError(f"An input of shape {input.shape} does not fit a weight of shape {weight.shape}")
    shape = input.shape[:-1] + weight.shape[:-1]
    if has_no_elements(shape):
        return zeros_made_from(shape, input, weight, bias)
    if width == 0:
        output = ops.zeros(shape, input.dtype)
    else:
        matrix = weight if weight.ndim == 2 else weight.reshape(1, width)
        output = _TIMES_TRANSPOSED(input.reshape(-1, width), matrix).reshape(shape)
    return output if bias is None else output + bias.to(output.dtype)  # autocast may have lowered the product


class Linear(AnyWidth, nn.Dense, nn.Linear):
    """Has PyTorch's attributes, and calls `reset_parameters`, which a subclass may override."""

    weight_recipe = None

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: object = None, dtype: ms.Type = None
    ) -> None:
        nn.Cell.__init__(self)
        self.in_features = self.in_channels = int(in_features)
        self.out_features = self.out_channels = int(out_features)
        self.weight = filled_parameter("weight", (self.out_features, self.in_features), 0, dtype)
        self.bias = filled_parameter("bias", (self.out_features,), 0, dtype) if bias else None
        self.reset_parameters()

    def __setstate__(self, state: object) -> None:
        """Older ports saved layers that lack a Dense's names for the sizes."""
        super().__setstate__(state)
        if not hasattr(self, "in_channels"):
            self.in_channels = self.in_features
            self.out_channels = self.out_features

    def reset_parameters(self) -> None:
        reset_weight_and_bias(self)

    def extend_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"

    def construct(self, input: ms.Tensor) -> ms.Tensor:
        return linear(input, weight_for_call(self, input), self.bias)


def bilinear(input1: ms.Tensor, input2: ms.Tensor, weight: ms.Tensor, bias: ms.Tensor | None = None) -> ms.Tensor:
    out_features, in1_features, in2_features = weight.shape
    shape = (*input2.shape[:-1], out_features)
    if 0 in shape:
        return zeros_made_from(shape, input1, input2, weight, bias)
    halfway = linear(input2, weight.reshape(-1, in2_features)).reshape((*shape, in1_features))
    output = (halfway * input1.unsqueeze(-2)).sum(-1)
    return output if bias is None else output + bias


class Bilinear(nn.Cell):
    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        super().__init__()
        self.in1_features = int(in1_features)
        self.in2_features = int(in2_features)
        self.out_features = int(out_features)
        shape = (self.out_features, self.in1_features, self.in2_features)
        self.weight = filled_parameter("weight", shape, 0, dtype)
        self.bias = filled_parameter("bias", (self.out_features,), 0, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = self.in1_features**-0.5
        for parameter in self.get_parameters(expand=False):
            reset_uniformly(parameter, bound)

    def construct(self, input1: ms.Tensor, input2: ms.Tensor) -> ms.Tensor:
        return bilinear(input1, input2, self.weight, self.bias)
