"""Walking a model's layers, and seeing each of their calls."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from porter.errors import PorterError
from porter.runtime.adapters import adapter_of
from porter.runtime.failures import describe_failure
from porter.runtime.loading import imports_of
from porter.runtime.paths import ROOT, join
from porter.runtime.tensors import Layer, Nested


def layers_by_path(model: Layer) -> dict[str, Layer]:
    """Every path to every layer, parents first. The frameworks' own iterators skip the second path to a shared one."""
    adapter = adapter_of(model)
    found: dict[str, Layer] = {}

    def visit(path: str, layer: Layer, around: frozenset[int]) -> None:
        if id(layer) in around:
            return  # a child that holds its parent
        found[path] = layer
        for name, child in adapter.children(layer).items():
            visit(join(path, name), child, around | {id(layer)})

    visit(ROOT, model, frozenset())
    return found


def distinct_layers(model: Layer) -> dict[str, Layer]:
    """Each layer once, under its first path."""
    first: dict[int, tuple[str, Layer]] = {}
    for path, layer in layers_by_path(model).items():
        first.setdefault(id(layer), (path, layer))
    return dict(first.values())


@dataclass
class LayerCall:
    """A call that has been held up. Its handler may change the arguments, and then calls `run`."""

    path: str
    layer: Layer
    args: tuple[Nested, ...]
    kwargs: dict[str, Nested]
    function: Callable[..., Nested]

    def run(self) -> Nested:
        return self.function(self.layer, *self.args, **self.kwargs)


CallHandler = Callable[[LayerCall], Nested]


@contextmanager
def intercepting(layers: Mapping[str, Layer], handler: CallHandler) -> Iterator[None]:
    """Every call of these layers goes to `handler`.

    Hooks would not do: they cannot catch an error, and they run inside a Cell's `bprop` and a class's own `__call__`.
    """
    paths = {id(layer): path for path, layer in layers.items()}

    def intercepted(function: Callable[..., Nested]) -> Callable[..., Nested]:
        def call(layer: Layer, /, *args: Nested, **kwargs: Nested) -> Nested:
            is_outermost = type(layer).__call__ is call  # and not reached through `super()`
            if is_outermost and id(layer) in paths:
                return handler(LayerCall(paths[id(layer)], layer, args, kwargs, function))
            return function(layer, *args, **kwargs)

        return call

    with ExitStack() as undo:
        for kind in _classes_that_define_call(layers.values()):
            function = vars(kind)["__call__"]
            undo.callback(setattr, kind, "__call__", function)
            kind.__call__ = intercepted(function)  # type: ignore[method-assign]
        yield


def _classes_that_define_call(layers: Iterable[Layer]) -> set[type]:
    found = set()
    for kind in set(map(type, layers)):
        found.add(next(base for base in kind.__mro__ if "__call__" in vars(base)))
    return found


@contextmanager
def watching(model: Layer, handler: CallHandler) -> Iterator[None]:
    """Run uncompiled and without gradients, with every call of one of the model's layers going to `handler`."""
    adapter = adapter_of(model)
    adapter.prepare(model)
    with (
        uncompiled(),
        adapter.running(model, with_gradients=False, seed=0),
        intercepting(distinct_layers(model), handler),
    ):
        yield


@contextmanager
def uncompiled() -> Iterator[None]:
    """The layers and ops inside a `mindspore.jit` function cannot be seen."""
    before = os.environ.get("MS_JIT")
    os.environ["MS_JIT"] = "0"
    try:
        yield
    finally:
        if before is None:
            del os.environ["MS_JIT"]
        else:
            os.environ["MS_JIT"] = before


@contextmanager
def evaluating(model: Layer, label: str) -> Iterator[None]:
    """Evaluation mode for a while. What the model raises becomes a PorterError."""
    adapter = adapter_of(model)
    modes = [(layer, layer.training) for layer in distinct_layers(model).values()]
    try:
        with imports_of(model):
            adapter.set_training(model, False)
            yield
    except PorterError:
        raise
    except (Exception, SystemExit) as error:
        remedy = "Check the inputs' number, shapes and types, such as --input 1x3x224x224 or 1x64:int64:0..99."
        raise PorterError(f"Running {label} raised {describe_failure(error)}", remedy) from error
    finally:
        for layer, training in modes:  # parents come first, so a child that differs is put right after them
            if layer.training != training:
                adapter.set_training(layer, training)


def class_names(layer: Layer) -> list[str]:
    """Its class and that one's bases, each with its module. A row is found by these."""
    return [f"{kind.__module__}.{kind.__name__}" for kind in type(layer).__mro__[:-1]]
