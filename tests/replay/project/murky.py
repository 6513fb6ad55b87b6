"""Its values come from where the analysis cannot look."""

import numpy as np
import torch
from torch import nn

table, points, numbers = eval("lambda *values: values")(nn.Embedding(3, 2), torch.arange(6.0), np.arange(6.0))
picture, nothing = eval("lambda *values: values")(torch.ones(1, 2, 2), torch.arange(3.0)[3:])
table.eval()
rows = table.weight
twice = points.repeat(2)
spread = points.std()
numbers_twice = numbers.repeat(2)
boxed = np.array([None])
boxed[0] = points
for unboxed in boxed:
    deviation = unboxed.std()
convolution = nn.Conv2d(1, 2, 1)
features = convolution(picture)
total = torch.prod(nothing) + torch.mean(nothing).isnan()
