"""One call as a MindSpore graph: building it, checking it against the eager call, and running it."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Callable

import mindspore as ms
import numpy as np
from mindspore import ops

from .frozen_values import FrozenValues, NotCompilable
from .internals import amp_strategy, graph_executor, is_tracked
from .leaves import graph_nodes, node_address, with_sources
from .nested_values import tree_flatten, tree_map, tree_unflatten
from .trial_runs import TensorCopies, TrialRun

_TOLERANCE = 1e-3  # of a result's largest value; a graph may add in another order
_HALF_TOLERANCE = 5e-2
_NUMBERS = itertools.count()
_BLANK = object()


def is_input(leaf: object) -> bool:
    return isinstance(leaf, ms.Tensor) and not isinstance(leaf, ms.Parameter)


class Call:
    """The tensors among the arguments become a graph's inputs. All else is frozen into it."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        leaves, self._nesting = tree_flatten((args, kwargs))
        self.inputs = [leaf for leaf in leaves if is_input(leaf)]
        self._leaves = [(leaf.shape, leaf.dtype, is_tracked(leaf)) if is_input(leaf) else leaf for leaf in leaves]

    def frozen_values(self, names: set[str]) -> FrozenValues:
        arguments = tree_unflatten(self._leaves, self._nesting)
        return FrozenValues({"function": self.function, "arguments": arguments}, names)

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)


def argument_builder(value: Any, positions: Iterator[int]) -> Callable[..., Any]:
    """A function that makes `value` again from a graph's inputs."""
    kind = type(value)
    position = next(positions) if is_input(value) else None
    keys = tuple(value) if kind is dict else ()
    is_nested = kind in (dict, list, tuple)
    parts = [argument_builder(item, positions) for item in (value.values() if keys else value)] if is_nested else []
    if not is_nested and position is None and any(map(is_input, tree_flatten(value)[0])):
        raise NotCompilable(f"a graph cannot take tensors in a {kind.__name__}")

    def an_input(inputs: Any) -> Any:
        return inputs[position]

    def a_constant(inputs: Any) -> Any:
        return value

    def a_list(inputs: Any) -> Any:
        return [part(inputs) for part in parts]

    def a_tuple(inputs: Any) -> Any:
        return tuple(a_list(inputs))

    def a_dict(inputs: Any) -> Any:
        return {key: parts[index](inputs) for index, key in enumerate(keys)}

    containers: dict[type, Callable[..., Any]] = {list: a_list, tuple: a_tuple, dict: a_dict}
    return containers.get(kind, a_constant if position is None else an_input)


def numeric_leaves(value: Any) -> list[Any]:
    """In the order of `tree_flatten`. This runs in the graph, which garbles a dict that holds None."""
    if value is None or isinstance(value, str):
        return []
    if not isinstance(value, (dict, list, tuple)):
        return [value]
    leaves: list[Any] = []
    for item in value.values() if isinstance(value, dict) else value:
        leaves = leaves + numeric_leaves(item)
    return leaves


def _of_inputs(call: Call) -> Callable[..., Any]:
    function, positions = call.function, itertools.count()
    args, kwargs = argument_builder(call.args, positions), argument_builder(call.kwargs, positions)

    def graph(*inputs: ms.Tensor) -> Any:
        return tuple(numeric_leaves(function(*args(inputs), **kwargs(inputs))))

    graph.__name__ = f"graph_{next(_NUMBERS)}"  # MindSpore warns of a name that is compiled again
    vars(graph)["amp_strategy"] = amp_strategy()  # from which the compiler takes the casts of `autocast`
    return graph


@contextmanager
def _unique_names(parameters: Sequence[ms.Parameter]) -> Iterator[None]:
    """A graph refuses two parameters of one name, which any two models have."""
    names = [parameter.name for parameter in parameters]
    try:
        for number, parameter in enumerate(parameters):
            parameter.name = f"{parameter.name}.{number}"
        yield
    finally:
        for parameter, name in zip(parameters, names):
            parameter.name = name


def _refusal(error: Exception, frozen: FrozenValues) -> NotCompilable:
    """With the innermost line of the author's code in MindSpore's message."""
    files = {code.co_filename for code in frozen.code}
    places = [place for place in re.findall(r"# \d+ In file (.+):(\d+)", str(error)) if place[0] in files]
    place = f"line {places[-1][1]} of {os.path.basename(places[-1][0])}" if places else "it"
    cause = str(error).strip().partition("\n")[0]
    return NotCompilable(f"MindSpore cannot compile {place}: {cause}")


def _agree(first: Any, second: Any) -> bool:
    if not (isinstance(first, ms.Tensor) and isinstance(second, ms.Tensor)):
        return type(first) is type(second) and bool(first == second)
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if not first.is_floating_point():
        return bool(np.array_equal(first.asnumpy(), second.asnumpy()))
    one, other = (ops.stop_gradient(tensor).float().asnumpy() for tensor in (first, second))
    tolerance = _HALF_TOLERANCE if first.itemsize < 4 or amp_strategy() else _TOLERANCE
    scale = np.abs(one[np.isfinite(one)]).max(initial=0)
    return bool(np.allclose(one, other, 0, tolerance * scale, equal_nan=True))


