"""A small training script with everything that a port can lose."""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(11, 8)
        self.mix = nn.Linear(8, 8)
        self.drop = nn.Dropout(0.25)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.words.weight

    def forward(self, tokens):
        hidden = self.words(tokens) + torch.randn(len(tokens), 8) * 0.1
        return self.head(self.drop(F.silu(self.mix(hidden))))


tokens = torch.arange(30) % 11
training, _ = random_split(TensorDataset(tokens, (tokens * 3) % 11), [16, 14])
loader = DataLoader(training, batch_size=8, shuffle=True)
model = Model()
if sys.argv[1] == "adamw":
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0.1)
else:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)

for _ in range(3):
    model.train()
    for inputs, targets in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs), targets) * np.random.uniform(1, 2)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    scheduler.step()
    model.eval()
    torch.save(model.state_dict(), "best.pt")
    torch.save(model.state_dict(), "new.tmp")
    Path("new.tmp").replace("new.pt")
    Path("notes.txt").unlink(missing_ok=True)
