"""Train ShapeNet for a few seconds, and save its weights."""

import argparse

import torch
import torch.nn.functional as F
from data import batches
from models import ShapeNet

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("weights", help="where to save the weights")
parser.add_argument("--steps", type=int, default=80)
args = parser.parse_args()

torch.manual_seed(0)
model = ShapeNet()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)

for step, (pictures, labels) in enumerate(batches(args.steps, 32, seed=0), 1):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(pictures), labels)
    loss.backward()
    optimizer.step()
    if step % 20 == 0:
        print(f"step {step}: loss {loss.item():.4f}")

torch.save(model.state_dict(), args.weights)
