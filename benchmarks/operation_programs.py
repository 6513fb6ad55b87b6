"""The commonest operations of public models, in PyTorch, at the sizes of GPT-2 and ResNet. See operation_speed.py."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TOKENS, WIDE, HEADS, SCORES = "2x128x768", "2x128x3072", "2x12x128x64", "2x12x128x128"
IMAGES, MAPS = "4x3x112x112", "4x64x56x56"


def add(x: Tensor, y: Tensor):
    return x + y


def multiply(x: Tensor, y: Tensor):
    return x * y


def scale(x: Tensor):
    return x * 0.125


def divide(x: Tensor):
    return x / 8.0


def product(x: Tensor, y: Tensor):
    return x @ y


def scores(q: Tensor, k: Tensor):
    return q @ k.transpose(-2, -1)


def einsum(q: Tensor, k: Tensor):
    return torch.einsum("bhqd,bhkd->bhqk", q, k)


def attention(q: Tensor, k: Tensor, v: Tensor):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def linear(x: Tensor, weight: Tensor):
    return F.linear(x, weight)


def softmax(x: Tensor):
    return F.softmax(x, dim=-1)


def log_softmax(x: Tensor):
    return F.log_softmax(x, dim=-1)


def masked_fill(x: Tensor, mask: Tensor):
    return x.masked_fill(mask == 0, -1e9)


def transpose(x: Tensor):
    return x.transpose(1, 2).contiguous()


def cat(x: Tensor, y: Tensor):
    return torch.cat([x, y], dim=1)


def chunk(x: Tensor):
    first, second = x.chunk(2, dim=-1)
    return first * second


def last_position(x: Tensor):
    return x[:, -1, :] * 2


def mean(x: Tensor):
    return x.mean(-1)


def total(x: Tensor):
    return x.sum()


def rms_norm(x: Tensor):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


def max_pool(x: Tensor):
    return F.max_pool2d(x, 2)


def avg_pool(x: Tensor):
    return F.avg_pool2d(x, 2)


def interpolate(x: Tensor):
    return F.interpolate(x, scale_factor=2, mode="nearest")


def pad(x: Tensor):
    return F.pad(x, (1, 1, 1, 1))


def cross_entropy(logits: Tensor, labels: Tensor):
    return F.cross_entropy(logits, labels)


def mse_loss(x: Tensor, y: Tensor):
    return F.mse_loss(x, y)


# By title: a layer or a function, and its inputs.
OPERATIONS = {
    "Linear": (nn.Linear(768, 3072), [TOKENS]),
    "F.linear, one row": (linear, ["1x768", "8192x768"]),
    "Conv2d 3x3": (nn.Conv2d(64, 64, 3, padding=1, bias=False), [MAPS]),
    "Conv2d 1x1": (nn.Conv2d(64, 256, 1), [MAPS]),
    "Conv2d 7x7": (nn.Conv2d(3, 64, 7, 2, 3, bias=False), [IMAGES]),
    "Conv2d, depthwise": (nn.Conv2d(64, 64, 3, padding=1, groups=64, bias=False), [MAPS]),
    "BatchNorm2d": (nn.BatchNorm2d(64), [MAPS]),
    "LayerNorm": (nn.LayerNorm(768), [TOKENS]),
    "GroupNorm": (nn.GroupNorm(8, 64), [MAPS]),
    "RMS norm": (rms_norm, [TOKENS]),
    "Embedding": (nn.Embedding(8192, 768), ["2x128:int64:0..8191"]),
    "Dropout": (nn.Dropout(0.1), [TOKENS]),
    "ReLU": (nn.ReLU(), [MAPS]),
    "GELU": (nn.GELU(), [WIDE]),
    "SiLU": (nn.SiLU(), [WIDE]),
    "Sigmoid": (nn.Sigmoid(), [WIDE]),
    "Tanh": (nn.Tanh(), [WIDE]),
    "softmax": (softmax, [SCORES]),
    "log_softmax": (log_softmax, ["256x1000"]),
    "attention": (attention, [HEADS] * 3),
    "@ on 4-D": (product, [SCORES, HEADS]),
    "@ with a transpose": (scores, [HEADS] * 2),
    "einsum": (einsum, [HEADS] * 2),
    "masked_fill": (masked_fill, [SCORES, "128x128:int64:0..1"]),
    "x + y": (add, [MAPS] * 2),
    "x + y, broadcast": (add, [TOKENS, "768"]),
    "x * y": (multiply, [MAPS] * 2),
    "x * number": (scale, [SCORES]),
    "x / number": (divide, [SCORES]),
    "transpose": (transpose, [HEADS]),
    "cat": (cat, [MAPS] * 2),
    "chunk": (chunk, [WIDE]),
    "slice": (last_position, [TOKENS]),
    "mean": (mean, [TOKENS]),
    "sum": (total, [MAPS]),
    "F.max_pool2d": (max_pool, [MAPS]),
    "F.avg_pool2d": (avg_pool, [MAPS]),
    "AdaptiveAvgPool2d": (nn.AdaptiveAvgPool2d(1), ["4x512x7x7"]),
    "interpolate": (interpolate, ["4x64x28x28"]),
    "pad": (pad, [MAPS]),
    "cross_entropy": (cross_entropy, ["256x8192", "256:int64:0..8191"]),
    "mse_loss": (mse_loss, [IMAGES] * 2),
}
