"""Reading, inferring, running and writing ONNX files. External data stays on disk throughout."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper

from porter.errors import PorterError
from porter.graph import onnx_values
from porter.graph.common import one_line, require_extra
from porter.graph.records import TensorView

# Shapes and axes are this small; inference and the runtime cannot read them from external data.
_SMALL_ELEMENTS = 64
_PAGE_BYTES = 4096  # large tensors start on a page, so that they can be mapped
_FATAL_ERRORS_ONLY = 4  # onnxruntime's level of logging


class _ExternalData(NamedTuple):
    file: Path  # with links followed: a model hub's cache links each file to a blob elsewhere
    offset: int
    length: int


def load(path: Path) -> Any:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise PorterError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    except (DecodeError, UnicodeDecodeError):
        model = onnx.ModelProto()
    if not (model.ir_version and model.HasField("graph")):
        raise PorterError(f"{path} is not an ONNX model, or is damaged.", "Export it again with torch.onnx.export.")
    for tensor in external_tensors(model):
        _external_data(tensor, path.parent)
    _shorten_standard_domain(model)
    return model


def short_domain(domain: str) -> str:
    """The standard operators' domain has two names, and ONNX's own checker and inference know only the empty one."""
    return "" if domain == "ai.onnx" else domain


def _shorten_standard_domain(model: Any) -> None:
    for owner in (model, *model.functions):
        versions: dict[str, int] = {}
        for opset in owner.opset_import:
            versions.setdefault(short_domain(opset.domain), opset.version)
        del owner.opset_import[:]
        owner.opset_import.extend(onnx.helper.make_opsetid(*opset) for opset in versions.items())
    for graph in _all_graphs(model):
        for node in graph.node:
            if node.domain != short_domain(node.domain):
                node.ClearField("domain")


def bodies_of(node: Any) -> list[Any]:
    """The graphs in a node's attributes, such as the branches of an If."""
    single = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return single + [graph for attribute in node.attribute for graph in attribute.graphs]


def graphs(graph: Any) -> Iterator[Any]:
    """`graph` and every graph nested in it."""
    yield graph
    for node in graph.node:
        for body in bodies_of(node):
            yield from graphs(body)


def _all_graphs(model: Any) -> Iterator[Any]:
    """A function counts as a graph without initializers."""
    for outermost in (model.graph, *model.functions):
        yield from graphs(outermost)


