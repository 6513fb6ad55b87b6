"""A convolutional stem, then attention over its positions."""

import torch
from torch import nn

from .blocks import Attention, Residual


class ShapeNet(nn.Module):
    def __init__(self, classes=3, width=16):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(1, width, 3, stride=2, padding=1),
            nn.GELU(),  # smoother than ReLU
            Residual(width),
            nn.MaxPool2d(2),
        )
        self.position = nn.Parameter(torch.zeros(1, 16, width))
        self.attention = Attention(width, heads=2)
        self.head = nn.Linear(width, classes)

    def forward(self, pictures):
        tokens = self.stem(pictures).flatten(2).transpose(1, 2) + self.position
        return self.head(self.attention(tokens).mean(dim=1))
