"""`torch.onnx.export`, and saving and loading what `torch.jit.trace` gives. Each file is run before it is kept."""

from __future__ import annotations

import copy
import functools
import importlib.util
import os
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn

from .graph_files import (
    FlatModel,
    OpenAxes,
    batch_axes,
    graph_runner,
    run_on_copies,
    with_longer_axes,
    write_mindir,
    write_onnx,
)
from .whole_files import written_whole

_TOLERANCE = 1e-3  # of an output's largest value; a graph may add in another order
_HALF_TOLERANCE = 5e-2


def _agree(expected: Sequence[np.ndarray], found: Sequence[np.ndarray]) -> bool:
    if [array.shape for array in expected] != [array.shape for array in found]:
        return False
    for wanted, got in zip(expected, found):
        share = 0 if wanted.dtype.kind in "biu" else _HALF_TOLERANCE if wanted.itemsize < 4 else _TOLERANCE
        if not np.allclose(wanted, got, 0, share * np.abs(wanted[np.isfinite(wanted)]).max(initial=0), equal_nan=True):
            return False
    return True


def _check_file(flat: FlatModel, file: Path, open_axes: OpenAxes) -> None:
    run = graph_runner(file)
    batches = [flat.examples, with_longer_axes(flat.examples, open_axes)] if open_axes else [flat.examples]
    for inputs in batches:
        expected = run_on_copies(flat, inputs)
        if _agree(expected, run(inputs)):
            continue
        if not _agree(expected, run_on_copies(flat, inputs)):
            warnings.warn("The exported model is random, so its values are not checked", stacklevel=1)
            return
        raise RuntimeError("The exported graph gives other results than the model; `porter export` finds the layer")


def _deliver(file: Path, target: Any) -> None:
    """To a path or an open file."""
    if len(list(file.parent.iterdir())) > 1:
        raise RuntimeError("A model of this size takes several files. Write it with `porter export`")
    with file.open("rb") as source:
        if hasattr(target, "write"):
            shutil.copyfileobj(source, target)
            return
        with written_whole(target) as destination:
            shutil.copyfileobj(source, destination)


@contextmanager
def _in_eval_mode(model: nn.Cell) -> Iterator[None]:
    modes = [(cell, cell.training) for _, cell in model.cells_and_names()]
    model.set_train(False)
    try:
        yield
    finally:
        for cell, training in modes:
            cell.set_train(training)


def _open_axes(dynamic_axes: Mapping[str, Any], names: Sequence[str], examples: Sequence[ms.Tensor]) -> OpenAxes:
    """Those of the outputs follow from the inputs'."""
    found = {}
    for place, (name, example) in enumerate(zip(names, examples)):
        if axes := dynamic_axes.get(name):
            labels = axes if isinstance(axes, Mapping) else {axis: f"{name}_{axis}" for axis in axes}
            found[place] = {axis % example.ndim: label for axis, label in labels.items()}
    return found


def export_onnx(
    model: nn.Cell,
    args: Any = (),
    f: Any = None,
    export_params: bool = True,
    verbose: Any = None,
    training: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_axes: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    **_exporter_settings: Any,
) -> None:
    """In eval mode, and in the opset that MindSpore's exporter has."""
    if f is None or training or not export_params or dynamic_shapes:
        raise NotImplementedError("ONNX export is ported for a file, eval mode, stored weights and `dynamic_axes`")
    args = args if isinstance(args, tuple) else (args,)
    if kwargs is None and args and isinstance(args[-1], dict):  # PyTorch takes a last dict for the keywords
        args, kwargs = args[:-1], args[-1]
    flat = FlatModel(model, args, kwargs or {})
    open_axes = _open_axes(dynamic_axes or {}, input_names or (), flat.examples)
    with tempfile.TemporaryDirectory() as folder, _in_eval_mode(model):
        file = write_onnx(flat, Path(folder, "model.onnx"), open_axes, input_names or (), output_names or ())
        if importlib.util.find_spec("onnxruntime"):
            _check_file(flat, file, open_axes)
        else:
            warnings.warn("The ONNX file is not checked against the model; that needs onnxruntime", stacklevel=2)
        _deliver(file, f)


def trace(func: Any, example_inputs: Any = None, *args: Any, example_kwarg_inputs: Any = None, **options: Any) -> Any:
    """A twin of the model, with the same layers and weights, that runs eagerly and has `save`."""
    traced = copy.copy(func) if isinstance(func, nn.Cell) else functools.partial(func)
    given = () if example_inputs is None else example_inputs
    examples = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    vars(traced)["save"] = functools.partial(_save_as_mindir, func, examples, example_kwarg_inputs or {})
    return traced


def _checked_mindir(flat: FlatModel, folder: Path, open_axes: OpenAxes) -> Path:
    folder.mkdir()
    file = write_mindir(flat, folder / "model.mindir", open_axes)
    _check_file(flat, file, open_axes)
    return file


def _save_as_mindir(
    model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], f: Any, _extra_files: Any = None
) -> None:
    """A trace takes any batch size, so the file does too, if MindSpore can compile that."""
    if _extra_files:
        raise NotImplementedError("A MindIR file holds no extra files")
    flat = FlatModel(model, args, kwargs)
    with tempfile.TemporaryDirectory() as folder, _in_eval_mode(flat):
        try:
            file = _checked_mindir(flat, Path(folder, "open"), batch_axes(flat.examples))
        except Exception:  # the compiler raises any kind
            file = _checked_mindir(flat, Path(folder, "fixed"), {})
            warnings.warn("The saved graph takes only the shapes of the example inputs", stacklevel=2)
        _deliver(file, f)


def save_traced(m: Any, f: Any, _extra_files: Any = None) -> None:
    if "save" not in vars(m):
        raise NotImplementedError("MindIR needs example inputs: save the result of ms_compat.trace(model, inputs)")
    m.save(f, _extra_files)


def load_traced(f: Any, map_location: Any = None, _extra_files: Any = None, _restore_shapes: bool = False) -> nn.Cell:
    """It returns one tensor or a flat tuple, and has none of the model's attributes."""
    if _extra_files:
        raise NotImplementedError("A MindIR file holds no extra files")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.mindir")  # ms.load insists on the suffix
        file.write_bytes(Path(f).read_bytes() if isinstance(f, (str, os.PathLike)) else f.read())
        if zipfile.is_zipfile(file):
            raise NotImplementedError(f"{f} is PyTorch's TorchScript. Port the model's source, and convert its weights")
        return nn.GraphCell(ms.load(str(file)))
