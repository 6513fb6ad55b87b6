"""The counting rule, on shapes alone. Every framework and file format goes through it."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from porter.mapping import settings

Shape = tuple[int, ...]
KINDS = ("convolution", "matmul", "bias", "relu", "pooling")


@dataclass(frozen=True)
class Operation:
    """One execution of an op. `inputs` has its tensors in order, with None for an optional one left out.

    `options` may hold `kernel`, `transposed`, `transpose_a`, `equation` and `hidden_size`.
    """

    inputs: list[Shape | None]
    output: Shape
    options: Mapping[str, Any] = field(default_factory=dict)

    def shape(self, index: int) -> Shape:
        return self.inputs[index] or ()

    def size(self, index: int) -> int:
        return math.prod(self.shape(index))

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    @property
    def results(self) -> int:
        return math.prod(self.output)

    def with_bias(self, kind: str, products: int, index: int = 2) -> dict[str, int]:
        return {kind: products, "bias": self.results} if self.has(index) else {kind: products}


@cache
def rules_of(source: str) -> dict[str, str]:
    """The rule's name for each op of `torch`, `mindspore`, `onnx` or `mxnet`."""
    return {op: rule for rule, ops in settings("operations")["count"][source].items() for op in ops}


def count(rule: str | None, operation: Operation) -> dict[str, int]:
    """The operations by kind; empty if the rule does not cover this one."""
    return _RULES[rule](operation) if rule in _RULES else {}


def is_bias(shape: Shape, result: Shape) -> bool:
    """Whether a weight of this shape, added to a product, is a bias: one value for each channel."""
    return sum(size != 1 for size in shape) <= 1 and len(shape) <= len(result)


def _convolution(op: Operation) -> dict[str, int]:
    return op.with_bias("convolution", op.results * math.prod(op.shape(1)[1:]))


def _transposed_convolution(op: Operation) -> dict[str, int]:
    return op.with_bias("convolution", op.size(0) * math.prod(op.shape(1)[1:]))


def _matmul(op: Operation) -> dict[str, int]:
    return op.with_bias("matmul", op.results * op.shape(0)[-2 if op.options.get("transpose_a") else -1])


def _added_matmul(op: Operation) -> dict[str, int]:
    products = {"matmul": op.results * op.shape(1)[-1]}
    return {**products, "bias": op.results} if is_bias(op.shape(0), op.output) else products


def _attention(op: Operation) -> dict[str, int]:
    """Scores and their weighted sum, in full: a causal mask saves nothing in a plain implementation."""
    keys = op.shape(1)[-2] + (op.shape(4)[-2] if op.options.get("past") else 0)
    queries = op.results // max(op.output[-1], 1)
    return {"matmul": queries * keys * (op.shape(0)[-1] + op.output[-1])}


def _recurrent(op: Operation) -> dict[str, int]:
    """The input, then every weight and bias: each is used once for every step of every sequence."""
    steps = math.prod(op.shape(0)[:-1])
    weights = [shape for shape in op.inputs[1:] if shape]
    products = steps * sum(math.prod(shape) for shape in weights if len(shape) == 2)
    return {"matmul": products, "bias": steps * sum(shape[0] for shape in weights if len(shape) == 1)}


def _packed_lstm(op: Operation) -> dict[str, int]:
    """MindSpore packs the weights into one tensor, with the two biases of each gate added up beforehand."""
    steps = math.prod(op.shape(0)[:-1])
    biases = 4 * op.options["hidden_size"] * op.shape(1)[0] if op.options.get("has_bias") else 0
    return {"matmul": steps * (op.size(3) - biases), "bias": steps * 2 * biases}


def _onnx_recurrent(op: Operation) -> dict[str, int]:
    steps = math.prod(op.shape(0)[:-1])
    return {"matmul": steps * (op.size(1) + op.size(2)), "bias": steps * op.size(3) if op.has(3) else 0}


def _einsum(op: Operation) -> dict[str, int]:
    terms, arrow, result = op.options["equation"].replace(" ", "").partition("->")
    if len(op.inputs) != 2:
        return {}
    sizes: dict[str, int] = {}
    for term, shape in zip(terms.split(","), map(op.shape, (0, 1)), strict=True):
        head, _, tail = term.partition("...")
        sizes |= dict(zip(head, shape, strict=False)) | dict(zip(tail[::-1], shape[::-1], strict=False))
    shared = [letter for letter, times in Counter(terms).items() if times > 1 and letter in sizes]
    summed = [letter for letter in shared if not (arrow and letter in result)]
    return {"matmul": op.results * math.prod(sizes[letter] for letter in summed)} if summed else {}


def _adaptive_pooling(op: Operation) -> dict[str, int]:
    """The elements of all windows, which overlap where the sizes do not divide."""
    total = 1
    for size, parts in zip(op.shape(0), op.output, strict=True):
        total *= sum(-(-(part + 1) * size // parts) - part * size // parts for part in range(parts))
    return {"pooling": total}


def _mean(op: Operation) -> dict[str, int]:
    """A mean over all the spatial axes of images is global pooling, whichever way it is spelled."""
    shape = op.shape(0)
    spatial = len(shape) >= 4 and op.output[:2] == shape[:2] and op.results == math.prod(shape[:2])
    return {"pooling": op.size(0)} if spatial else {}


_RULES: dict[str | None, Callable[[Operation], dict[str, int]]] = {
    "convolution": _convolution,
    "transposed_convolution": _transposed_convolution,
    "either_convolution": lambda op: (_transposed_convolution if op.options["transposed"] else _convolution)(op),
    "dense": lambda op: op.with_bias("matmul", op.results * op.shape(1)[-1]),
    "matmul": _matmul,
    "added_matmul": _added_matmul,
    "bilinear": lambda op: op.with_bias("matmul", op.results * math.prod(op.shape(2)[1:]), index=3),
    "attention": _attention,
    "recurrent": _recurrent,
    "packed_lstm": _packed_lstm,
    "onnx_recurrent": _onnx_recurrent,
    "einsum": _einsum,
    "bias": lambda op: {"bias": op.results},
    "relu": lambda op: {"relu": op.results},
    "pooling": lambda op: {"pooling": op.results * math.prod(op.options["kernel"])},
    "adaptive_pooling": _adaptive_pooling,
    "mean": _mean,
}
