"""No optimizer, two backward passes in a step, a model that is called in parts, and sampled actions."""

import torch
from torch import nn

policy = nn.ModuleDict({"body": nn.Linear(3, 4), "norm": nn.BatchNorm1d(4)})
for _ in range(4):
    policy.zero_grad()
    for _ in range(2):
        states = torch.empty(6, 3).uniform_(-1, 2)
        choice = torch.distributions.Categorical(logits=policy["norm"](policy["body"](states)))
        (-choice.log_prob(choice.sample()) * states[:, 0]).mean().backward()
    for parameter in policy.parameters():
        parameter.data.add_(parameter.grad, alpha=-0.1)
