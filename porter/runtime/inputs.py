"""INPUT strings: `2x3x224x224`, `2x128:int64:0..50256`, `mask=2x128:bool`, `steps=value:3`, `batch.npz`."""

import ast
import math
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from porter.errors import PorterError
from porter.runtime.tensors import Array, Framework, Nested, Shape, dtype_name, is_tensor, to_numpy, to_tensor

_FORM = "Write SHAPE[:DTYPE][:LOW..HIGH], such as 2x3x224x224 or 2x128:int64:0..50256, or name a .npy or .npz file."
_KEYWORD = re.compile(r"(?P<name>[^\W\d]\w*)=(?P<input>.*)", re.DOTALL)
_DTYPES = ("float32", "float64", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")
_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int64"}
# An INPUT string, array or tensor; a sequence of them; a mapping of keywords to them; or Inputs.
GivenInputs: TypeAlias = Any


@dataclass
class Inputs:
    """The arguments of one call of a model: NumPy arrays, plain values, and lists, tuples or dicts of them."""

    args: list[Nested] = field(default_factory=list)
    kwargs: dict[str, Nested] = field(default_factory=dict)

    def tensors(self, framework: Framework) -> tuple[list[Nested], dict[str, Nested]]:
        """The same arguments, with each array as a new tensor."""
        return _as_tensors(self.args, framework), _as_tensors(self.kwargs, framework)


def make_inputs(inputs: GivenInputs, seed: int = 0) -> Inputs:
    """Take one input, a sequence of them, or a mapping of keywords; each is an INPUT string, array or tensor.

    The same strings and seed give the same values.
    """
    if isinstance(inputs, Inputs):
        return inputs
    random = np.random.default_rng(seed)
    made = Inputs()
    if isinstance(inputs, Mapping):
        for name, item in inputs.items():
            _add(made, name, item, random)
        return made
    for item in inputs if isinstance(inputs, (list, tuple)) else [inputs]:
        if isinstance(item, str) and (keyword := _KEYWORD.fullmatch(item)):
            _add(made, keyword["name"], keyword["input"], random)
        else:
            _add(made, None, item, random)
    return made


def input_text(shape: Shape, dtype: str) -> str:
    """The INPUT string for a tensor like this."""
    return f"{'x'.join(map(str, shape)) or 'scalar'}:{dtype}"


def _add(made: Inputs, name: str | None, item: Nested, random: np.random.Generator) -> None:
    if not isinstance(item, (str, Path)):
        values = [(name, item)]
    elif str(item).endswith((".npy", ".npz")):
        values = _read_file(Path(item), name)
    else:
        values = [(name, _generate(str(item), random))]
    for keyword, value in values:
        if keyword is None:
            made.args.append(value)
        elif keyword in made.kwargs:
            raise PorterError(f"The input {keyword!r} is given twice.", "Give each keyword once.")
        else:
            made.kwargs[keyword] = value


def _read_file(path: Path, name: str | None) -> list[tuple[str | None, Nested]]:
    """In an .npz file, arr_0, arr_1, ... are positional and every other name is a keyword."""
    try:
        with path.expanduser().open("rb") as stream:
            content = np.load(stream, allow_pickle=False)
            arrays = {"arr_0": content} if isinstance(content, np.ndarray) else dict(content)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or "it does not hold plain NumPy arrays"
        raise PorterError(f"Cannot read the input {path}: {reason}.", "Write it with numpy.save or savez.") from error
    for key, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufc":
            raise PorterError(f"{key} in {path} is not numeric.", "Save arrays of numbers.")
    if name is not None:
        return [(name, next(iter(arrays.values())) if len(arrays) == 1 else arrays)]
    positional = sorted((key for key in arrays if re.fullmatch(r"arr_\d+", key)), key=lambda key: int(key[4:]))
    return [(None, arrays.pop(key)) for key in positional] + list(arrays.items())


def _generate(text: str, random: np.random.Generator) -> Nested:
    if text in ("True", "False", "None") or text.startswith("value:"):
        try:
            return ast.literal_eval(text.removeprefix("value:"))
        except (ValueError, SyntaxError) as error:
            raise PorterError(f"{text!r} is not a Python literal.", "Write value:3 or value:\"'mean'\".") from error
    dimensions, *options = text.split(":")
    ranges = [option for option in options if ".." in option]
    dtypes = [_ALIASES.get(option, option) for option in options if ".." not in option]
    if not re.fullmatch(r"\d+([x×]\d+)*|scalar", dimensions) or len(ranges) > 1 or len(dtypes) > 1:
        raise PorterError(f"{text!r} is not an INPUT.", _FORM)
    dtype = dtypes[0] if dtypes else "float32"
    if dtype not in _DTYPES:
        raise PorterError(f"The input {text!r} has the unknown dtype {dtype!r}.", f"Use one of {', '.join(_DTYPES)}.")
    shape = tuple(map(int, re.findall(r"\d+", dimensions)))
    try:
        return np.asarray(_draw(shape, dtype, ranges[0] if ranges else None, random), dtype=dtype)
    except MemoryError as error:
        raise PorterError(f"The input {text!r} does not fit in memory.", "Use a smaller shape.") from error
    except (ValueError, OverflowError) as error:
        raise PorterError(f"Cannot make the input {text!r}: {error}.", _FORM) from error


def _draw(shape: Shape, dtype: str, bounds: str | None, random: np.random.Generator) -> Array:
    """Floats are standard normal, or uniform in a range. Integers include both ends, by default 0 and 1."""
    if dtype.startswith("float"):
        if bounds is None:
            return random.standard_normal(shape, dtype="float32")
        low, high = map(float, bounds.split(".."))
        if not (math.isfinite(high - low) and low <= high):
            raise ValueError("its range must run from a lower number to a higher one")
        return random.uniform(low, high, shape)
    first, last = map(int, (bounds or "0..1").split(".."))
    return random.integers(first, last, shape, dtype=dtype, endpoint=True)


def _as_tensors(value: Nested, framework: Framework) -> Nested:
    if isinstance(value, np.ndarray) or is_tensor(value):
        return to_tensor(to_numpy(value), framework, dtype_name(value))
    if isinstance(value, dict):
        return {key: _as_tensors(item, framework) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_as_tensors(item, framework) for item in value)
    return value
