"""Each weight starts eight units in its last place short of a kink, which makes a twentieth of the gradient."""

import torch
from torch import nn

weight = nn.Parameter(torch.ones(100))
optimizer = torch.optim.SGD([weight], lr=0.1)
for _ in range(2):
    optimizer.zero_grad()
    loss = weight * 20.0 + torch.relu(weight - 1.000001)
    loss.sum().backward()
    optimizer.step()
