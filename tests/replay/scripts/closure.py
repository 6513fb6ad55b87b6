"""A tensor outside any model, and an optimizer that evaluates a closure many times."""

import torch

point = torch.nn.Parameter(torch.randn(3))
optimizer = torch.optim.LBFGS([point], lr=0.1, max_iter=3)


def closure():
    optimizer.zero_grad()
    loss = (point**4).sum() + point[0]
    loss.backward()
    return loss


for _ in range(3):
    optimizer.step(closure)
