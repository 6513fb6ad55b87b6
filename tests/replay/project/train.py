"""Builds its models from its options, reads data from beside the project, and writes wherever it can."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from tiny.nets import Encoder, Head

started = time.time()
rows, columns = os.popen("stty size").read().split()
Path("runs").mkdir()
points = torch.from_numpy(np.load("../points.npy"))
encoder, head = Encoder(int(sys.argv[1])), Head(int(sys.argv[1]))
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1, momentum=0.9)

for _ in range(100):
    seconds = time.time() - started
    labels = (points[:, 0] > 0).long()
    optimizer.zero_grad()
    scores = head.scores(encoder(points)) * 1.5
    loss = F.cross_entropy(scores, labels)
    loss.backward()
    optimizer.step()
    largest = scores.abs().max().item()
    torch.save(encoder.state_dict(), "best.pt")
    with Path("../log.txt").open("a") as log:
        log.write("step\n")
