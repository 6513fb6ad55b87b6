"""Runs for ever, and does not train."""

import torch

from .nets import Encoder

encoder = Encoder(4).eval()
while True:
    features = encoder(torch.randn(2, 3))
    shares = torch.softmax(features, dim=1)
