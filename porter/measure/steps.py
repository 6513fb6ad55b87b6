"""Timing a training step, by phase and by layer."""

import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from porter.errors import PorterError
from porter.measure.options import BenchOptions
from porter.measure.results import LayerCost, LayerProfile, StepTimes
from porter.runtime.adapters import adapter_of
from porter.runtime.layers import LayerCall, distinct_layers, evaluating, intercepting
from porter.runtime.paths import shown
from porter.runtime.tensors import Layer, Nested, Tensor
from porter.runtime.values import tensor_list

PASSES = ("forward ms", "backward ms")


class TimedStep(ABC):
    """Forward, backward, and AdamW's update with a learning rate of 0, which costs the same and moves nothing."""

    mode = "eager"
    why_eager = ""  # of one that was to be compiled

    def __init__(self, model: Layer, label: str, args: Sequence[Nested], kwargs: dict[str, Nested]) -> None:
        self.model, self.label, self.args, self.kwargs = model, label, args, kwargs
        self.adapter = adapter_of(model)
        tensors = (own.tensor for layer in distinct_layers(model).values() for own in self.adapter.own_tensors(layer))
        self.weights = list({id(one): one for one in tensors if self.adapter.is_trainable(one)}.values())
        if not self.weights:
            raise PorterError(f"{label} has no trainable parameter.", "Leave out --train.")

    @abstractmethod
    def run(self) -> list[float]:
        """The clock at the start, and after each of the three phases."""

    @abstractmethod
    def differentiate(self, results: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
        """One layer's backward pass, which leaves the graph whole."""

    def now(self) -> float:
        self.adapter.wait()
        return time.perf_counter() * 1000

    def loss_of(self, result: Nested) -> Tensor:
        """The model's own, if it returns a single number; or else the mean square of its first result."""
        found = [tensor for tensor in tensor_list(result) if self.adapter.is_differentiable(tensor)]
        if not found:
            raise PorterError(f"{self.label} returns nothing that has a gradient.", "Leave out --train.")
        own = next((tensor for tensor in found if tensor.ndim == 0), None)
        return (found[0] * found[0]).mean() if own is None else own

    @contextmanager
    def training(self) -> Iterator[None]:
        with evaluating(self.model, self.label):  # which puts the modes back
            self.adapter.set_training(self.model, True)
            yield

    def by_layer(self, loops: int) -> LayerProfile:
        costs: dict[str, LayerCost] = {}

        def measure(call: LayerCall) -> Nested:
            start = self.now()
            result = call.run()
            forward = self.now()
            own = [one.tensor for one in self.adapter.own_tensors(call.layer)]
            sources = list(filter(self.adapter.is_differentiable, [*tensor_list((call.args, call.kwargs)), *own]))
            results = list(filter(self.adapter.is_differentiable, tensor_list(result)))
            if sources and results:
                self.differentiate(results, sources)
            cost = costs.setdefault(call.path, LayerCost(shown(call.path), type(call.layer).__name__))
            cost.add(PASSES, [forward - start, self.now() - forward], calls=1)
            return result

        with self.training(), self._watching_leaves(measure):
            for _ in range(loops):
                self.run()
        return LayerProfile(PASSES, loops, list(costs.values()))

    def _watching_leaves(self, measure: Nested) -> AbstractContextManager[None]:
        layers = distinct_layers(self.model)
        return intercepting({path: one for path, one in layers.items() if not self.adapter.children(one)}, measure)


def time_steps(steps: Sequence[TimedStep], options: BenchOptions) -> list[StepTimes]:
    """They take single steps in turn, so that all get the same machine."""
    clocks: list[list[list[float]]] = [[] for _ in steps]
    skipped = max(options.warmup, 1)  # the first step compiles
    for _ in range(skipped + options.loop_count):
        for step, readings in zip(steps, clocks, strict=True):
            with step.training():
                readings.append(step.run())
    return [_times(step, readings[0], readings[skipped:]) for step, readings in zip(steps, clocks, strict=True)]


def _times(step: TimedStep, first: list[float], later: list[list[float]]) -> StepTimes:
    def median(start: int, end: int) -> float:
        return statistics.median(clock[end] - clock[start] for clock in later)

    phases = median(0, 1), median(1, 2), median(2, 3)
    return StepTimes(step.mode, *phases, step_ms=median(0, 3), first_ms=first[3] - first[0], why_eager=step.why_eager)
