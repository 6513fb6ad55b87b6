"""Checking an edited ONNX model, and writing it only if it holds."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from porter.errors import PorterError
from porter.files import refuse_overwrite
from porter.graph import onnx_file
from porter.graph.common import broken, one_line
from porter.graph.records import GraphEdit

_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)
_FREE_SIZES = (1, 32)  # a free height or width of 1 is too small for most convolutional models


def save_checked(original: Any, edited: Any, source: Path, target: Path, force: bool, result: GraphEdit) -> None:
    folder = source.parent
    if onnx_file.external_tensors(edited):
        refuse_overwrite(onnx_file.data_file_of(target), force)
    if {target.resolve(), onnx_file.data_file_of(target).resolve()} & onnx_file.data_files(original, folder):
        raise PorterError(f"Writing {target} would replace the data of {source}.", "Choose another output name.")
    _fill_types(original, edited, folder, result)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".porter-") as staging:
            files = onnx_file.write(edited, folder, Path(staging, target.name))
            _check_file(files[-1], original, folder, result)
            for file in files:
                os.replace(file, target.with_name(file.name))
    except OSError as error:
        raise PorterError(f"Cannot write {target}: {error.strerror}.", "Check the path and the disk.") from error
    result.files = [str(target.with_name(file.name)) for file in reversed(files)]
    result.outputs = [onnx_file.view_of(info) for info in edited.graph.output]


def _check_file(file: Path, original: Any, folder: Path, result: GraphEdit) -> None:
    if (fault := _checker_fault(file)) is None:
        return
    with tempfile.TemporaryDirectory(dir=file.parent) as beside:  # written the same way, so only the edit differs
        original_fault = _checker_fault(onnx_file.write(original, folder, Path(beside, file.name))[-1])
    if fault != original_fault:
        raise broken(fault)
    result.notes.append(f"ONNX's checker finds the same fault in the original and in the result: {fault}")


def _checker_fault(file: Path) -> str | None:
    try:
        onnx.checker.check_model(str(file))
    except _INVALID as error:
        return one_line(error)
    return None


def _fill_types(original: Any, edited: Any, folder: Path, result: GraphEdit) -> None:
    """Give the tensors that the edit left untyped their inferred types, checking the graph on the way."""
    try:
        typed = onnx_file.inferred(edited, folder, strict=True)
    except _INVALID as error:
        if _infers(original, folder):
            raise broken(str(error)) from error
        result.notes.append("Shapes were not checked: shape inference already fails on the original.")
        typed = onnx_file.inferred(edited, folder)
    values = _trial_run(original, edited, folder, result)
    for graph, typed_graph in zip(onnx_file.graphs(edited.graph), onnx_file.graphs(typed.graph), strict=True):
        for name in ("value_info", "input", "output"):
            graph.ClearField(name)
            getattr(graph, name).extend(getattr(typed_graph, name))
    before = {info.name: info for info in original.graph.output}
    known = {info.name: info for info in (*typed.graph.input, *typed.graph.value_info)}
    for info in edited.graph.output:
        if not info.type.WhichOneof("value") and info.name in known:
            info.type.CopyFrom(known[info.name].type)
        _complete_output(info, values.get(info.name), before.get(info.name))


def _infers(model: Any, folder: Path) -> bool:
    try:
        onnx_file.inferred(model, folder, strict=True)
    except _INVALID:
        return False
    return True


def _trial_run(original: Any, edited: Any, folder: Path, result: GraphEdit) -> dict[str, Any]:
    """Inference misses some faults, such as a Reshape to another number of elements; a run does not."""
    free_sizes = _FREE_SIZES if _has_free_sizes(edited) else _FREE_SIZES[:1]
    edited_faults = []
    for free_size in free_sizes:
        try:
            return _run_on_zeros(edited, folder, free_size)
        except PorterError as error:
            edited_faults.append(error.cause)
    original_fault = ""
    for free_size, edited_fault in zip(free_sizes, edited_faults, strict=True):
        try:
            _run_on_zeros(original, folder, free_size)
        except PorterError as error:
            original_fault = error.cause
        else:
            raise broken(edited_fault)
    result.notes.append(f"The result was not run, because the original does not run on zeros either: {original_fault}")
    return {}


def _has_free_sizes(model: Any) -> bool:
    return any(not isinstance(size, int) for view in onnx_file.real_inputs(model) for size in view.shape or ())


def _run_on_zeros(model: Any, folder: Path, free_size: int) -> dict[str, Any]:
    feeds = {}
    for view in onnx_file.real_inputs(model):
        shape = [_trial_size(axis, size, free_size) for axis, size in enumerate(view.shape or ())]
        feeds[view.name] = np.zeros(shape, view.dtype)
    return onnx_file.evaluate(model, folder, [info.name for info in model.graph.output], feeds)


def _trial_size(axis: int, declared: int | str | None, free_size: int) -> int:
    if isinstance(declared, int) and declared >= 0:
        return declared
    return 1 if axis == 0 else free_size  # a batch of one is enough


def _complete_output(info: Any, value: Any, before: Any) -> None:
    """An output must have a type and a rank: take what inference missed from the trial run, or else from before."""
    if info.type.WhichOneof("value") not in (None, "tensor_type"):
        return
    tensor = info.type.tensor_type
    old = onnx.TypeProto.Tensor() if before is None else before.type.tensor_type
    observed = value if isinstance(value, np.ndarray) else None
    if not tensor.elem_type:
        tensor.elem_type = old.elem_type if observed is None else onnx.helper.np_dtype_to_tensor_dtype(observed.dtype)
    if not tensor.HasField("shape") and (observed is not None or old.HasField("shape")):
        tensor.shape.SetInParent()
        for _ in range(len(old.shape.dim) if observed is None else observed.ndim):
            tensor.shape.dim.add()
    if len(old.shape.dim) == len(tensor.shape.dim):
        _restore_sizes(tensor.shape.dim, old.shape.dim, observed)


def _restore_sizes(dims: Any, old_dims: Any, observed: Any) -> None:
    """An axis that inference left open gets its earlier name back, or its earlier size if the run confirms that."""
    for axis, (dim, old_dim) in enumerate(zip(dims, old_dims, strict=True)):
        has_own_name = dim.dim_param and not dim.dim_param.startswith("unk__")  # inference invents such names
        if dim.HasField("dim_value") or has_own_name:
            continue
        is_confirmed = observed is not None and old_dim.dim_value == observed.shape[axis]
        if old_dim.dim_param or is_confirmed:
            dim.CopyFrom(old_dim)
