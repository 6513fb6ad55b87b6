"""Output shapes of TensorFlow's common ops. Each rule raises ValueError for inputs that the op would refuse."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from porter.graph.graphdef_file import dimensions

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Operands:
    """`values` holds the inputs that are small constants, and None for the others."""

    node: Any
    attributes: dict[str, Any]
    shapes: list[Shape]
    values: list[Any]

    @property
    def channel_axis(self) -> int:
        return 1 if self.attributes.get("data_format", "NHWC").startswith("NC") else -1


def _agree(first: int | None, second: int | None, what: str) -> int | None:
    if None not in (first, second) and first != second:
        raise ValueError(f"{what} differ ({first} and {second})")
    return second if first is None else first


def _broadcast(shapes: list[Shape]) -> Shape:
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        fixed = set(sizes) - {1, None}
        if len(fixed) > 1:
            raise ValueError(f"the shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
        result.append(fixed.pop() if fixed else None if None in sizes else 1)
    return tuple(reversed(result))


def _declared(op: Operands) -> Shape | None:
    return dimensions(op.node.attr["shape"].shape) if "shape" in op.attributes else None


def _per_channel(op: Operands) -> Shape:
    if len(op.shapes[1]) != 1:
        raise ValueError("its second input must be a vector")
    _agree(op.shapes[0][op.channel_axis], op.shapes[1][0], "the channel counts")
    return op.shapes[0]


def check_window(attributes: dict[str, Any]) -> None:
    """What can be told about a 2-D convolution or pooling without knowing its input."""
    for key in ("strides", "dilations", "ksize"):
        sizes = attributes.get(key, [1, 1, 1, 1])
        if len(sizes) != 4 or min(sizes) < 1:
            raise ValueError(f"{key} needs four positive values, such as 1,2,2,1, but is {sizes}")
        channel = 1 if attributes.get("data_format", "NHWC").startswith("NC") else 3
        if "ksize" not in attributes and (sizes[0], sizes[channel]) != (1, 1):
            raise ValueError(f"{key} must be 1 for the batch and the channels, but is {sizes}")
    if len(attributes.get("explicit_paddings", [])) != (8 if attributes["padding"] == "EXPLICIT" else 0):
        raise ValueError("explicit_paddings needs eight values with EXPLICIT padding, and none otherwise")


def _window(op: Operands, kernel: list[int | None], channels: int | None) -> Shape:
    if len(op.shapes[0]) != 4:
        raise ValueError(f"it needs an input of rank 4, not {list(op.shapes[0])}")
    result = list(op.shapes[0])
    pads = op.attributes.get("explicit_paddings") or [0] * 8
    for axis, extent in zip((2, 3) if op.channel_axis == 1 else (1, 2), kernel, strict=True):
        size, stride = result[axis], op.attributes["strides"][axis]
        if size is None or extent is None:
            result[axis] = None
        elif op.attributes["padding"] == "SAME":
            result[axis] = -(-size // stride)
        else:
            reach = (extent - 1) * op.attributes.get("dilations", [1] * 4)[axis] + 1
            if (room := size + pads[2 * axis] + pads[2 * axis + 1] - reach) < 0:
                raise ValueError(f"its window of {reach} does not fit into an input of {size}")
            result[axis] = room // stride + 1
    result[op.channel_axis] = channels
    return tuple(result)


def _convolution(op: Operands) -> Shape:
    height, width, per_group, filters = op.shapes[1]
    channels = op.shapes[0][op.channel_axis]
    if channels and per_group and channels % per_group:
        raise ValueError(f"its filter takes {per_group} channels, but its input has {channels}")
    return _window(op, [height, width], filters)


def _depthwise(op: Operands) -> Shape:
    height, width, channels, multiplier = op.shapes[1]
    _agree(op.shapes[0][op.channel_axis], channels, "the channel counts")
    return _window(op, [height, width], channels and multiplier and channels * multiplier)


def _pooling(op: Operands) -> Shape | None:
    kernel = op.attributes["ksize"]
    if kernel[op.channel_axis] != 1 or op.attributes.get("data_format") == "NCHW_VECT_C":
        return None
    return _window(op, kernel[2:] if op.channel_axis == 1 else kernel[1:3], op.shapes[0][op.channel_axis])


def _matmul(op: Operands) -> Shape:
    left, right = op.shapes
    if min(len(left), len(right)) < 2 or (op.node.op == "MatMul" and max(len(left), len(right)) > 2):
        raise ValueError(f"it needs matrices, not {list(left)} and {list(right)}")
    flags = op.attributes
    rows, inner = left[:-3:-1] if flags.get("transpose_a") or flags.get("adj_x") else left[-2:]
    other, columns = right[:-3:-1] if flags.get("transpose_b") or flags.get("adj_y") else right[-2:]
    _agree(inner, other, "the inner sizes")
    return (*_broadcast([left[:-2], right[:-2]]), rows, columns)


def _reshape(op: Operands) -> Shape | None:
    if op.values[1] is None:
        return None
    wanted = op.values[1].ravel().tolist()
    if None in op.shapes[0]:
        return tuple(None if size < 0 else size for size in wanted)
    elements, fixed = math.prod(size or 0 for size in op.shapes[0]), math.prod(size for size in wanted if size >= 0)
    result = tuple(elements // max(fixed, 1) if size < 0 else size for size in wanted)
    if math.prod(result) != elements:
        raise ValueError(f"{list(op.shapes[0])} cannot be reshaped to {wanted}")
    return result


def _transpose(op: Operands) -> Shape | None:
    if op.values[1] is None:
        return None
    _agree(len(op.shapes[0]), op.values[1].size, "the ranks of input and permutation")
    return tuple(op.shapes[0][axis] for axis in op.values[1])


def _axes(shape: Shape, axes: Any) -> set[int]:
    return {range(len(shape))[axis] for axis in axes}


def _squeeze(op: Operands) -> Shape | None:
    shape = op.shapes[0]
    if not (axes := _axes(shape, op.attributes.get("squeeze_dims", []))):
        return None if None in shape else tuple(size for size in shape if size != 1)
    if any(shape[axis] not in (1, None) for axis in axes):
        raise ValueError(f"the axes {sorted(axes)} of {list(shape)} are not of size 1")
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _concat(op: Operands) -> Shape | None:
    if op.values[-1] is None:
        return None
    (joined,) = _axes(op.shapes[0], op.values[-1].ravel())
    result = list(op.shapes[0])
    for shape in op.shapes[1:-1]:
        _agree(len(result), len(shape), "the ranks of its inputs")
        for axis, (total, size) in enumerate(zip(result, shape, strict=True)):
            if axis != joined:
                result[axis] = _agree(total, size, f"the sizes of axis {axis}")
            else:
                result[axis] = None if total is None or size is None else total + size
    return tuple(result)


def _split(op: Operands) -> Shape | None:
    if op.values[0] is None:
        return None
    result, axis, parts = list(op.shapes[1]), op.values[0].item(), op.attributes["num_split"]
    if (size := result[axis]) is not None:
        if parts < 1 or size % parts:
            raise ValueError(f"{size} cannot be split into {parts} equal parts")
        result[axis] = size // parts
    return tuple(result)


def _pad(op: Operands) -> Shape | None:
    if op.values[1] is None:
        return None
    _agree(len(op.shapes[0]), len(op.values[1]), "the ranks of input and paddings")
    pairs = zip(op.shapes[0], op.values[1], strict=True)
    return tuple(None if size is None else size + int(pads.sum()) for size, pads in pairs)


def _reduce(op: Operands) -> Shape | None:
    if op.values[1] is None:
        return None
    axes, keep = _axes(op.shapes[0], op.values[1].ravel()), op.attributes.get("keep_dims")
    return tuple(1 if axis in axes else size for axis, size in enumerate(op.shapes[0]) if keep or axis not in axes)


RULES: dict[str, Callable[[Operands], Shape | None]] = {
    "declared": _declared,
    "constant": lambda op: dimensions(op.node.attr["value"].tensor.tensor_shape),
    "same": lambda op: op.shapes[0],
    "broadcast": lambda op: _broadcast(op.shapes),
    "per_channel": _per_channel,
    "convolution": _convolution,
    "depthwise": _depthwise,
    "pooling": _pooling,
    "matmul": _matmul,
    "reshape": _reshape,
    "transpose": _transpose,
    "squeeze": _squeeze,
    "concat": _concat,
    "split": _split,
    "pad": _pad,
    "reduce": _reduce,
}
