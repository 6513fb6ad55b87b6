"""Correct ports of original.py, and a few wrong layers for faults.toml to put in."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops


class Block(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, pad_mode="pad", padding=1, group=2, has_bias=True)
        self.norm = nn.BatchNorm2d(width, momentum=0.8)
        self.act = nn.LeakyReLU(0.01)
        self.gate = nn.Dense(width, width)

    def construct(self, x):
        y = self.act(self.norm(self.conv(x)))
        gate = ops.sigmoid(self.gate(y.mean((2, 3))))
        return ops.relu(x + y * gate[:, :, None, None])


class CNN(nn.Cell):
    def __init__(self):
        super().__init__()
        first = nn.Conv2d(3, 8, 3, stride=2, pad_mode="pad", padding=1, has_bias=True)
        self.stem = nn.SequentialCell(first, nn.BatchNorm2d(8), nn.ReLU())
        self.pool = nn.MaxPool2d(2, 2)
        self.block = Block(8)
        self.smooth = nn.AvgPool2d(3, 1, "pad", 1, count_include_pad=False)
        self.clip = nn.ReLU6()
        self.drop = nn.Dropout(p=0.2)
        self.head = nn.Dense(128, 10)

    def construct(self, x):
        x = self.clip(self.smooth(self.block(self.pool(self.stem(x)))))
        return self.head(self.drop(x.flatten(1)))


class Attention(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Dense(width, 3 * width)
        self.out = nn.Dense(width, width)

    def construct(self, x, causal=False):
        batch, length, width = x.shape
        q, k, v = (part.view(batch, length, 2, -1).transpose(1, 2) for part in self.qkv(x).split(width, 2))
        scores = q @ k.transpose(2, 3) * (width // 2) ** -0.5
        if causal:
            scores = scores.masked_fill(ops.ones((length, length)).tril() == 0, float("-inf"))
        return self.out((scores.softmax(-1) @ v).transpose(1, 2).reshape(x.shape))


class Layer(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.norm1 = nn.LayerNorm((width,), epsilon=1e-5)
        self.attention = Attention(width)
        self.up = nn.Dense(width, 2 * width)
        self.act = nn.GELU(approximate=False)
        self.down = nn.Dense(2 * width, width)
        self.scale = ms.Parameter(ops.ones(width) * 1e-4)

    def construct(self, x):
        x = x + self.attention(self.norm1(x), causal=True)
        return x + self.scale * self.down(self.act(self.up(x)))


class Transformer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(20, 16)
        self.positions = ms.Tensor(np.sin(np.arange(128.0)).reshape(8, 16), ms.float32)
        self.layer = Layer(16)
        self.mix = nn.Dense(16, 16)
        self.norm = nn.LayerNorm((16,), epsilon=1e-5)
        self.head = nn.Dense(16, 20, has_bias=False)
        self.head.weight = self.tokens.embedding_table

    def construct(self, ids):
        x = self.norm(ops.gelu(self.mix(self.layer(self.tokens(ids) + self.positions))))
        return {"spread": ops.std(x, -1, 1), "logits": self.head(x)}


class Quantize(nn.Cell):
    def construct(self, x):
        return x + ops.stop_gradient((x * 4).floor() / 4 - x)


class PaddedEmbedding(nn.Embedding):
    def construct(self, ids):
        rows = super().construct(ids)
        return ops.where((ids == self.padding_idx).unsqueeze(-1), ops.stop_gradient(rows), rows)


class SELU(nn.Cell):
    def construct(self, x):
        return 1.0507009873554805 * ops.where(x > 0, x, 1.6732632423543772 * ops.expm1(x))


class RNN(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed = PaddedEmbedding(6, 8, padding_idx=0)
        self.conv = nn.Conv1d(8, 8, 3, pad_mode="pad", padding=1, has_bias=True)
        self.lstm = nn.LSTM(8, 8, batch_first=True)
        self.cell = nn.GRUCell(8, 8)
        self.quantize = Quantize()
        self.selu = SELU()
        self.head = nn.Dense(32, 5)
        self.scores = nn.LogSoftmax(1)

    def construct(self, ids):
        x = self.conv(self.embed(ids).transpose(1, 2)).transpose(1, 2)
        x, (hidden, memory) = self.lstm(x)
        state, states = hidden[0], []
        for step in range(4):
            state = self.cell(x[:, step], state)
            states.append(state)
        y = self.selu(self.quantize(ops.cat(states, 1)))
        return self.scores(self.head(ops.dropout(y, 0.25, self.training))), ops.stop_gradient(memory)


class DoubledGradientReLU(nn.Cell):
    def construct(self, x):
        return ops.relu(x)

    def bprop(self, x, out, gradient):
        return (2 * gradient * (x > 0),)


class StoppedWeightDense(nn.Dense):
    def construct(self, x):
        return ops.dense(x, ops.stop_gradient(self.weight), self.bias)


class TransposedDense(nn.Dense):
    def construct(self, x):
        return x @ self.weight + self.bias
