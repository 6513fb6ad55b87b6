"""Einstein sums and other products, from matmul. MindSpore has no einsum for CPU."""

from __future__ import annotations

import math
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Union

import mindspore as ms
from mindspore import ops

from .casting import promoted
from .compiled_layers import is_empty
from .empty_tensors import constant_from, matmul
from .python_numbers import number_for

# A letter of an equation, or the number of an axis of its ellipsis. Those count from the right, as they broadcast.
_Label = Union[str, int]


# What is done to one tensor, in this order: a reshape, diagonals, a sum, a permutation and a reshape.
_Steps = tuple[Any, ...]


class _Term(NamedTuple):
    """A tensor that does not exist yet: a label for each axis, and the steps so far."""

    labels: list[_Label]
    shape: tuple[int, ...]
    diagonals: tuple[tuple[int, int], ...] = ()
    summed: tuple[int, ...] = ()

    def summed_down_to(self, needed: Collection[_Label]) -> _Term:
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in needed)
        return self._replace(labels=[label for label in self.labels if label in needed], summed=axes)

    def arranged(self, groups: Sequence[list[_Label]], sizes: dict[_Label, int]) -> _Steps:
        """With one axis for each group of labels."""
        order = tuple(self.labels.index(label) for group in groups for label in group)
        shape = tuple(math.prod(sizes[label] for label in group) for group in groups)
        return self.shape, self.diagonals, self.summed, () if order == tuple(sorted(order)) else order, shape


def _after_steps(tensor: ms.Tensor, steps: _Steps) -> ms.Tensor:
    first_shape, diagonals, summed, order, last_shape = steps
    tensor = _reshaped(tensor, first_shape)
    for first, second in diagonals:
        tensor = ops.diagonal(tensor, 0, first, second)
    if summed:
        tensor = tensor.sum(summed)
    return _reshaped(tensor.permute(order) if order else tensor, last_shape)


def _reshaped(tensor: ms.Tensor, shape: tuple[int, ...]) -> ms.Tensor:
    return tensor if tensor.shape == shape else tensor.reshape(shape)


def _labels(subscripts: str, ellipsis_rank: int) -> list[_Label]:
    before, ellipsis, after = subscripts.partition("...")
    inside = range(-ellipsis_rank, 0) if ellipsis else ()
    return [*before, *inside, *after]


def _parsed(equation: str, shapes: Sequence[tuple[int, ...]]) -> tuple[list[_Term], list[_Label]]:
    """The operands, and the labels of the result."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    words = inputs.split(",")
    ranks = [len(shape) - len(word.replace("...", "")) for word, shape in zip(words, shapes)]
    terms = [_Term(_labels(word, rank), shape) for shape, word, rank in zip(shapes, words, ranks)]
    if len(words) != len(shapes) or any(len(term.labels) != len(term.shape) for term in terms):
        raise RuntimeError(f"einsum: {equation!r} does not fit the shapes {list(shapes)}")
    if not arrow:
        used_once = [letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1]
        output = "..." + "".join(sorted(used_once))
    return terms, _labels(output, max(ranks))


def _broadcast_sizes(terms: list[_Term]) -> dict[_Label, int]:
    sizes: dict[_Label, int] = {}
    for term in terms:
        for label, size in zip(term.labels, term.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise RuntimeError(f"einsum: axis {label!r} has the sizes {sizes[label]} and {size}")
    return sizes


def _without_broadcast_axes(term: _Term, sizes: dict[_Label, int]) -> _Term:
    labels = [label for label, size in zip(term.labels, term.shape) if size == sizes[label]]
    return _Term(labels, tuple(sizes[label] for label in labels))


def _without_repeats(term: _Term) -> _Term:
    """A label that stands twice asks for the diagonal."""
    labels, diagonals = term.labels, []
    for label in dict.fromkeys(term.labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            diagonals.append((first, second))
            labels = [*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label]
    return _Term(labels, term.shape, tuple(diagonals))


def _contracted(left: _Term, right: _Term, needed: set[_Label], sizes: dict[_Label, int]) -> tuple[_Term, Any]:
    """Their product, and how to get it: the steps to two batches of matrices, and whether anything is summed."""
    left = left.summed_down_to(needed.union(right.labels))
    right = right.summed_down_to(needed.union(left.labels))
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows = [label for label in left.labels if label not in shared]
    columns = [label for label in right.labels if label not in shared]
    labels = batch + rows + columns
    way = left.arranged((batch, rows, inner), sizes), right.arranged((batch, inner, columns), sizes), bool(inner)
    return _Term(labels, tuple(sizes[label] for label in labels)), way


def _subscripts(sublist: Sequence[Any]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    return "".join("..." if item is ... else letters[item] for item in sublist)


@ms.constexpr
def _equation_of(sublists: Sequence[Any], output: Sequence[Any] | None) -> str:
    equation = ",".join(map(_subscripts, sublists))
    return equation if output is None else f"{equation}->{_subscripts(output)}"


@ms.constexpr
def _plan(equation: str, shapes: tuple[tuple[int, ...], ...]) -> tuple[tuple[Any, ...], _Steps]:
    """Each product in turn, and the steps after the last. It follows from the shapes, so a graph can have it."""
    terms, wanted = _parsed(equation, shapes)
    sizes = _broadcast_sizes(terms)
    result, *waiting = [_without_repeats(_without_broadcast_axes(term, sizes)) for term in terms]
    products = []
    while waiting:
        term, *waiting = waiting
        needed = set(wanted).union(*[later.labels for later in waiting])
        result, way = _contracted(result, term, needed, sizes)
        products.append(way)
    return tuple(products), result.summed_down_to(wanted).arranged([[label] for label in wanted], sizes)


def einsum(equation: str | ms.Tensor, *operands: Any) -> ms.Tensor:
    if not isinstance(equation, str):  # `einsum(a, [0, 1], b, [1, 2], [0, 2])`, in which the last list may be left out
        output = None if len(operands) % 2 else operands[-1]
        sublists = operands[::2]
        operands = ((equation,) + operands[1::2])[: len(sublists)]  # noqa: RUF005  (a graph takes no star here)
        equation = _equation_of(sublists, output)
    tensors = promoted(operands[0] if isinstance(operands[0], (tuple, list)) else operands)
    products, last_steps = _plan(equation, tuple([tensor.shape for tensor in tensors]))
    for tensor in tensors:
        if is_empty(tensor):
            return constant_from(last_steps[-1], 0, tensor.dtype, *tensors)
    result = tensors[0]
    for (left, right, is_summed), tensor in zip(products, tensors[1:]):
        first, second = _after_steps(result, left), _after_steps(tensor, right)
        result = ops.bmm(first, second) if is_summed else first * second
    return _after_steps(result, last_steps)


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
