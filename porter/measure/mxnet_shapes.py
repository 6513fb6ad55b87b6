"""Shape inference for MXNet symbols. A rule returns the node's outputs, and declares the shapes of its weights."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from porter.measure.counting import Shape


class ShapeNotKnown(Exception):
    """Its argument is the position of an input whose shape only the user can give."""


@dataclass
class Node:
    """`inputs` is None where a variable's shape is not known yet; `roles` says what such a variable is."""

    op: str
    attributes: dict[str, str]
    inputs: list[Shape | None]
    roles: dict[int, str] = field(default_factory=dict)

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self.attributes:
            return default
        text = str(self.attributes[key])
        try:
            value = ast.literal_eval(text.replace("L", "").replace("true", "True").replace("false", "False"))
        except (ValueError, SyntaxError):
            return text
        return default if value in ((), [], None) else value

    def need(self, key: str) -> Any:
        if (value := self.get(key)) is None:
            raise ValueError(f"it has no {key}")
        return value

    def sizes(self, key: str, default: int | None = None) -> Shape:
        """One value for each spatial axis."""
        value = self.need(key) if default is None else self.get(key, default)
        sizes = (value,) * (len(self.data) - 2) if isinstance(value, int) else tuple(value)
        if len(sizes) != len(self.data) - 2:
            raise ValueError(f"its {key} {sizes} does not fit an input of {self.data}")
        return sizes

    def shape(self, index: int) -> Shape:
        if (shape := self.inputs[index]) is None:
            raise ShapeNotKnown(index)
        return shape

    @property
    def data(self) -> Shape:
        return self.shape(0)

    @property
    def shapes(self) -> list[Shape]:
        return [self.shape(index) for index in range(len(self.inputs))]

    def declare(self, *shapes: Shape, start: int = 1, role: str = "parameter") -> None:
        for index, shape in zip(range(start, len(self.inputs)), shapes, strict=False):
            if role != "label" and self.inputs[index] not in (None, shape):
                raise ValueError(f"it needs a weight of {shape}, but has {self.inputs[index]}")
            self.inputs[index], self.roles[index] = self.inputs[index] or shape, role


def _channels_first(shape: Shape | None) -> Shape | None:
    return shape if shape is None or len(shape) < 3 else (shape[0], shape[-1], *shape[1:-1])


def _channels_last(shape: Shape) -> Shape:
    return shape if len(shape) < 3 else (shape[0], *shape[2:], shape[1])


def _in_any_layout(rule: Callable[[Node], Shape]) -> Callable[[Node], Shape]:
    """With NWC, NHWC or NDHWC, MXNet moves the second axis of the data, the weight and the result to the end."""

    def infer(node: Node) -> Shape:
        layout = node.get("layout", "NC")
        if layout.startswith("NC"):
            return rule(node)
        if layout not in ("NWC", "NHWC", "NDHWC"):
            raise ValueError(f"MXNet has no layout {layout}")
        moved = replace(node, inputs=list(map(_channels_first, node.inputs)))
        result = rule(moved)
        node.inputs = [shape and _channels_last(shape) for shape in moved.inputs]
        return _channels_last(result)

    return infer


def _geometry(node: Node) -> list[tuple[int, int, int, int]]:
    """Size, reach of the kernel, stride and padding of each spatial axis."""
    reach = [step * (size - 1) + 1 for size, step in zip(node.sizes("kernel"), node.sizes("dilate", 1), strict=True)]
    return list(zip(node.data[2:], reach, node.sizes("stride", 1), node.sizes("pad", 0), strict=True))


