"""Small PyTorch models and their ports, written for these tests."""

import mindspore
import torch
from mindspore import nn, ops
from torch.nn import functional


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(4, 4, 3, padding=1, groups=2, bias=False)
        self.norm = torch.nn.BatchNorm2d(4)
        self.relu = torch.nn.ReLU(inplace=True)

    def forward(self, x):
        return self.relu(self.relu(self.norm(self.conv(x))) + x)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Conv2d(3, 4, 3, padding=1)
        self.pool = torch.nn.MaxPool2d(2)
        self.body = torch.nn.Sequential(Block(), Block())
        self.head = torch.nn.Linear(4, 5)

    def forward(self, x):
        x = self.body(self.pool(functional.relu(self.stem(x))))
        return self.head(functional.adaptive_avg_pool2d(x, 1).flatten(1))


class BlockPort(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, pad_mode="pad", padding=1, group=2)
        self.norm = nn.BatchNorm2d(4)
        self.relu = nn.ReLU()

    def construct(self, x):
        out = self.relu(self.norm(self.conv(x)))
        out += x  # in place, in a compiled graph
        return self.relu(out)


class NetPort(nn.Cell):
    def __init__(self, pool_stride=2):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, pad_mode="pad", padding=1, has_bias=True)
        self.pool = nn.MaxPool2d(2, pool_stride)
        self.body = nn.SequentialCell(BlockPort(), BlockPort())
        self.head = nn.Dense(4, 5)

    def construct(self, x):
        x = self.body(self.pool(ops.relu(self.stem(x))))
        return self.head(x.mean((2, 3)))


class Gpt(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = torch.nn.Embedding(11, 8)
        self.qkv = torch.nn.Linear(8, 24)
        self.head = torch.nn.Linear(8, 11, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, tokens):
        q, k, v = self.qkv(self.tokens(tokens)).view(2, 6, 3, 2, 4).permute(2, 0, 3, 1, 4)
        return self.head(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(2, 6, 8))


class GptPort(nn.Cell):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(11, 8)
        self.qkv = nn.Linear(8, 24)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.tokens.embedding_table

    def construct(self, tokens):
        q, k, v = self.qkv(self.tokens(tokens)).view(2, 6, 3, 2, 4).permute(2, 0, 3, 1, 4)
        scores = ops.softmax(q @ k.swapaxes(-1, -2) / 2)
        return self.head(scores.matmul(v).swapaxes(1, 2).reshape(2, 6, 8))


class Compiled(nn.Cell):
    def __init__(self):
        super().__init__()
        self.head = nn.Dense(4, 5)

    @mindspore.jit
    def construct(self, x):
        return self.head(x)
