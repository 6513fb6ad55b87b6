"""BatchNorm removes the first bias, so its gradient is only rounding, which Adam turns into whole steps."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16, track_running_stats=False), nn.Linear(16, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(3):
    optimizer.zero_grad()
    loss = ((model(torch.randn(32, 6)) - torch.randn(32, 1)) ** 2).sum()
    loss.backward()
    optimizer.step()
