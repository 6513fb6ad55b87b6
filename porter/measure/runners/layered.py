"""What Modules and Cells share: weights from a file, costs by layer, and dumps."""

import copy
import tempfile
from abc import abstractmethod
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from porter.checkpoint import convert_checkpoint
from porter.errors import PorterError
from porter.mapping import Table, table_for
from porter.measure.counters import CLOCK, Meter
from porter.measure.dumps import Dump
from porter.measure.options import BenchOptions
from porter.measure.results import LayerCost
from porter.measure.runners.base import Runner
from porter.measure.sources import ModelSource
from porter.runtime import describe_failure, to_numpy
from porter.runtime.adapters import adapter_of
from porter.runtime.layers import LayerCall, watching
from porter.runtime.loading import source_files
from porter.runtime.paths import shown
from porter.runtime.tensors import Nested
from porter.runtime.values import tensor_list


class LayeredRunner(Runner):
    weights_suffix: str

    def __init__(self, source: ModelSource, options: BenchOptions, stack: ExitStack) -> None:
        super().__init__(source, options, stack)
        self.model = source.model
        self.adapter = adapter_of(source.model)
        self.args: list[Nested] = []
        self.kwargs: dict[str, Nested] = {}
        if source.borrowed and (options.weights or options.half or options.train or self.is_elsewhere()):
            try:
                self.model = copy.deepcopy(source.model)
            except Exception as error:
                cause = f"These options change the model, and copying it raised {describe_failure(error)}"
                raise PorterError(cause, "Pass a MODEL string, so that porter builds its own.") from error
        if options.weights:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, f"weights{self.weights_suffix}")
                converted = convert_checkpoint(
                    options.weights, file, self.model, weights_only=True, mappings=self.table
                )
                self.load(file)
            self.result.notes += converted.warnings
            if unused := [entry.source for entry in converted.tensors if entry.status == "unused"]:
                self.result.notes.append(f"{len(unused)} tensor(s) of the weights are unused, such as {unused[0]}.")

    @cached_property
    def table(self) -> Table:
        """Only weights that are read or written need it."""
        return table_for(self.options.mappings, near=source_files(self.source.model))

    @abstractmethod
    def load(self, file: Path) -> None: ...

    def is_elsewhere(self) -> bool:
        return False

    def run(self) -> Nested:
        result = self.model(*self.args, **self.kwargs)
        self.adapter.wait()
        return result

    def time_by_layer(self, loops: int) -> list[LayerCost]:
        return self.count_by_layer(CLOCK, loops)

    def count_by_layer(self, meter: Meter, loops: int) -> list[LayerCost]:
        costs: dict[str, LayerCost] = {}
        open_layers: list[LayerCost] = []
        last: list[float] = []

        def charge() -> None:
            self.adapter.wait()
            now = meter.read()
            if open_layers:
                open_layers[-1].add(meter.names, [new - old for new, old in zip(now, last, strict=True)])
            last[:] = now

        def measure(call: LayerCall) -> Nested:
            charge()
            open_layers.append(costs.setdefault(call.path, LayerCost(shown(call.path), type(call.layer).__name__)))
            open_layers[-1].calls += 1
            try:
                return call.run()
            finally:
                charge()
                open_layers.pop()

        with watching(self.model, measure):
            self.model(*self.args, **self.kwargs)  # this way of running has its own first-time costs
            costs.clear()
            for _ in range(loops):
                self.model(*self.args, **self.kwargs)
        return list(costs.values())

    def dump(self, dump: Dump) -> None:
        def save(path: str, side: str, value: Nested) -> None:
            if dump.wants(shown(path), side):
                dump.write(shown(path), side, [to_numpy(tensor) for tensor in tensor_list(value)])

        def record(call: LayerCall) -> Nested:
            save(call.path, "input", (call.args, call.kwargs))  # now, before an in-place layer changes them
            result = call.run()
            save(call.path, "output", result)
            return result

        with watching(self.model, record):
            self.model(*self.args, **self.kwargs)
