"""An ONNX file, on onnxruntime."""

import json
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from porter.graph import onnx_file
from porter.graph.common import require_extra
from porter.graph.feeds import fit_inputs
from porter.graph.onnx_view import node_name
from porter.graph.saving import as_arrays
from porter.measure.counters import Meter
from porter.measure.dumps import Dump
from porter.measure.options import BenchOptions
from porter.measure.results import LayerCost
from porter.measure.runners.base import Runner
from porter.measure.sources import ModelSource
from porter.runtime import Inputs

_PROVIDERS = {"cpu": "CPU", "gpu": "CUDA", "cuda": "CUDA", "ascend": "CANN", "npu": "CANN"}


class OnnxRunner(Runner):
    def __init__(self, source: ModelSource, options: BenchOptions, stack: ExitStack) -> None:
        super().__init__(source, options, stack)
        require_extra("onnxruntime")
        import onnxruntime

        if options.half:
            raise self.refuse("Half precision", "An ONNX file has fixed types: export the model after .half().")
        self._runtime = onnxruntime
        self._provider = f"{_PROVIDERS.get(options.device.lower())}ExecutionProvider"
        if self._provider not in onnxruntime.get_available_providers():
            raise self.refuse(f"--device {options.device}", "This onnxruntime does not have it; use --device cpu.")
        self._model, self._folder = onnx_file.load(source.model), source.model.parent
        for node in self._model.graph.node:
            node.name = node_name(node)
        self.declared = onnx_file.real_inputs(self._model)
        self._names = [info.name for info in self._model.graph.output]
        self._session = self._open(self._model, optimized=True)
        self._feeds: dict[str, Any] = {}

    def _open(self, model: Any, optimized: bool = False, trace: Path | None = None) -> Any:
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = self.options.threads
        # Spinning after a run would take the cores from the model that is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not optimized:
            options.graph_optimization_level = self._runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if trace:
            options.enable_profiling, options.profile_file_prefix = True, str(trace)
        return onnx_file.open_session(model, self._folder, options, [self._provider])

    def feed(self, inputs: Inputs) -> None:
        self._feeds = fit_inputs(self.declared or [], inputs)

    def run(self) -> Any:
        return onnx_file.run_session(self._session, self._names, self._feeds)

    def outputs(self) -> dict[str, Any]:
        return as_arrays(self.run())

    def time_by_layer(self, loops: int) -> list[LayerCost]:
        with tempfile.TemporaryDirectory() as folder:
            session = self._open(self._model, trace=Path(folder, "trace"))
            for _ in range(loops + 1):
                onnx_file.run_session(session, self._names, self._feeds)
            events = json.loads(Path(session.end_profiling()).read_bytes())
        warm = min(event["ts"] + event["dur"] for event in events if event["name"] == "model_run")
        costs: dict[str, LayerCost] = {}
        for event in events:
            if event["name"].endswith("_kernel_time") and event["ts"] >= warm:
                name = event["name"].removesuffix("_kernel_time")
                costs.setdefault(name, LayerCost(name, event["args"]["op_name"])).add(["ms"], [event["dur"] / 1000], 1)
        self.result.notes.append("Times by node are from the graph as written; the latency is after its optimisation.")
        return list(costs.values())

    def count_by_layer(self, meter: Meter, loops: int) -> list[LayerCost]:
        """The runtime has no callback, so each node runs as a model of its own, on its real inputs."""
        if sum(1 for _ in onnx_file.graphs(self._model.graph)) > 1:
            return super().count_by_layer(meter, loops)
        nodes = [node for node in self._model.graph.node if node.op_type != "Constant"]
        values = self._values([name for node in nodes for name in node.input])
        if not all(hasattr(value, "dtype") for value in values.values()):
            return super().count_by_layer(meter, loops)
        self.result.notes.append("Counters are from running each node alone, on one thread.")
        costs = []
        for node in nodes:
            feeds = {name: values[name] for name in node.input if name}
            options = self._runtime.SessionOptions()
            options.intra_op_num_threads = 1  # new threads would not be counted
            session = onnx_file.open_session(self._alone(node, feeds), self._folder, options, [self._provider])
            run = partial(session.run, None, feeds)
            run()
            costs.append(self.metered(LayerCost(node.name, node.op_type), run, meter, loops))
        return costs

    def _alone(self, node: Any, feeds: dict[str, Any]) -> Any:
        helper, model = onnx.helper, self._model
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        graph = helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=n) for n in node.output if n])
        return helper.make_model(
            graph, ir_version=model.ir_version, opset_imports=model.opset_import, functions=model.functions
        )

    def _values(self, names: list[str]) -> dict[str, Any]:
        return onnx_file.evaluate(self._model, self._folder, [name for name in names if name], self._feeds)

    def dump(self, dump: Dump) -> None:
        wanted = [
            (node.name, side, list(names))
            for node in self._model.graph.node
            for side, names in (("input", node.input), ("output", node.output))
            if dump.wants(node.name, side) and names
        ]
        values = self._values([name for _, _, names in wanted for name in names]) if wanted else {}
        for node, side, names in wanted:
            dump.write(node, side, [values[name] if hasattr(values.get(name), "dtype") else None for name in names])