def _all_agree(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and all(map(_agree, first, second))


def _sources_used(result: Any, sources: Sequence[ms.Tensor]) -> list[int]:
    nodes = graph_nodes([result]) if isinstance(result, ms.Tensor) else {}
    return [index for index, source in enumerate(sources) if is_tracked(source) and node_address(source) in nodes]


def _is_statistic(parameter: ms.Parameter) -> bool:
    """A graph may change these, as BatchNorm does."""
    return not parameter.requires_grad and parameter.ndim <= 1


class Graph:
    """Making one runs the call eagerly. That is the call's `trial_result`, unless `build` goes on to succeed."""

    def __init__(self, call: Call, frozen: FrozenValues) -> None:
        self._frozen = frozen
        self._trained = [parameter for parameter in frozen.parameters if parameter.requires_grad]
        self._statistics = [("", parameter) for parameter in frozen.parameters if _is_statistic(parameter)]
        self._before = TensorCopies(self._statistics)
        self.constants = TensorCopies(frozen.constants)
        self._inputs = TensorCopies([("an argument", tensor) for tensor in call.inputs])
        self._sums = self._sums_of_weights()
        self.trial = TrialRun(frozen)
        self.trial_result = self.trial.run(call.run)

    def _sums_of_weights(self) -> list[ms.Tensor]:
        """Copies would double the model's memory."""
        weights = [one for one in self._frozen.parameters if one.numel() and not _is_statistic(one)]
        return [ops.stop_gradient(weight).sum() for weight in weights]

    def check_effects(self, after: FrozenValues) -> None:
        if self.trial.obstacle:
            raise NotCompilable(self.trial.obstacle)
        for name in itertools.chain(names_that_differ(self._frozen.key, after.key), self.constants.changed()):
            raise NotCompilable(self.trial.blame(name, "changes"))
        if any(self._inputs.changed()):
            raise NotCompilable("it changes an argument")
        if any(bool(old != new) for old, new in zip(self._sums, self._sums_of_weights())):
            raise NotCompilable("it changes a weight, or one is NaN")
        for name, tensor in self._frozen.constants:
            if is_tracked(tensor) and name in self.trial.lines:
                raise NotCompilable(self.trial.blame(name, "would lose the gradient of"))
        for leaf in tree_flatten(self.trial_result)[0]:
            if not isinstance(leaf, (ms.Tensor, int, float, str, type(None))):
                raise NotCompilable(f"a graph cannot return a {type(leaf).__name__}")

    def build(self, call: Call) -> Any:
        """The graph's first result. Afterwards BatchNorm's statistics have moved once, whatever happens."""
        expected = numeric_leaves(self.trial_result)
        self._nesting = tree_map(lambda leaf: _BLANK if numeric_leaves(leaf) else leaf, self.trial_result)
        statistics = TensorCopies(self._statistics)
        try:
            results = self._first_run(call)
            self._check_values(call, expected + statistics.values, results)
            self._find_unused(call, expected, results)
        except NotCompilable:
            statistics.restore()
            raise
        del self.trial_result, self._inputs, self._before
        return self._nested(call, results)

    def _first_run(self, call: Call) -> list[Any]:
        function = _of_inputs(call)
        self._before.restore()
        try:
            with _unique_names(self._frozen.parameters):
                self._executor = graph_executor(function, call.inputs)
            return self._results(call)
        except Exception as error:  # the compiler raises any kind
            raise _refusal(error, self._frozen) from error

    def _results(self, call: Call) -> list[Any]:
        return list(self._executor(*call.inputs))

    def _check_values(self, call: Call, expected: list[Any], results: list[Any]) -> None:
        statistics = TensorCopies(self._statistics)
        if _all_agree(expected, results + statistics.values):
            return
        self._before.restore()
        is_random = not _all_agree(results, self._results(call))
        statistics.restore()
        if not is_random or _outline(expected) != _outline(results + statistics.values):
            raise NotCompilable("its graph gives other results; `porter verify --compiled` finds the layer")

    def _find_unused(self, call: Call, expected: list[Any], results: list[Any]) -> None:
        """In a graph, each result seems to depend on all parameters. Weight decay would move the unused ones."""
        sources = self._trained + call.inputs
        self._used: dict[int, list[int]] = {}
        for index, (eager, compiled) in enumerate(zip(expected, results)):
            used, seeming = _sources_used(eager, sources), _sources_used(compiled, sources)
            if not set(used) <= set(seeming):
                raise NotCompilable("its graph would lose a gradient")
            if used != seeming:
                self._used[index] = used

    def run(self, call: Call) -> Any:
        return self._nested(call, self._results(call))

    def _nested(self, call: Call, results: list[Any]) -> Any:
        sources = self._trained + call.inputs
        for index, used in self._used.items():
            results[index] = with_sources(results[index], [sources[position] for position in used])
        remaining = iter(results)
        return tree_map(lambda leaf: next(remaining) if leaf is _BLANK else leaf, self._nesting)


def _outline(values: Sequence[Any]) -> list[object]:
    return [(value.ndim, value.dtype) if isinstance(value, ms.Tensor) else type(value) for value in values]


def names_that_differ(first: Sequence[tuple[str, Any]], second: Sequence[tuple[str, Any]]) -> Iterator[str]:
    return (one[0] for one, other in itertools.zip_longest(first, second, fillvalue=("", None)) if one != other)
