"""A model as a MindIR or ONNX file: writing one, and running it again."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable

import mindspore as ms
from mindspore import nn

from .grad_mode import no_grad
from .graphs import argument_builder, is_input, numeric_leaves
from .internals import rebinding_augmented_assignments, restoring_syntax_level
from .nested_values import tree_flatten

# For each input, by its place, the axes that may have any length, and their names.
OpenAxes = Mapping[int, Mapping[int, str]]


class FlatModel(nn.Cell):
    """One call of a model, as a file holds it: tensors in, tensors out, and every other argument fixed."""

    def __init__(self, model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        super().__init__(auto_prefix=False)
        positions = itertools.count()
        self.model = model
        self.make_args = argument_builder(tuple(args), positions)
        self.make_kwargs = argument_builder(dict(kwargs), positions)
        self.examples = [leaf for leaf in tree_flatten((tuple(args), dict(kwargs)))[0] if is_input(leaf)]

    def construct(self, *inputs: ms.Tensor) -> Any:
        result = self.model(*self.make_args(inputs), **self.make_kwargs(inputs))
        tensors = [leaf for leaf in numeric_leaves(result) if isinstance(leaf, ms.Tensor)]
        return tensors[0] if len(tensors) == 1 else tuple(tensors)


def as_arrays(outputs: Any) -> list[Any]:
    tensors = outputs if isinstance(outputs, (tuple, list)) else [outputs]
    return [(tensor.float() if tensor.dtype == ms.bfloat16 else tensor).asnumpy().copy() for tensor in tensors]


def run_on_copies(function: Callable[..., Any], inputs: Sequence[ms.Tensor]) -> list[Any]:
    """A model may change its input in place."""
    with no_grad():
        return as_arrays(function(*[ms.Tensor(tensor.asnumpy().copy(), tensor.dtype) for tensor in inputs]))


@contextmanager
def named_by_path(model: nn.Cell) -> Iterator[None]:
    """A graph finds each weight by its `name`, which drifts from its path and may be another's too."""
    paths = [(parameter, parameter.name, path) for path, parameter in model.parameters_and_names()]
    try:
        for parameter, _, path in paths:
            parameter.name = path.removeprefix("model.")
        yield
    finally:
        for parameter, name, _ in paths:
            parameter.name = name


@contextmanager
def _exporting(flat: FlatModel) -> Iterator[None]:
    modes = [(cell, cell.training) for _, cell in flat.cells_and_names()]
    try:
        with named_by_path(flat), no_grad(), restoring_syntax_level():
            yield
    finally:
        for cell, training in modes:  # parents come first
            if cell.training != training:
                cell.set_train(training)


def _with_open_axes(examples: Sequence[ms.Tensor], open_axes: OpenAxes) -> list[ms.Tensor]:
    inputs = list(examples)
    for place, axes in open_axes.items():
        shape = [None if axis in axes else size for axis, size in enumerate(inputs[place].shape)]
        inputs[place] = ms.Tensor(shape=shape, dtype=inputs[place].dtype)
    return inputs


def write_mindir(flat: FlatModel, file: Path, open_axes: OpenAxes) -> Path:
    """Returns the graph's file. Past 1 GiB MindSpore calls it NAME_graph.mindir, with the weights in NAME_variables."""
    with _exporting(flat):
        ms.export(flat, *_with_open_axes(flat.examples, open_axes), file_name=str(file), file_format="MINDIR")
    return file if file.exists() else file.with_name(f"{file.stem}_graph.mindir")


def write_onnx(
    flat: FlatModel, file: Path, open_axes: OpenAxes, input_names: Sequence[str] = (), output_names: Sequence[str] = ()
) -> Path:
    names = [*input_names, *(f"input_{place}" for place in range(len(input_names), len(flat.examples)))]
    named_axes = {names[place]: dict(axes) for place, axes in open_axes.items()}
    with _exporting(flat), rebinding_augmented_assignments():
        ms.onnx.export(
            flat,
            *flat.examples,
            file_name=str(file),
            input_names=names[: len(flat.examples)],
            output_names=list(output_names),
            dynamic_axes=named_axes,
        )
    return file


def graph_runner(file: Path) -> Callable[[Sequence[ms.Tensor]], list[Any]]:
    """From input tensors to output arrays. An ONNX file needs onnxruntime."""
    if file.suffix != ".onnx":
        cell = nn.GraphCell(ms.load(str(file)))
        return lambda inputs: run_on_copies(cell, inputs)
    session = importlib.import_module("onnxruntime").InferenceSession(str(file), providers=["CPUExecutionProvider"])
    names = [one.name for one in session.get_inputs()]
    return lambda inputs: list(session.run(None, dict(zip(names, as_arrays(inputs)))))


def with_longer_axes(examples: Sequence[ms.Tensor], open_axes: OpenAxes) -> list[ms.Tensor]:
    """Each open axis gets its first slice once more, to show a length that a graph has fixed."""
    inputs = list(examples)
    for place, axes in open_axes.items():
        for axis in axes:
            positions = [*range(inputs[place].shape[axis]), 0]
            inputs[place] = ms.ops.gather(inputs[place], ms.tensor(positions), axis)
    return inputs


def batch_axes(examples: Sequence[ms.Tensor]) -> OpenAxes:
    """The first axis of the first input, and of each other input where it has the same length."""
    lengths = {place: tensor.shape[0] for place, tensor in enumerate(examples) if tensor.ndim}
    batch = next(iter(lengths.values()), None)
    return {place: {0: "batch"} for place, length in lengths.items() if length == batch}
