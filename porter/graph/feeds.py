"""Giving the user's inputs to a model file that declares its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from porter.errors import PorterError
from porter.graph.common import unknown
from porter.graph.records import TensorView
from porter.graph.saving import widened
from porter.runtime import Inputs, is_tensor, make_inputs, to_numpy


def parse_inputs(views: Sequence[TensorView], inputs: Any, seed: int) -> Inputs:
    """Like `make_inputs`, but a keyword may be any of the model's input names, such as `input.1`."""
    if not isinstance(inputs, list | tuple):
        return make_inputs(inputs, seed)
    names = {view.name for view in views}
    real, items = {}, []
    for index, item in enumerate(inputs):
        name, equals, rest = item.partition("=") if isinstance(item, str) else ("", "", "")
        if equals and name in names and not name.isidentifier():
            real[f"_input_{index}"] = name
            item = f"_input_{index}={rest}"
        items.append(item)
    made = make_inputs(items, seed)
    return Inputs(made.args, {real.get(name, name): value for name, value in made.kwargs.items()})


def fit_inputs(views: Sequence[TensorView], inputs: Inputs, seed: int = 0) -> dict[str, Any]:
    """Assign arrays to the declared inputs, and check them. An input of a fixed shape may be left to chance."""
    names = [view.name for view in views]
    for name in inputs.kwargs.keys() - set(names):
        raise unknown("input", name, names)
    free = [name for name in names if name not in inputs.kwargs]
    if len(inputs.args) > len(free):
        raise PorterError(
            f"The model takes {len(views)} input(s), but {len(inputs.args) + len(inputs.kwargs)} were given.",
            f"Its inputs are: {', '.join(map(_describe, views))}.",
        )
    given = {**dict(zip(free, inputs.args, strict=False)), **inputs.kwargs}
    random = np.random.default_rng(seed)
    return {
        view.name: _checked(view, given[view.name]) if view.name in given else random_input(view, random)
        for view in views
    }


def random_input(view: TensorView, random: Any) -> Any:
    """Floats as MindSpore Lite draws them; other types are zeros, which every index may be."""
    if view.shape is None or not all(map(_is_fixed, view.shape)):
        raise PorterError(f"The input {_describe(view)} has no fixed shape.", "Give one, such as --input 1x3x224x224.")
    is_float = "float" in (view.dtype or "")
    return np.asarray(random.uniform(0.1, 1, view.shape) if is_float else np.zeros(view.shape), view.dtype)


def _describe(view: TensorView) -> str:
    return f"{view.name} {view.dtype}{list(view.shape) if view.shape is not None else ''}"


def _is_fixed(size: int | str | None) -> bool:
    return isinstance(size, int) and size >= 0


def _checked(view: TensorView, value: Any) -> Any:
    array = to_numpy(value) if is_tensor(value) else np.asarray(value)
    wanted = array.shape if view.shape is None else view.shape
    fits = len(wanted) == array.ndim and all(
        size == given for size, given in zip(wanted, array.shape, strict=True) if _is_fixed(size)
    )
    # NumPy has no kind for bfloat16 and float8, so any float stands for them.
    wanted_kind = "float32" if "float" in (view.dtype or "") else view.dtype or array.dtype
    if not fits or not np.can_cast(widened(array).dtype, wanted_kind, "same_kind"):
        raise PorterError(
            f"The model's input is {_describe(view)}, but {array.dtype}{list(array.shape)} was given.",
            "Give that shape and type, or export the model with dynamic axes.",
        )
    return array.astype(view.dtype or array.dtype, copy=False)
