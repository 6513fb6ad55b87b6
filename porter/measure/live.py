"""Running a Module or a Cell for a measurement, and leaving it as it was."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from porter.checkpoint import convert_checkpoint
from porter.errors import PorterError
from porter.runtime import describe_failure, framework_of, imports_of, to_numpy
from porter.verify.records import join
from porter.verify.sides import side_of
from porter.verify.sides.base import intercepting
from porter.verify.values import replace_tensors, tensors_in

# Called with a layer's path, the layer, its (args, kwargs), and a function that runs it on those or on others.
LayerHandler = Callable[[str, Any, Any, Callable[..., Any]], Any]


def layers_of(model: Any) -> dict[str, Any]:
    """Each layer under its first path."""
    registry = "_modules" if framework_of(model) == "torch" else "_cells"
    found: dict[int, tuple[str, Any]] = {}

    def visit(path: str, layer: Any) -> None:
        if layer is not None and id(layer) not in found:
            found[id(layer)] = (path, layer)
            for name, child in getattr(layer, registry).items():
                visit(join(path, name), child)

    visit("", model)
    return dict(found.values())


@contextmanager
def evaluating(model: Any, label: str) -> Iterator[None]:
    """Evaluation mode; what the model raises becomes a PorterError."""
    is_torch = framework_of(model) == "torch"
    modes = [(layer, layer.training) for layer in layers_of(model).values()]
    try:
        with imports_of(model):
            model.eval() if is_torch else model.set_train(False)
            yield
    except PorterError:
        raise
    except (Exception, SystemExit) as error:
        remedy = "Check the inputs' number, shapes and types, such as --input 1x3x224x224 or 1x64:int64:0..99."
        raise PorterError(f"Running {label} raised {describe_failure(error)}", remedy) from error
    finally:
        for layer, training in modes:  # parents come first, so a child that differs is put right after them
            if layer.training != training:
                layer.train(training) if is_torch else layer.set_train(training)


@contextmanager
def watching(model: Any, handler: LayerHandler) -> Iterator[None]:
    """Run uncompiled and without gradients, with every call of one of the model's layers going through `handler`."""
    side, layers = side_of(model), layers_of(model)
    paths = {id(layer): path for path, layer in layers.items()}

    def handle(call: Any, layer: Any, args: Any, kwargs: Any) -> Any:
        if id(layer) not in paths:
            return call(layer, *args, **kwargs)

        def run(args: Any = args, kwargs: Any = kwargs) -> Any:
            return call(layer, *args, **kwargs)

        return handler(paths[id(layer)], layer, (args, kwargs), run)

    torch = sys.modules.get("torch")
    is_scripted = torch and any(isinstance(layer, torch.jit.ScriptModule) for layer in layers.values())
    running = torch.no_grad() if torch and is_scripted else side.running(with_gradients=False, seed=0)
    # Neither the layers nor the ops inside a `mindspore.jit` function can be seen.
    with (
        patch.dict(os.environ, MS_JIT="0"),
        running,
        intercepting(layers.values(), handle),
    ):
        yield


def map_tensors(value: Any, change: Callable[[Any], Any]) -> Any:
    return replace_tensors(value, iter([change(tensor) for _, tensor in tensors_in(value)]))


def converted_weights(file: Path, cell: Any) -> dict[str, Any]:
    """Arrays by the Cell's keys, from a checkpoint of either framework."""
    import mindspore

    with tempfile.TemporaryDirectory() as folder:
        convert_checkpoint(file, converted := os.path.join(folder, "weights.ckpt"), cell, weights_only=True)
        return {key: to_numpy(tensor) for key, tensor in mindspore.load_checkpoint(converted).items()}
