"""The layers of the gates library."""

import mindspore as ms
from mindspore import nn, ops


class SigmoidGate(nn.Cell):
    def __init__(self, width: int, floor: float = 0.0) -> None:
        super().__init__()
        self.slope = ms.Parameter(ops.ones((width,)))
        self.shift = ms.Parameter(ops.zeros((width,)))
        self.floor = floor

    def construct(self, x: ms.Tensor) -> ms.Tensor:
        return x * (ops.sigmoid(x * self.slope + self.shift) + self.floor)
