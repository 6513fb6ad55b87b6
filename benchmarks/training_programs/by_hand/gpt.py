"""pytorch/gpt.py with MindSpore's stock layers, a stored mask, the fused loss and the one AdamW that is PyTorch's."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.experimental.optim import AdamW

TOKENS, LENGTH, WIDTH, HEADS, DEPTH = 65, 64, 128, 4, 4
FUTURE = ms.Tensor(np.triu(np.full((LENGTH, LENGTH), -np.inf, np.float32), 1))


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm1 = nn.LayerNorm((WIDTH,), epsilon=1e-5)
        self.qkv = nn.Dense(WIDTH, 3 * WIDTH)
        self.out = nn.Dense(WIDTH, WIDTH)
        self.norm2 = nn.LayerNorm((WIDTH,), epsilon=1e-5)
        self.mlp = nn.SequentialCell(nn.Dense(WIDTH, 4 * WIDTH), nn.GELU(approximate=False), nn.Dense(4 * WIDTH, WIDTH))
        self.scores, self.mix = ops.BatchMatMul(transpose_b=True), ops.BatchMatMul()

    def construct(self, x):
        batch, length, _ = x.shape
        parts = self.qkv(self.norm1(x)).split(WIDTH, 2)
        q, k, v = (part.reshape(batch, length, HEADS, -1).swapaxes(1, 2) for part in parts)
        mixed = self.mix(ops.softmax(self.scores(q * q.shape[-1] ** -0.5, k) + FUTURE, -1), v)
        x = x + self.out(mixed.swapaxes(1, 2).reshape(batch, length, WIDTH))
        return x + self.mlp(self.norm2(x))


class GPT(nn.Cell):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(TOKENS, WIDTH)
        self.places = nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.SequentialCell([Block() for _ in range(DEPTH)])
        self.norm = nn.LayerNorm((WIDTH,), epsilon=1e-5)
        self.loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")

    def construct(self, tokens, targets):
        x = self.blocks(self.words(tokens) + self.places.embedding_table)
        logits = ops.dense(self.norm(x), self.words.embedding_table)
        return self.loss(logits.reshape(-1, TOKENS), targets.reshape(-1))


model = GPT().set_train()
optimizer = AdamW(model.trainable_params(), lr=1e-3, weight_decay=0.1)
grad_fn = ms.value_and_grad(lambda tokens, targets: model(tokens, targets) / 2, None, optimizer.parameters)


def train(batches):
    for batch in batches:
        tokens, targets = ms.tensor(batch[0]), ms.tensor(batch[1])
        _, first = grad_fn(tokens[0], targets[0])
        loss, second = grad_fn(tokens[1], targets[1])
        optimizer(ops.clip_by_global_norm(tuple(a + b for a, b in zip(first, second, strict=True)), 1.0))
        yield loss.item()
