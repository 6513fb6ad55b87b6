"""Stands for a library that porter does not know, such as one with a compiled kernel."""

import torch
from torch import nn


class Gate(nn.Module):
    def __init__(self, width, floor=0.0):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.floor = floor

    def forward(self, x):
        return x * (torch.sigmoid(x * self.weight + self.bias) + self.floor)
