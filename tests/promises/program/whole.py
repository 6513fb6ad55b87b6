"""Save a whole model if the file is missing, then load it and print its output."""

import os
import sys

import torch
from model import Net

if not os.path.exists(sys.argv[1]):
    torch.save(Net().eval(), sys.argv[1])
model = torch.load(sys.argv[1], weights_only=False)
print(*model(torch.tensor([[1, 0, 4, 2]])).flatten().tolist())
