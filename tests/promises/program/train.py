"""Train for six steps. `--save` keeps the run after three, and `--resume` goes on from there."""

import argparse

import numpy as np
import torch
import torch.nn.functional as F
from model import Net

parser = argparse.ArgumentParser()
parser.add_argument("--save")
parser.add_argument("--resume")
args = parser.parse_args()

tokens = torch.tensor(np.random.RandomState(0).randint(0, 5, (6, 4, 7)))
labels = torch.tensor([0, 1, 1, 0])
model = Net()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
first = 0
if args.resume:
    saved = torch.load(args.resume)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    scheduler.load_state_dict(saved["scheduler"])
    first = saved["step"]

for step in range(first, 6):
    if step == 3 and args.save:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}
        torch.save(state | {"step": step}, args.save)
    optimizer.zero_grad()
    loss = F.cross_entropy(model(tokens[step]), labels)
    loss.backward()
    optimizer.step()
    scheduler.step()
    print(loss.item())
