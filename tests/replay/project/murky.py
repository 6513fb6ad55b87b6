"""Its values come from where the analysis cannot look."""

import sys

import numpy as np
import torch
from torch import nn

table, points, numbers = eval("lambda *values: values")(nn.Embedding(3, 2), torch.arange(6.0), np.arange(6.0))
picture, rows_of_three = eval("lambda *values: values")(torch.ones(1, 2, 2), torch.ones(int(sys.argv[1]), 3))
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
total = torch.prod(rows_of_three)
