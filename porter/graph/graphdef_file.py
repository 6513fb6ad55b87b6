"""Reading and writing TensorFlow GraphDefs and their attributes, with tensorboard's protos."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import graph_pb2, types_pb2

from porter.errors import PorterError
from porter.files import write_whole
from porter.graph.common import read_bytes, unknown
from porter.graph.values import coerce, constant_array, literal, plain

_TYPES: Any = types_pb2.DataType
_NUMPY_NAMES = {"float": "float32", "double": "float64", "half": "float16"}
_FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type", "shape": "shape", "tensor": "tensor"}
_SMALL_ELEMENTS = 16  # enough for a shape, a permutation or paddings
_VALUE_FIELDS = {"float32": "float_val", "float64": "double_val", "int32": "int_val", "int64": "int64_val"}


def load(path: Path) -> Any:
    """The suffix says nothing: TensorFlow writes text into a `.pb` by default."""
    content = read_bytes(path)
    detail = ""
    graph: Any = graph_pb2.GraphDef()
    try:
        graph.ParseFromString(content)
    except (DecodeError, UnicodeDecodeError):
        graph.Clear()
    if not _has_nodes(graph):
        graph.Clear()
        try:
            text_format.Parse(content.decode("utf-8-sig"), graph)
        except (text_format.ParseError, UnicodeDecodeError) as error:
            detail = f" (as text: {str(error)[:120]})" if graph.node else ""
            graph.Clear()
    if not _has_nodes(graph):
        raise PorterError(
            f"{path} is neither an ONNX model nor a TensorFlow GraphDef{detail}.",
            "Give a .onnx file or a frozen graph; a SavedModel must be frozen first.",
        )
    return graph


def _has_nodes(graph: Any) -> bool:
    return bool(graph.node) and all(node.name and node.op for node in graph.node)


def save(graph: Any, target: Path) -> None:
    text = target.suffix == ".pbtxt"
    write_whole(target, text_format.MessageToString(graph) if text else graph.SerializeToString(deterministic=True))


def split_reference(reference: str) -> tuple[str, int]:
    """`name`, `name:1` and `^name` as a node and an output; a control input has the output -1."""
    if reference.startswith("^"):
        return reference[1:], -1
    name, colon, port = reference.rpartition(":")
    return (name, int(port)) if colon and port.isdecimal() else (reference, 0)


def join_reference(name: str, port: int) -> str:
    if port < 0:
        return f"^{name}"
    return f"{name}:{port}" if port else name


def data_inputs(node: Any) -> list[str]:
    return [reference for reference in node.input if not reference.startswith("^")]


def type_name(number: int) -> str:
    if number not in _TYPES.values():
        return f"type {number}"
    name = str(_TYPES.Name(number)).removeprefix("DT_").removesuffix("_REF").lower()
    return _NUMPY_NAMES.get(name, name)


def type_number(name: str) -> int:
    numbers = {type_name(number): number for key, number in _TYPES.items() if not key.endswith("_REF")}
    word = name.lower().removeprefix("dt_")
    if (word := _NUMPY_NAMES.get(word, word)) not in numbers:
        raise unknown("type", name, numbers)
    return int(numbers[word])


def dimensions(shape: Any) -> tuple[int | None, ...] | None:
    return None if shape.unknown_rank else tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)


def small_array(tensor: Any) -> Any:
    """The values of a small numeric tensor, else None."""
    dtype, shape = type_name(tensor.dtype), [dim.size for dim in tensor.tensor_shape.dim]
    size = math.prod(shape)
    if dtype not in _VALUE_FIELDS or not 0 <= size <= _SMALL_ELEMENTS:
        return None
    if tensor.tensor_content:
        whole = len(tensor.tensor_content) == size * np.dtype(dtype).itemsize
        return np.frombuffer(tensor.tensor_content, dtype).reshape(shape) if whole else None
    values = list(getattr(tensor, _VALUE_FIELDS[dtype])) or [0]
    return np.array((values + values[-1:] * size)[:size], dtype).reshape(shape)  # the last value repeats


def attribute_kind(attribute: Any) -> str | None:
    if attribute.HasField("list"):
        return next((f"{kind}s" for kind, name in _FIELDS.items() if getattr(attribute.list, name)), None)
    return next((kind for kind, name in _FIELDS.items() if attribute.HasField(name)), None)


def read_attribute(attribute: Any) -> Any:
    kind = attribute_kind(attribute)
    if kind is None:
        return attribute.func.name or [function.name for function in attribute.list.func]
    if attribute.HasField("list"):
        return [_shown(kind[:-1], item) for item in getattr(attribute.list, _FIELDS[kind[:-1]])]
    return _shown(kind, getattr(attribute, _FIELDS[kind]))


def _shown(kind: str, value: Any) -> Any:
    if kind == "tensor":
        array = small_array(value)
        summary = f"{type_name(value.dtype)}{[dim.size for dim in value.tensor_shape.dim]}"
        return summary if array is None else plain(array.tolist())
    if kind == "type":
        return type_name(value)
    if kind == "shape":
        return plain(dimensions(value))
    return plain(value)


def write_attribute(node: Any, key: str, value: Any, kind: str) -> None:
    attribute = node.attr[key]
    if kind == "tensor":
        dtype = type_name(node.attr["dtype"].type) if "dtype" in node.attr else None
        array = constant_array(value, None, dtype)
        attribute.Clear()
        attribute.tensor.dtype = node.attr["dtype"].type = type_number(str(array.dtype))
        attribute.tensor.tensor_content = array.tobytes()
        _write_shape(attribute.tensor.tensor_shape, array.shape)
        return
    attribute.Clear()
    if kind == "shape":
        sizes = literal(value.replace("x", ",").replace("?", "-1") if isinstance(value, str) else value)
        _write_shape(attribute.shape, coerce(key, sizes, "ints"))
        return
    single = kind.removesuffix("s")
    items = coerce(key, value, kind.replace("type", "string"))
    convert: Any = {"type": type_number, "string": str.encode}.get(single, lambda item: item)
    if single == kind:
        setattr(attribute, _FIELDS[kind], convert(items))
    else:
        attribute.list.SetInParent()
        getattr(attribute.list, _FIELDS[single]).extend(map(convert, items))


def _write_shape(shape: Any, sizes: Any) -> None:
    shape.SetInParent()
    for size in sizes:
        shape.dim.add(size=size)