def stored_tensors(graph: Any) -> dict[str, Any]:
    """The initializers by name. The older exporter stores equal weights once, and names each with an Identity."""
    stored = {tensor.name: tensor for inner in graphs(graph) for tensor in inner.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
    return stored


def _tensors(model: Any) -> Iterator[Any]:
    for graph in _all_graphs(model):
        yield from getattr(graph, "initializer", [])
        for sparse in getattr(graph, "sparse_initializer", []):
            yield from (sparse.values, sparse.indices)
        for node in graph.node:
            for attribute in node.attribute:
                yield from (attribute.t, *attribute.tensors)


def external_tensors(model: Any) -> list[Any]:
    return [tensor for tensor in _tensors(model) if external_data_helper.uses_external_data(tensor)]


def _external_data(tensor: Any, folder: Path) -> _ExternalData:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = Path(entries.get("location", ""))
    file = folder / location
    remedy = "Keep the model and its whole data file in one folder."
    if location.is_absolute() or ".." in location.parts:
        raise PorterError(f"The data of {tensor.name!r} is outside the model's folder: {location}.", remedy)
    if not file.is_file():
        raise PorterError(f"The model's external data {file} is missing.", remedy)
    size = file.stat().st_size
    offset = int(entries.get("offset", 0))
    length = int(entries.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise PorterError(f"The model's external data {file} is cut short.", remedy)
    return _ExternalData(file.resolve(), offset, length)


def _set_location(tensor: Any, location: Path) -> None:
    for entry in tensor.external_data:
        if entry.key == "location":
            entry.value = location.as_posix()


def data_files(model: Any, folder: Path) -> set[Path]:
    return {_external_data(tensor, folder).file for tensor in external_tensors(model)}


def _copy(model: Any) -> Any:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def copy_of(model: Any, folder: Path) -> Any:
    """A copy in which the small external tensors are inline."""
    copy = _copy(model)
    for tensor in external_tensors(copy):
        if np.prod(tensor.dims) <= _SMALL_ELEMENTS:
            data = _external_data(tensor, folder)
            tensor.raw_data = np.fromfile(data.file, np.uint8, data.length, offset=data.offset).tobytes()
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
    options.log_severity_level = _FATAL_ERRORS_ONLY
    copy = copy_of(model, folder)
    data_folder = _point_at_real_files(copy, folder)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(data_folder))
    content = copy.SerializeToString()
    try:
        return onnxruntime.InferenceSession(content, options, list(providers or ["CPUExecutionProvider"]))
    except Exception as error:  # the runtime's errors share no narrower base
        raise PorterError(f"onnxruntime cannot load the model: {one_line(error)}") from error


def _point_at_real_files(model: Any, folder: Path) -> Path:
    """Give the external tensors locations without links, which the runtime refuses. Returns the folder of those."""
    files = data_files(model, folder)
    real_folder = Path(os.path.commonpath([file.parent for file in files])) if files else folder.resolve()
    for tensor in external_tensors(model):
        _set_location(tensor, _external_data(tensor, folder).file.relative_to(real_folder))
    return real_folder


def run_session(session: Any, names: Sequence[str], feeds: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(zip(names, onnx_values.run(session, list(names), feeds), strict=True))
    except Exception as error:  # the runtime's errors share no narrower base
        raise PorterError(f"onnxruntime cannot run the model: {one_line(error)}") from error


def evaluate(model: Any, folder: Path, names: Sequence[str], feeds: Mapping[str, Any]) -> dict[str, Any]:
    """The values of any tensors of the main graph."""
    copy = _copy(model)
    outputs = {info.name for info in copy.graph.output}
    names = list(dict.fromkeys(names))
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in outputs)
    return run_session(open_session(copy, folder), names, feeds)


def write(model: Any, source_folder: Path, file: Path) -> list[Path]:
    """Write `model`, with its weights in one data file if any were external before. Returns the model's file last."""
    import onnx_ir

    if not external_tensors(model):
        onnx.save(model, file, format="protobuf")
        return [file]
    copy = _copy(model)
    threshold = _smallest_external_size(copy, source_folder)
    for tensor in external_tensors(copy):
        _set_location(tensor, _external_data(tensor, source_folder).file)
    data = data_file_of(file)
    onnx_ir.save(as_ir(copy), file, "protobuf", data.name, threshold, alignment=_PAGE_BYTES)
    return [data, file] if data.exists() else [file]


def as_ir(model: Any) -> Any:
    import onnx_ir

    if any(getattr(graph, "sparse_initializer", ()) for graph in _all_graphs(model)):
        cause = "The model has sparse initializers, which onnx-ir would drop."
        raise PorterError(cause, "Export the model with dense weights.")
    try:
        return onnx_ir.from_proto(model)
    except Exception as error:  # onnx-ir wraps the real cause in layers of its own errors
        root: BaseException = error
        while root.__cause__:
            root = root.__cause__
        raise PorterError(f"The model is not a valid graph: {one_line(root)}", "Export it again.") from error


def _smallest_external_size(model: Any, folder: Path) -> int:
    """In bytes. Shapes and axes that were inline must stay so."""
    sizes = [_external_data(tensor, folder).length for tensor in external_tensors(model)]
    inline = [tensor for tensor in stored_tensors(model.graph).values() if not tensor.external_data]
    small = [onnx.numpy_helper.to_array(tensor).nbytes for tensor in inline if np.prod(tensor.dims) <= _SMALL_ELEMENTS]
    return max(min(sizes), max(small, default=0) + 1)


def data_file_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.data")
