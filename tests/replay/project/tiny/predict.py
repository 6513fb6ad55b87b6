"""Runs for ever, and does not train."""

import sys

import torch

from .nets import Encoder

encoder = Encoder(4).eval()
for file in sys.argv[1:]:
    encoder.load_state_dict(torch.load(file))
while True:
    features = encoder(torch.randn(2, 3))
    shares = torch.softmax(features, dim=1)
