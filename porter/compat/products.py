"""Einstein sums and other products, from matmul. MindSpore has no einsum for CPU."""

from __future__ import annotations

import math
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Union

import mindspore as ms
from mindspore import ops

from .casting import promoted
from .empty_tensors import constant_from, matmul
from .python_numbers import number_for

# A letter of an equation, or the number of an axis of its ellipsis. Those count from the right, as they broadcast.
_Label = Union[str, int]


class _Term(NamedTuple):
    """A tensor, with a label for each axis."""

    tensor: ms.Tensor
    labels: list[_Label]

    def summed_down_to(self, needed: Collection[_Label]) -> _Term:
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in needed)
        if not axes:
            return self
        return _Term(self.tensor.sum(axes), [label for label in self.labels if label in needed])

    def in_order(self, labels: list[_Label]) -> ms.Tensor:
        if labels == self.labels:
            return self.tensor
        return self.tensor.permute([self.labels.index(label) for label in labels])

    def as_matrices(self, batch: list[_Label], rows: list[_Label], columns: list[_Label]) -> ms.Tensor:
        sizes = dict(zip(self.labels, self.tensor.shape))
        shape = [math.prod(sizes[label] for label in group) for group in (batch, rows, columns)]
        return self.in_order(batch + rows + columns).reshape(shape)


def _labels(subscripts: str, ellipsis_rank: int) -> list[_Label]:
    before, ellipsis, after = subscripts.partition("...")
    inside = range(-ellipsis_rank, 0) if ellipsis else ()
    return [*before, *inside, *after]


def _ellipsis_rank(subscripts: str, tensor: ms.Tensor) -> int:
    return tensor.ndim - len(subscripts.replace("...", ""))


def _parsed(equation: str, tensors: list[ms.Tensor]) -> tuple[list[_Term], list[_Label]]:
    """The operands, and the labels of the result."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    words = inputs.split(",")
    ranks = [_ellipsis_rank(word, tensor) for word, tensor in zip(words, tensors)]
    terms = [_Term(tensor, _labels(word, rank)) for tensor, word, rank in zip(tensors, words, ranks)]
    if len(words) != len(tensors) or any(len(term.labels) != term.tensor.ndim for term in terms):
        raise RuntimeError(f"einsum: {equation!r} does not fit the shapes {[tensor.shape for tensor in tensors]}")
    if not arrow:
        used_once = [letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1]
        output = "..." + "".join(sorted(used_once))
    return terms, _labels(output, max(ranks))


def _broadcast_sizes(terms: list[_Term]) -> dict[_Label, int]:
    sizes: dict[_Label, int] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise RuntimeError(f"einsum: axis {label!r} has the sizes {sizes[label]} and {size}")
    return sizes


def _without_broadcast_axes(term: _Term, sizes: dict[_Label, int]) -> _Term:
    labels = [label for label, size in zip(term.labels, term.tensor.shape) if size == sizes[label]]
    if labels == term.labels:
        return term
    return _Term(term.tensor.reshape(tuple(sizes[label] for label in labels)), labels)


def _without_repeats(term: _Term) -> _Term:
    """A label that stands twice asks for the diagonal."""
    tensor, labels = term
    for label in dict.fromkeys(term.labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            tensor = ops.diagonal(tensor, 0, first, second)
            labels = [*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label]
    return _Term(tensor, labels)


def _contracted(left: _Term, right: _Term, needed: set[_Label], sizes: dict[_Label, int]) -> _Term:
    left = left.summed_down_to(needed.union(right.labels))
    right = right.summed_down_to(needed.union(left.labels))
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows = [label for label in left.labels if label not in shared]
    columns = [label for label in right.labels if label not in shared]
    first = left.as_matrices(batch, rows, inner)
    second = right.as_matrices(batch, inner, columns)
    product = ops.bmm(first, second) if inner else first * second
    labels = batch + rows + columns
    return _Term(product.reshape(tuple(sizes[label] for label in labels)), labels)


def _subscripts(sublist: Sequence[Any]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    return "".join("..." if item is ... else letters[item] for item in sublist)


def _from_sublists(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """`einsum(a, [0, 1], b, [1, 2], [0, 2])`, in which the last list may be left out."""
    equation = ",".join(_subscripts(sublist) for sublist in arguments[1::2])
    if len(arguments) % 2 == 0:
        return equation, arguments[::2]
    return f"{equation}->{_subscripts(arguments[-1])}", arguments[:-1:2]


def einsum(equation: str | ms.Tensor, *operands: Any) -> ms.Tensor:
    if not isinstance(equation, str):
        equation, operands = _from_sublists((equation, *operands))
    tensors = promoted(operands[0] if isinstance(operands[0], (tuple, list)) else operands)
    terms, wanted = _parsed(equation, tensors)
    sizes = _broadcast_sizes(terms)
    if 0 in sizes.values():
        return constant_from(tuple(sizes[label] for label in wanted), 0, tensors[0].dtype, *tensors)
    result, *waiting = [_without_repeats(_without_broadcast_axes(term, sizes)) for term in terms]
    while waiting:
        term, *waiting = waiting
        needed = set(wanted).union(*[later.labels for later in waiting])
        result = _contracted(result, term, needed, sizes)
    return result.summed_down_to(wanted).in_order(wanted)


def tensordot(a: ms.Tensor, b: ms.Tensor, dims: Any = 2) -> ms.Tensor:
    """`dims` is a count of axes, or a list of `a`'s axes and one of `b`'s."""
    if isinstance(dims, ms.Tensor):
        dims = dims.tolist()
    if isinstance(dims, list) and len(dims) == 1:
        dims = dims[0]
    axes_of_a, axes_of_b = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    labels_of_a = list(range(a.ndim))
    labels_of_b = list(range(a.ndim, a.ndim + b.ndim))
    for axis_of_a, axis_of_b in zip(axes_of_a, axes_of_b):
        labels_of_b[axis_of_b] = labels_of_a[axis_of_a]
    return einsum(a, labels_of_a, b, labels_of_b)


def multi_dot(tensors: Sequence[ms.Tensor]) -> ms.Tensor:
    product = tensors[0]
    for tensor in tensors[1:]:
        product = matmul(product, tensor)
    return product


def chain_matmul(*matrices: ms.Tensor) -> ms.Tensor:
    return multi_dot(matrices) if len(matrices) > 1 else ms.Tensor.copy(matrices[0])


def cross(input: ms.Tensor, other: ms.Tensor, dim: int | None = None) -> ms.Tensor:
    """With no `dim`, along the first axis of size 3."""
    axis = input.shape.index(3) if dim is None else dim
    a0, a1, a2 = input.unbind(axis)
    b0, b1, b2 = other.unbind(axis)
    return ops.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axis)


def scaled_sum(input: ms.Tensor, product: ms.Tensor, beta: float, alpha: float) -> ms.Tensor:
    """With `beta=0`, PyTorch does not read `input`, which may then hold NaN."""
    result = product * number_for(product, alpha)
    if beta != 0:
        result = input * number_for(input, beta) + result
    return result.to(product.dtype)
