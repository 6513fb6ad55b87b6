"""MindSpore Lite's input and golden files, and its mean bias."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from porter.errors import PorterError
from porter.graph.common import read_bytes
from porter.measure.results import OutputAccuracy
from porter.runtime import Inputs
from porter.runtime.differences import compare
from porter.runtime.values import results_in

_GOLDEN_FORM = "It needs two lines for each output: `name ndim d1 … dn`, then the values."


def read_raw(path: Path, like: Any) -> Any:
    content = read_bytes(path)
    if len(content) != like.nbytes:
        raise PorterError(
            f"{path} has {len(content):,} bytes, but an input of {like.dtype}{list(like.shape)} takes {like.nbytes:,}.",
            "The file must be raw values with no header. Give its shape and type with --input; that also reads .npy.",
        )
    return np.frombuffer(content, like.dtype).reshape(like.shape).copy()


def read_golden(path: Path) -> dict[str, Any]:
    outputs = {}
    try:
        lines = read_bytes(path).decode("utf-8-sig").splitlines()
        while lines:
            if not (header := lines.pop(0).split()):
                continue
            name, rank, *sizes = header
            shape = [int(size) for size in sizes]
            values = np.array(lines.pop(0).split() if lines else [], "float64")
            if int(rank) != len(shape) or values.size != math.prod(shape) or name in outputs:
                raise PorterError(
                    f"In {path}, {name!r} is given twice."
                    if name in outputs
                    else f"In {path}, {name!r} has {values.size} values, rank {rank} and the shape {shape}.",
                    _GOLDEN_FORM,
                )
            outputs[name] = values.reshape(shape)
    except ValueError as error:
        raise PorterError(f"{path} is not a golden file.", _GOLDEN_FORM) from error
    if not outputs:
        raise PorterError(f"The golden file {path} is empty.", _GOLDEN_FORM)
    return outputs


def golden_files(inputs: Inputs, outputs: Mapping[str, Any], names: Sequence[str]) -> dict[str, bytes]:
    """The content of each file of a golden folder."""
    if names and len(set(names)) != len(outputs):
        cause = f"The model has {len(outputs)} output(s), but {len(set(names))} name(s) were given."
        raise PorterError(cause, "Give --output-name once for each output.")
    lines = []
    for name, array in zip(names or outputs, outputs.values(), strict=True):
        if array.dtype.kind == "c" or not np.isfinite(array).all():
            raise PorterError(f"The output {name!r} is not all real and finite.", "No model could pass against it.")
        form = {"float64": "%.17g"}.get(str(array.dtype), "%.9g" if array.dtype.kind == "f" else "%d")
        lines.append(" ".join(map(str, [re.sub(r"\s", "_", name), array.ndim, *array.shape])))
        lines.append(" ".join(form % value for value in array.ravel().tolist()))
    files = {"golden.txt": "\n".join([*lines, ""]).encode()}

    for index, array in enumerate(input_arrays(inputs)):
        files[f"input_{index}.bin"] = array.tobytes()
        if array.ndim == 4:  # Lite's converter makes image inputs channels-last
            files[f"input_{index}.nhwc.bin"] = array.transpose(0, 2, 3, 1).tobytes()
    if all(isinstance(value, np.ndarray) for value in (*inputs.args, *inputs.kwargs.values())):
        np.savez(buffer := io.BytesIO(), *inputs.args, **inputs.kwargs)
        files["inputs.npz"] = buffer.getvalue()
    return files


def input_arrays(inputs: Inputs) -> list[Any]:
    values = [value for value in (*inputs.args, *inputs.kwargs.values()) if not isinstance(value, int | float)]
    return [array for _, array in results_in(values)]


def compare_with_golden(golden: Mapping[str, Any], outputs: Mapping[str, Any]) -> list[OutputAccuracy]:
    """By name, as Lite does; by position if the names are not the model's, since a Cell's outputs have none."""
    if golden.keys() <= outputs.keys():
        actual = [outputs[name] for name in golden]
    elif len(golden) == len(outputs) and not golden.keys() & outputs.keys():
        actual = list(outputs.values())
    else:
        raise PorterError(
            f"The golden file has the outputs {', '.join(golden)}, but the model has {', '.join(outputs)}.",
            "Use the model's names in the golden file.",
        )
    return [_accuracy(name, golden[name], array) for name, array in zip(golden, actual, strict=True)]


def _without_trailing_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return _without_trailing_ones(shape[:-1]) if shape[-1:] == (1,) else shape


def _accuracy(name: str, expected: Any, actual: Any) -> OutputAccuracy:
    if _without_trailing_ones(expected.shape) != _without_trailing_ones(actual.shape):
        raise PorterError(
            f"The golden {name!r} has the shape {list(expected.shape)}, but the model's is {list(actual.shape)}.",
            "Use the input shapes that the golden file was made with.",
        )
    if actual.dtype != np.float64 and actual.dtype.kind == "f":
        expected = expected.astype("float32")  # as Lite reads them
    expected, actual = expected.astype("float64").ravel(), actual.astype("float64").ravel()
    if not (np.isfinite(expected).all() and np.isfinite(actual).all()):
        return OutputAccuracy(name, None, 0, actual.size, None, None)
    error, size = np.abs(actual - expected), np.abs(expected)
    is_zero = size < np.finfo("float32").eps
    counted = (error > 1e-8 + 1e-5 * size) & (~is_zero | (error > 1e-5))
    biases = error[counted] / np.where(is_zero, 1, size)[counted]
    difference = compare(expected, actual)
    bias = float(biases.mean()) * 100 if biases.size else 0.0
    return OutputAccuracy(name, bias, biases.size, actual.size, difference.maximum, difference.cosine)
