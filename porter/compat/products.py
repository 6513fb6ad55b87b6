"""Einstein sums and other products, from matmul. MindSpore has no einsum for CPU."""

from __future__ import annotations

import math
import string
from typing import Any

import mindspore as ms
from mindspore import ops

from .casting import promoted

_Term = tuple[ms.Tensor, list[Any]]  # a tensor and the labels of its axes


def _labels(subscripts: str, broadcast_axes: int) -> list[Any]:
    """The axes of an ellipsis are numbered from the right, as they broadcast."""
    before, dots, after = subscripts.partition("...")
    return [*before, *(range(-broadcast_axes, 0) if dots else ()), *after]


def _without_repeats(tensor: ms.Tensor, labels: list[Any]) -> _Term:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, second = [axis for axis, other in enumerate(labels) if other == label][:2]
            tensor = ops.diagonal(tensor, 0, first, second)
            labels = [other for axis, other in enumerate(labels) if axis not in (first, second)] + [label]
    return tensor, labels


def _summed(term: _Term, needed: Any) -> _Term:
    tensor, labels = term
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    return (tensor.sum(axes) if axes else tensor), [label for label in labels if label in needed]


def _arranged(term: _Term, order: list[Any]) -> ms.Tensor:
    tensor, labels = term
    return tensor if labels == order else tensor.permute([labels.index(label) for label in order])


def _contract(left: _Term, right: _Term, needed: set[Any]) -> _Term:
    left, right = _summed(left, needed | set(right[1])), _summed(right, needed | set(left[1]))
    sizes = dict(zip(left[1], left[0].shape)) | dict(zip(right[1], right[0].shape))
    batch = [label for label in left[1] if label in right[1] and label in needed]
    inner = [label for label in left[1] if label in right[1] and label not in needed]
    rows, columns = ([label for label in term[1] if label not in batch + inner] for term in (left, right))

    def matrices(term: _Term, *groups: list[Any]) -> ms.Tensor:
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return _arranged(term, [label for group in groups for label in group]).reshape(shape)

    first, second = matrices(left, batch, rows, inner), matrices(right, batch, inner, columns)
    labels = batch + rows + columns
    return (ops.bmm(first, second) if inner else first * second).reshape(
        tuple(sizes[label] for label in labels)
    ), labels


def _from_sublists(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """`einsum(a, [0, 1], b, [1, 2], [0, 2])`."""
    letters = string.ascii_uppercase + string.ascii_lowercase
    lists = [*arguments[1::2], *arguments[-1:] * (len(arguments) % 2)]
    words = ["".join("..." if item is ... else letters[item] for item in items) for items in lists]
    count = len(arguments) // 2
    return "->".join([",".join(words[:count]), *words[count:]]), arguments[: 2 * count : 2]


def einsum(equation: Any, *operands: Any) -> ms.Tensor:
    if not isinstance(equation, str):
        equation, operands = _from_sublists((equation, *operands))
    tensors = promoted(operands[0] if isinstance(operands[0], (tuple, list)) else operands)
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    words = inputs.split(",")
    spare = [tensor.ndim - len(word.replace("...", "")) for word, tensor in zip(words, tensors)]
    labelled = [_labels(word, count) for word, count in zip(words, spare)]
    if len(words) != len(tensors) or any(len(labels) != t.ndim for labels, t in zip(labelled, tensors)):
        raise RuntimeError(f"einsum: {equation!r} does not fit the shapes {[tensor.shape for tensor in tensors]}")
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1))
    wanted = _labels(output, max(spare))
    sizes: dict[Any, int] = {}
    for labels, tensor in zip(labelled, tensors):
        for label, size in zip(labels, tensor.shape):
            if sizes.setdefault(label, size) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise RuntimeError(f"einsum: axis {label!r} of {equation!r} has the sizes {sizes[label]} and {size}")
    terms = []
    for labels, tensor in zip(labelled, tensors):
        kept = [label for label, size in zip(labels, tensor.shape) if size == sizes[label]]  # the others broadcast
        shape = tuple(sizes[label] for label in kept)
        terms.append(_without_repeats(tensor if shape == tensor.shape else tensor.reshape(shape), kept))
    result = terms[0]
    for place in range(1, len(terms)):
        result = _contract(result, terms[place], set(wanted).union(*(labels for _, labels in terms[place + 1 :])))
    return _arranged(_summed(result, wanted), wanted)


def tensordot(a: ms.Tensor, b: ms.Tensor, dims: Any = 2) -> ms.Tensor:
    dims = dims.tolist() if isinstance(dims, ms.Tensor) else dims
    dims = dims[0] if isinstance(dims, list) and len(dims) == 1 else dims
    ours, theirs = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for mine, other in zip(ours, theirs):
        right[other] = left[mine]
    return einsum(a, left, b, right)


def multi_dot(tensors: Any) -> ms.Tensor:
    first, *others = tensors
    for other in others:
        first = ops.matmul(first, other)
    return first


def cross(input: ms.Tensor, other: ms.Tensor, dim: Any = None) -> ms.Tensor:
    """With no `dim`, along the first axis of size 3."""
    dim = input.shape.index(3) if dim is None else dim
    (a0, a1, a2), (b0, b1, b2) = input.unbind(dim), other.unbind(dim)
    return ops.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], dim)


def scaled_sum(input: ms.Tensor, product: ms.Tensor, beta: Any, alpha: Any) -> ms.Tensor:
    """With `beta=0`, PyTorch does not read `input`, which may then hold NaN."""
    return (product * alpha if beta == 0 else input * beta + product * alpha).to(product.dtype)
