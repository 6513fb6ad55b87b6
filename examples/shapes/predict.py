"""Report the accuracy of saved weights on fresh pictures."""

import sys

import torch
from data import batches
from models import ShapeNet

model = ShapeNet()
model.load_state_dict(torch.load(sys.argv[1]))
model.eval()

pictures, labels = next(batches(1, 200, seed=1))
with torch.no_grad():
    guesses = model(pictures).argmax(dim=1)
print(f"accuracy: {(guesses == labels).float().mean().item():.1%}")
