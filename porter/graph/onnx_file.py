"""Reading, inferring, running and writing ONNX files. External data stays on disk throughout."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper

from porter.errors import PorterError
from porter.graph.common import one_line, read_bytes, require_extra
from porter.graph.records import TensorView

# Shapes and axes are this small; inference and the runtime cannot read them from external data.
_SMALL_ELEMENTS = 64


def load(path: Path) -> Any:
    model = onnx.ModelProto()
    try:
        model.ParseFromString(read_bytes(path))
    except (DecodeError, UnicodeDecodeError):
        model.Clear()
    if not (model.ir_version and model.HasField("graph")):
        raise PorterError(f"{path} is not an ONNX model, or is damaged.", "Export it again with torch.onnx.export.")
    for tensor in external_tensors(model):
        _external_range(tensor, path.parent)
    return model


def graphs(graph: Any) -> Iterator[Any]:
    """`graph` and every graph nested in it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from graphs(inner)


def external_tensors(model: Any) -> list[Any]:
    tensors: list[Any] = []
    for graph in (inner for outer in (model.graph, *model.functions) for inner in graphs(outer)):
        tensors += getattr(graph, "initializer", [])
        for sparse in getattr(graph, "sparse_initializer", []):
            tensors += [sparse.values, sparse.indices]
        tensors += [tensor for node in graph.node for item in node.attribute for tensor in (item.t, *item.tensors)]
    return [tensor for tensor in tensors if external_data_helper.uses_external_data(tensor)]


def _external_range(tensor: Any, folder: Path) -> tuple[Path, int, int]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = Path(entries.get("location", ""))
    file = folder / location
    remedy = "Keep the model and its whole data file in one folder."
    if location.is_absolute() or ".." in location.parts:
        raise PorterError(f"The data of {tensor.name!r} is outside the model's folder: {location}.", remedy)
    if not file.is_file():
        raise PorterError(f"The model's external data {file} is missing.", remedy)
    offset, size = int(entries.get("offset", 0)), file.stat().st_size
    length = int(entries.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise PorterError(f"The model's external data {file} is cut short.", remedy)
    return file, offset, length


def data_files(model: Any, folder: Path) -> set[Path]:
    return {_external_range(tensor, folder)[0].resolve() for tensor in external_tensors(model)}


def copy_of(model: Any, folder: Path) -> Any:
    """A copy in which the small external tensors are inline."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for tensor in external_tensors(copy):
        if np.prod(tensor.dims) <= _SMALL_ELEMENTS:
            file, offset, length = _external_range(tensor, folder)
            tensor.raw_data = np.fromfile(file, np.uint8, length, offset=offset).tobytes()
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return copy


def inferred(model: Any, folder: Path, strict: bool = False) -> Any:
    copy = copy_of(model, folder)
    try:
        return onnx.shape_inference.infer_shapes(copy, check_type=strict, strict_mode=strict, data_prop=not strict)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        if strict:
            raise
        return copy


def dtype_name(element_type: int) -> str | None:
    return str(onnx.helper.tensor_dtype_to_np_dtype(element_type)) if element_type else None


def view_of(info: Any) -> TensorView:
    tensor = info.type.tensor_type
    shape = tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim)
    return TensorView(info.name, dtype_name(tensor.elem_type), shape if tensor.HasField("shape") else None)


def tensor_views(graph: Any) -> dict[str, TensorView]:
    views = {info.name: view_of(info) for info in (*graph.value_info, *graph.input, *graph.output)}
    return views | {t.name: TensorView(t.name, dtype_name(t.data_type), tuple(t.dims)) for t in graph.initializer}


def real_inputs(model: Any) -> list[TensorView]:
    """Old exporters list the weights among the inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [view_of(info) for info in model.graph.input if info.name not in weights]


def open_session(model: Any, folder: Path, options: Any = None, providers: Sequence[str] = ()) -> Any:
    """An onnxruntime session; without `options` it keeps the nodes as they are written."""
    require_extra("onnxruntime")
    import onnxruntime

    if options is None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder.resolve()))
    content = copy_of(model, folder).SerializeToString()
    try:
        return onnxruntime.InferenceSession(content, options, list(providers or ["CPUExecutionProvider"]))
    except Exception as error:  # the runtime's errors share no narrower base
        raise PorterError(f"onnxruntime cannot load the model: {one_line(error)}") from error


def run_session(session: Any, names: Sequence[str], feeds: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(zip(names, session.run(list(names), dict(feeds)), strict=True))
    except Exception as error:
        raise PorterError(f"onnxruntime cannot run the model: {one_line(error)}") from error


def evaluate(model: Any, folder: Path, names: Sequence[str], feeds: Mapping[str, Any]) -> dict[str, Any]:
    """The values of any tensors of the main graph."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    outputs = {info.name for info in copy.graph.output}
    names = list(dict.fromkeys(names))
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in outputs)
    return run_session(open_session(copy, folder), names, feeds)


def write(model: Any, source_folder: Path, file: Path) -> list[Path]:
    """Write `model`, with the same tensors external as before, in one data file. Returns the model's file last."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    tensors = external_tensors(copy)
    data = data_file_of(file)
    if tensors:
        with data.open("wb") as stream:
            for tensor in tensors:
                origin, offset, length = _external_range(tensor, source_folder)
                stream.write(bytes(-stream.tell() % (4096 if length > 2**20 else 64)))  # aligned, for mmap
                del tensor.external_data[:]
                for key, value in (("location", data.name), ("offset", stream.tell()), ("length", length)):
                    tensor.external_data.add(key=key, value=str(value))
                _copy_range(origin, offset, length, stream)
    file.write_bytes(copy.SerializeToString())
    return [data, file] if tensors else [file]


def data_file_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.data")


def _copy_range(origin: Path, offset: int, length: int, stream: Any) -> None:
    with origin.open("rb") as source:
        source.seek(offset)
        for start in range(0, length, 2**24):
            stream.write(source.read(min(2**24, length - start)))