def _convolution(node: Node) -> Shape:
    filters, groups = node.need("num_filter"), node.get("num_group", 1)
    if node.data[1] % groups:
        raise ValueError(f"{node.data[1]} channels do not divide into {groups} groups")
    node.declare((filters, node.data[1] // groups, *node.sizes("kernel")), (filters,))
    sizes = [(size + 2 * pad - reach) // stride + 1 for size, reach, stride, pad in _geometry(node)]
    return (node.data[0], filters, *sizes)


def _deconvolution(node: Node) -> Shape:
    filters = node.need("num_filter")
    node.declare((node.data[1], filters // node.get("num_group", 1), *node.sizes("kernel")), (filters,))
    pairs = zip(_geometry(node), node.sizes("adj", 0), strict=True)
    sizes = [(size - 1) * stride + reach - 2 * pad + extra for (size, reach, stride, pad), extra in pairs]
    return (node.data[0], filters, *(target if any(target := node.sizes("target_shape", 0)) else sizes))


def _dense(node: Node) -> Shape:
    rows = node.data[:1] if node.get("flatten", True) else node.data[:-1]
    node.declare((node.need("num_hidden"), math.prod(node.data[len(rows) :])), (node.need("num_hidden"),))
    return (*rows, node.need("num_hidden"))


def _pooling(node: Node) -> Shape:
    if node.get("global_pool"):
        return (*node.data[:2], *(1 for _ in node.data[2:]))
    convention = node.get("pooling_convention", "valid")
    sizes = []
    for size, reach, stride, pad in _geometry(node):
        room = size + 2 * pad - (1 if convention == "same" else reach)
        further_windows = math.ceil(room / stride) if convention == "full" else room // stride
        sizes.append(0 if room < 0 else 1 + further_windows)
    return (*node.data[:2], *sizes)


def _batch_norm(node: Node) -> Shape:
    channels = (node.data[node.get("axis", 1)],)
    node.declare(channels, channels)
    node.declare(channels, channels, start=3, role="buffer")
    return node.data


def _same_with(node: Node, *weights: Shape, role: str = "parameter") -> Shape:
    node.declare(*weights, role=role)
    return node.data


def _elementwise(node: Node) -> Shape:
    known = {shape for shape in node.inputs if shape is not None} or {node.data}
    if len(known) > 1:
        raise ValueError(f"its inputs differ in shape: {sorted(known)}")
    node.declare(*[*known] * len(node.inputs), start=0)
    return node.data


def _embedding(node: Node) -> Shape:
    node.declare((node.need("input_dim"), node.need("output_dim")))
    return (*node.data, node.need("output_dim"))


def _reshape(node: Node) -> Shape:
    """0 keeps an axis, -1 is inferred, -2 keeps the rest, -3 merges two axes, and -4 splits one."""
    if node.get("shape") is None and node.get("target_shape") is not None:
        return _reshape_to_target(node)
    step = -1 if node.get("reverse") else 1
    codes, source = list(np.ravel(node.need("shape")))[::step], list(node.data)[::step]
    result: list[int] = []
    while codes:
        code = codes.pop(0)
        if code == -2:
            result, source = result + source, []
        elif code == -3:
            result.append(source.pop(0) * source.pop(0))
        elif code == -4:
            whole, first, second = source.pop(0), codes.pop(0), codes.pop(0)
            result += [whole // second if first == -1 else first, whole // first if second == -1 else second]
        else:
            result.append(code or source[0])
            source = source[1:]
    return tuple(_ghost(node.data).reshape(result[::step]).shape)


def _reshape_to_target(node: Node) -> Shape:
    """The older spelling, in which 0 is the axis to infer."""
    sizes = [size or -1 for size in np.ravel(node.need("target_shape"))]
    if node.get("keep_highest"):
        sizes[0] = node.data[0]
    return tuple(_ghost(node.data).reshape(sizes).shape)


def _ghost(shape: Shape) -> Any:
    """An array that takes no memory, so that NumPy can work out shapes."""
    return np.empty(shape, dtype=[])


def _with_axis(shape: Shape, axis: int, *sizes: int) -> Shape:
    axis = range(len(shape))[axis]
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _concat(node: Node) -> Shape:
    axis = node.get("dim", 1)
    if len({_with_axis(shape, axis) for shape in node.shapes}) > 1:
        raise ValueError(f"its inputs cannot be joined: {node.shapes}")
    return _with_axis(node.data, axis, sum(shape[axis] for shape in node.shapes))


def _split(node: Node) -> Shape:
    axis = node.get("axis", 1)
    size = node.data[axis] // node.need("num_outputs")
    return _with_axis(node.data, axis) if node.get("squeeze_axis") else _with_axis(node.data, axis, size)


def _slice_axis(node: Node) -> Shape:
    axis = node.need("axis")
    return _with_axis(node.data, axis, len(range(node.data[axis])[node.get("begin", 0) : node.get("end")]))


def _slice(node: Node) -> Shape:
    """As NumPy slices. `step` may be left out, and any bound may be None."""
    begins, ends, steps = (np.array(node.get(key, ()), object).ravel() for key in ("begin", "end", "step"))
    return tuple(_ghost(node.data)[tuple(slice(*bounds) for bounds in zip_longest(begins, ends, steps))].shape)


def _slice_like(node: Node) -> Shape:
    sizes = list(node.data)
    for axis in np.ravel(node.get("axes", range(len(sizes)))):
        axis = range(len(sizes))[axis]
        if node.shape(1)[axis] > sizes[axis]:
            raise ValueError(f"{node.data} cannot be cut to {node.shape(1)}")
        sizes[axis] = node.shape(1)[axis]
    return tuple(sizes)


def _reshape_like(node: Node) -> Shape:
    """A range of the first input's axes takes the sizes of a range of the second's."""
    replaced = range(len(node.data))[node.get("lhs_begin") : node.get("lhs_end")]
    sizes = node.shape(1)[node.get("rhs_begin") : node.get("rhs_end")]
    return tuple(_ghost(node.data).reshape(*node.data[: replaced.start], *sizes, *node.data[replaced.stop :]).shape)


def _pad(node: Node) -> Shape:
    widths = node.need("pad_width")
    return tuple(size + widths[2 * axis] + widths[2 * axis + 1] for axis, size in enumerate(node.data))


def _upsampling(node: Node) -> Shape:
    scale, channels = node.need("scale"), node.data[1]
    if node.get("sample_type") == "bilinear":
        node.declare((channels, 1, *[2 * scale - scale % 2] * 2))
    elif node.get("multi_input_mode", "concat") == "concat":
        channels = sum(shape[1] for shape in node.shapes)
    return (node.data[0], channels, *(size * scale for size in node.data[2:]))


def _reduce(node: Node) -> Shape:
    every = range(len(node.data))
    axes = {every[axis] for axis in np.ravel(node.get("axis", every))}
    axes = set(every) - axes if node.get("exclude") else axes
    kept = [1 if axis in axes else node.data[axis] for axis in every if node.get("keepdims") or axis not in axes]
    return tuple(kept) or (1,)


def _dot(node: Node) -> Shape:
    batch = len(node.data) - 2 if node.op == "batch_dot" else 0
    left, right = node.data[batch:], node.shape(1)[batch:]
    if node.get("transpose_a"):
        left = left[::-1]
    if node.get("transpose_b"):
        right = right[::-1]
    if left[-1] != right[0]:
        raise ValueError(f"{node.data} and {node.shape(1)} cannot be multiplied")
    return (*node.data[:batch], *left[:-1], *right[1:]) or (1,)


RULES: dict[str, Callable[[Node], Shape]] = {
    "same": lambda node: node.data,
    "loss": lambda node: _same_with(node, node.data[:1], role="label"),
    "elementwise": _elementwise,
    "broadcast": lambda node: np.broadcast_shapes(*node.shapes),
    "convolution": _in_any_layout(_convolution),
    "deconvolution": _in_any_layout(_deconvolution),
    "dense": _dense,
    "pooling": _in_any_layout(_pooling),
    "adaptive_pooling": lambda node: (*node.data[:2], *node.sizes("output_size", 1)),
    "batch_norm": _batch_norm,
    "layer_norm": lambda node: _same_with(node, *[(node.data[node.get("axis", -1)],)] * 2),
    "leaky_relu": lambda node: _same_with(node, node.data[1:2]),
    "embedding": _embedding,
    "flatten": lambda node: (node.data[0], math.prod(node.data[1:])),
    "reshape": _reshape,
    "transpose": lambda node: _ghost(node.data).transpose(node.get("axes")).shape,
    "swap_axes": lambda node: _ghost(node.data).swapaxes(node.get("dim1", 0), node.get("dim2", 0)).shape,
    "expand_dims": lambda node: np.expand_dims(_ghost(node.data), node.need("axis")).shape,
    "squeeze": lambda node: _ghost(node.data).squeeze(node.get("axis")).shape,
    "concat": _concat,
    "split": _split,
    "slice_axis": _slice_axis,
    "slice": _slice,
    "slice_like": _slice_like,
    "reshape_like": _reshape_like,
    "crop": lambda node: (*node.data[:2], *(node.shape(1)[2:] if len(node.inputs) > 1 else node.need("h_w"))),
    "pad": _pad,
    "upsampling": _upsampling,
    "reduce": _reduce,
    "dot": _dot,
}
