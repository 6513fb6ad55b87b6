"""What a benchmark needs of a model."""

import time
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from porter.errors import PorterError
from porter.graph.records import TensorView
from porter.measure.counters import Meter
from porter.measure.dumps import Dump
from porter.measure.options import BenchOptions
from porter.measure.results import BenchResult, LayerCost
from porter.measure.sources import ModelSource
from porter.measure.steps import TimedStep
from porter.runtime import Inputs, is_tensor, to_numpy
from porter.runtime.values import results_in


class Unavailable(PorterError):
    """This kind of model cannot give that report; the message says why."""


class Runner(ABC):
    declared: list[TensorView] | None = None  # the inputs, for a file that states them

    def __init__(self, source: ModelSource, options: BenchOptions, stack: ExitStack) -> None:
        self.source, self.options = source, options
        settings = {"device": options.device.lower(), "threads": options.threads, "cores": list(options.cores)}
        self.result = BenchResult(source.label, source.format, {**settings, "warmup": options.warmup})
        self.result.settings |= {"half": options.half, "jit": False}

    @abstractmethod
    def feed(self, inputs: Inputs) -> None:
        """Put the inputs on the device, so that no run pays for that."""

    @abstractmethod
    def run(self) -> Any:
        """Return only when the result has been computed."""

    @abstractmethod
    def time_by_layer(self, loops: int) -> list[LayerCost]: ...

    @abstractmethod
    def dump(self, dump: Dump) -> None: ...

    def count_by_layer(self, meter: Meter, loops: int) -> list[LayerCost]:
        self.result.notes.append("A compiled graph cannot be stopped between layers: the counters are for all of it.")
        return [self.metered(LayerCost("(model)", self.source.format), self.run, meter, loops)]

    def steps(self) -> list[TimedStep]:
        """The ways in which the model trains on the inputs that it was fed, eager first."""
        raise self.refuse("--train", "Give a Module or a Cell.")

    def checkpoint(self) -> bytes | None:
        """The weights for a port, if this is a PyTorch original."""
        return None

    def active(self) -> AbstractContextManager[Any]:
        """Every run happens inside this."""
        return nullcontext()

    def timed_run(self) -> float:
        start = time.perf_counter()
        self.run()
        return (time.perf_counter() - start) * 1000

    def outputs(self) -> dict[str, Any]:
        arrays = [to_numpy(value) if is_tensor(value) else value for _, value in results_in(self.run())]
        if not arrays:
            raise PorterError(f"{self.source.label} returns no tensors.", "Golden data needs at least one.")
        return {f"output_{index}" if index else "output": array for index, array in enumerate(arrays)}

    def refuse(self, flag: str, remedy: str) -> PorterError:
        return PorterError(f"{flag} does not apply to {self.source.label}.", remedy)

    @staticmethod
    def metered(cost: LayerCost, run: Any, meter: Meter, loops: int) -> LayerCost:
        before = meter.read()
        for _ in range(loops):
            run()
        cost.add(meter.names, [now - then for now, then in zip(meter.read(), before, strict=True)], loops)
        return cost
