"""Three small PyTorch models. ported.py holds their ports, and faults.toml ways to break those."""

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1, groups=2)
        self.norm = nn.BatchNorm2d(width, momentum=0.2)
        self.act = nn.LeakyReLU()
        self.gate = nn.Linear(width, width)

    def forward(self, x):
        y = self.act(self.norm(self.conv(x)))
        gate = torch.sigmoid(self.gate(y.mean((2, 3))))
        return F.relu(x + y * gate[:, :, None, None])


class CNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, stride=2, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True))
        self.pool = nn.MaxPool2d(2)
        self.block = Block(8)
        self.smooth = nn.AvgPool2d(3, 1, 1, count_include_pad=False)
        self.clip = nn.ReLU6()
        self.drop = nn.Dropout(0.2)
        self.head = nn.Linear(128, 10)

    def forward(self, x):
        x = self.clip(self.smooth(self.block(self.pool(self.stem(x)))))
        return self.head(self.drop(x.flatten(1)))


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x, causal=False):
        batch, length, width = x.shape
        q, k, v = (part.view(batch, length, 2, -1).transpose(1, 2) for part in self.qkv(x).split(width, 2))
        scores = q @ k.transpose(2, 3) * (width // 2) ** -0.5
        if causal:
            scores = scores.masked_fill(torch.ones(length, length).tril() == 0, float("-inf"))
        return self.out((scores.softmax(-1) @ v).transpose(1, 2).reshape(x.shape))


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attention = Attention(width)
        self.up = nn.Linear(width, 2 * width)
        self.act = nn.GELU()
        self.down = nn.Linear(2 * width, width)
        self.scale = nn.Parameter(torch.full((width,), 1e-4))

    def forward(self, x):
        x = x + self.attention(self.norm1(x), causal=True)
        return x + self.scale * self.down(self.act(self.up(x)))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(20, 16)
        self.register_buffer("positions", torch.sin(torch.arange(128.0)).view(8, 16), persistent=False)
        self.layer = Layer(16)
        self.mix = nn.Linear(16, 16)
        self.norm = nn.LayerNorm(16)
        self.head = nn.Linear(16, 20, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, ids):
        x = self.norm(F.gelu(self.mix(self.layer(self.tokens(ids) + self.positions))))
        return {"logits": self.head(x), "spread": x.std(-1)}


class Quantize(nn.Module):
    """Rounds forward and passes the gradient straight through."""

    def forward(self, x):
        return x + ((x * 4).floor() / 4 - x).detach()


class RNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(6, 8, padding_idx=0)
        self.conv = nn.Conv1d(8, 8, 3, padding=1)
        self.lstm = nn.LSTM(8, 8, batch_first=True)
        self.cell = nn.GRUCell(8, 8)
        self.quantize = Quantize()
        self.selu = nn.SELU()
        self.head = nn.Linear(32, 5)
        self.scores = nn.LogSoftmax(1)

    def forward(self, ids):
        x = self.conv(self.embed(ids).transpose(1, 2)).transpose(1, 2)
        x, (hidden, memory) = self.lstm(x)
        state, states = hidden[0], []
        for step in range(4):
            state = self.cell(x[:, step], state)
            states.append(state)
        y = self.selu(self.quantize(torch.cat(states, 1)))
        return self.scores(self.head(F.dropout(y, 0.25, self.training))), memory.detach()
