"""The inputs of a benchmark, from INPUT strings, Lite's shapes and raw files, or the model's own declaration."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from porter.errors import PorterError
from porter.graph.common import unknown
from porter.graph.feeds import parse_inputs, random_input
from porter.graph.records import TensorView
from porter.measure.golden import read_raw
from porter.measure.options import BenchOptions, InputShapes
from porter.runtime import Inputs, to_numpy
from porter.runtime.values import replace_tensors, tensors_in


def bench_inputs(given: Any, declared: Sequence[TensorView] | None, options: BenchOptions) -> Inputs:
    inputs = parse_inputs(declared or (), given, options.seed)
    both = [inputs.args, inputs.kwargs]
    inputs = Inputs(*replace_tensors(both, (to_numpy(tensor) for _, tensor in tensors_in(both))))
    is_given = bool(inputs.args or inputs.kwargs)
    if is_given and options.input_shapes:
        raise PorterError("The inputs' shapes are given twice.", "Use either --input or --inputShape.")
    if options.golden and not options.input_files and not is_given:
        raise PorterError("Golden data belongs to certain inputs.", "Give them with --input-file or --input.")
    if not is_given:
        random = np.random.default_rng(options.seed)
        inputs = Inputs([random_input(view, random) for view in _shaped(declared, options.input_shapes)])
    return _filled(inputs, options.input_files) if options.input_files else inputs


def _shaped(declared: Sequence[TensorView] | None, shapes: InputShapes) -> Sequence[TensorView]:
    if isinstance(shapes, Mapping):
        return _shaped_by_name(declared, shapes)
    if declared is None:
        if not shapes:
            raise PorterError(
                "A Module or a Cell does not state its inputs.", "Give them, such as --input 1x3x224x224."
            )
        return [TensorView(str(index), "float32", tuple(shape)) for index, shape in enumerate(shapes)]
    if shapes and len(shapes) != len(declared):
        cause = f"The model takes {len(declared)} input(s), but {len(shapes)} shape(s) were given."
        raise PorterError(cause, "Separate the inputs' shapes with colons: 1,32,32,1:1,8.")
    return [replace(view, shape=tuple(shape)) for view, shape in zip(declared, shapes, strict=False)] or declared


def _shaped_by_name(declared: Sequence[TensorView] | None, shapes: Mapping[str, Sequence[int]]) -> Sequence[TensorView]:
    if declared is None:  # a Module or a Cell takes them in the order given
        return _shaped(None, list(shapes.values()))
    names = [view.name for view in declared]
    for name in shapes.keys() - names:
        raise unknown("input", name, names)
    return [replace(view, shape=tuple(shapes[view.name])) if view.name in shapes else view for view in declared]


def _filled(inputs: Inputs, files: Sequence[str | Path]) -> Inputs:
    values = [*inputs.args, *inputs.kwargs.values()]
    places = [index for index, value in enumerate(values) if isinstance(value, np.ndarray)]
    if len(places) != len(files):
        cause = f"There are {len(places)} input tensor(s), but {len(files)} input file(s)."
        raise PorterError(cause, "Give one raw file for each input, in order.")
    for place, file in zip(places, files, strict=True):
        values[place] = read_raw(Path(file), values[place])
    positional = len(inputs.args)
    return Inputs(values[:positional], dict(zip(inputs.kwargs, values[positional:], strict=True)))
