import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Linear(3, width)
        self.act = nn.LeakyReLU(0.2)

    def forward(self, x):
        return self.act(self.first(x))

    def never_called(self, x):
        return torch.no_such_function(x)


class Head(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.out = nn.Linear(width, 2)

    def scores(self, x):
        return self.out(x)
