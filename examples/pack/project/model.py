from gates import Gate
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(3, 4)
        self.gate = Gate(4, floor=0.1)

    def forward(self, x):
        return self.gate(self.dense(x))
