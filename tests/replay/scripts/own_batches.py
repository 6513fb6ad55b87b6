import sys
from dataclasses import dataclass

import torch
from torch import nn
from torch.utils.data import DataLoader


class Targets:
    def __init__(self, values):
        self.values = values


class Plain:
    def __init__(self, inputs, targets):
        self.inputs, self.targets = inputs, targets
        self.itself, self.describe = self, print


class Slotted:
    __slots__ = ("inputs", "targets")

    def __init__(self, inputs, targets):
        self.inputs, self.targets = inputs, targets


@dataclass(frozen=True)
class Frozen:
    inputs: object
    targets: object


class Delegating:
    def __init__(self, inputs, targets):
        self.store = {"inputs": inputs, "targets": targets}

    def __getattr__(self, name):
        return self.store[name]


class Listed(list):
    def __init__(self, inputs, targets):
        super().__init__([inputs])
        self.targets = targets

    @property
    def inputs(self):
        return self[0]


class Keyed(dict):
    def __init__(self, inputs, targets):
        super().__init__(inputs=inputs, targets=targets)

    __getattr__ = dict.__getitem__


def collate(rows):
    inputs = torch.stack([row[:3] for row in rows])
    if "exact" not in sys.argv:
        inputs = inputs + torch.randn(len(rows), 3)
    kind = {kind.__name__: kind for kind in (Plain, Slotted, Frozen, Delegating, Listed, Keyed)}[sys.argv[1]]
    return kind(inputs, Targets(torch.stack([row[3] for row in rows])))


data = list(torch.arange(16.0).reshape(4, 4) / 16)
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in DataLoader(data, batch_size=2, collate_fn=collate):
    optimizer.zero_grad()
    loss = ((model(batch.inputs)[:, 0] - batch.targets.values) ** 2).mean()
    loss.backward()
    optimizer.step()
