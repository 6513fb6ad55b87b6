"""Telling what kind of model the user named."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.graph.common import require_extra
from porter.runtime import framework_of, load_model
from porter.runtime.hub_models import HubModel

_INPUT = re.compile(r"(\w+=)?((\d+([x×]\d+)*|scalar|value)(:.*)?|True|False|None|.*\.np[yz])")
_MODEL = re.compile(r"(.+?\.py|\w+(\.\w+)*):(?![\\/])")  # but not a drive letter
_SUFFIXES = {".onnx": "onnx", ".json": "mxnet", ".mindir": "mindir", ".ms": "lite"}


@dataclass(frozen=True)
class ModelSource:
    """`model` is a path for a file format, and else a Module or Cell. `borrowed` marks the caller's own object."""

    label: str
    format: str
    model: Any
    borrowed: bool = False


def open_source(model: Any, formats: tuple[str, ...], command: str) -> ModelSource:
    if not isinstance(model, str | os.PathLike):
        return ModelSource(type(model).__name__, framework_of(model), model, borrowed=True)
    text, path = str(model), Path(model)
    if not os.path.isfile(path) and (_MODEL.match(text) or HubModel.parse(text)):
        built = load_model(text)
        return ModelSource(text, framework_of(built), built)
    suffixes = " or ".join(suffix for suffix, name in _SUFFIXES.items() if name in formats)
    remedy = f"`porter {command}` takes a MODEL, such as 'model.py:Net()', or a {suffixes} file."
    if not os.path.isfile(path):
        raise PorterError(f"There is no file {text}.", remedy)
    kind = _SUFFIXES.get(path.suffix.lower(), "")
    if kind not in formats:
        raise PorterError(f"{text} is not a kind of model that `porter {command}` reads.", remedy)
    if kind == "onnx":
        require_extra("onnx")
    return ModelSource(text, kind, path)


def models_and_inputs(arguments: Sequence[str], inputs: Sequence[str]) -> tuple[str, str | None, list[str]]:
    """Sort a command's arguments into one model or two, and the inputs that follow a single `--input`."""
    following = [text for text in arguments if _INPUT.fullmatch(text)]
    models = [text for text in arguments if text not in following]
    if following and len(inputs) != 1:
        raise PorterError(f"Unexpected argument {following[0]!r}.", "Put --input before each input.")
    if len(models) not in (1, 2):
        raise PorterError(f"Give one model or two, not {len(models)}.", "Quote a MODEL: 'net.py:Net(classes=10)'.")
    return models[0], models[1] if len(models) == 2 else None, [*inputs, *following]
