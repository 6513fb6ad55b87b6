"""After one step, `first` is just short of a kink at which the gradient of `second` doubles."""

import torch
from torch import nn

first, second = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
optimizer = torch.optim.SGD([first, second], lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    loss = 10_000 + first * 1.0 + second * (1 + (first < -0.100005).float())
    loss.sum().backward()
    optimizer.step()
