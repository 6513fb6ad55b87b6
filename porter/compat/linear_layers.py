"""Linear layers for subclasses, and bilinear ones."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .initializers import init_uniform, reset_weight_and_bias


class Linear(nn.Linear):
    """Calls `reset_parameters`, which a subclass may override."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(int(in_features), int(out_features), bool(bias), dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_weight_and_bias(self)


def bilinear(input1: ms.Tensor, input2: ms.Tensor, weight: ms.Tensor, bias: Any = None) -> ms.Tensor:
    halfway = ops.dense(input2, weight.reshape(-1, weight.shape[2])).reshape(*input2.shape[:-1], *weight.shape[:2])
    output = (halfway * input1.unsqueeze(-2)).sum(-1)
    return output if bias is None else output + bias


class Bilinear(nn.Cell):
    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features, self.out_features = in1_features, in2_features, out_features
        shape = (int(out_features), int(in1_features), int(in2_features))
        self.weight = ms.Parameter(ops.zeros(shape, dtype or ms.float32), "weight")
        self.bias = ms.Parameter(ops.zeros(shape[0], dtype or ms.float32), "bias") if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.get_parameters(expand=False):
            init_uniform(parameter, -(self.in1_features**-0.5), self.in1_features**-0.5)

    def construct(self, input1: ms.Tensor, input2: ms.Tensor) -> ms.Tensor:
        return bilinear(input1, input2, self.weight, self.bias)
