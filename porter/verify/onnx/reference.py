"""The steps of verifying a port against an ONNX file."""

import inspect
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from porter.checkpoint import convert_checkpoint
from porter.errors import PorterError
from porter.graph import onnx_file
from porter.graph.feeds import fit_inputs, parse_inputs
from porter.runtime.failures import describe_failure
from porter.runtime.inputs import GivenInputs, Inputs, input_text
from porter.runtime.layers import CallHandler, LayerCall, evaluating, watching
from porter.runtime.outline import title_of
from porter.runtime.pairing.keys import squeezed
from porter.runtime.paths import last_name
from porter.runtime.tensors import Array, Nested, is_tensor, to_numpy
from porter.runtime.values import tensor_list
from porter.verify.graph_verdict import add_graph_findings
from porter.verify.onnx.forced import ForcedRun
from porter.verify.onnx.pairing import GraphPairing
from porter.verify.onnx.reproduce import LayerExample, write_reproducer
from porter.verify.onnx.verdict import GraphVerdict, PortRun
from porter.verify.onnx.weights import OnnxWeights, missing_weights
from porter.verify.port import PortSpec
from porter.verify.port_weights import read_with_mindspore
from porter.verify.result import VerifyResult
from porter.verify.runner import Workspace


@dataclass(frozen=True)
class OnnxReference:
    file: Path
    inputs: GivenInputs
    seed: int

    def verify(self, spec: PortSpec, workspace: Workspace, reproducer: Path | None) -> VerifyResult:
        return _GraphVerification(self, spec, workspace).run(reproducer)


class _GraphVerification:
    def __init__(self, reference: OnnxReference, spec: PortSpec, workspace: Workspace) -> None:
        self._file, self._spec, self._workspace = reference.file, spec, workspace
        workspace.monitor.begin("original", "reading the graph")
        self._model = onnx_file.load(reference.file)
        self._port = spec.build(reference.seed, workspace)
        self._pairing = GraphPairing(self._model, self._port, spec.table, spec.name_map)
        spec.tolerances.check_patterns(self._pairing.original_paths.values())
        self._result = VerifyResult(str(reference.file), title_of(spec.model))
        self._verdict = GraphVerdict(self._result, self._port, self._pairing, spec.tolerances)
        self._feeds, self._inputs = self._prepare_inputs(reference)

    def run(self, reproducer: Path | None) -> VerifyResult:
        with evaluating(self._port.model, self._result.ported):
            self._learn_calls()
            self._set_weights()
            values = self._evaluate_graph()
            expected = [values[info.name] for info in self._model.graph.output if info.name in values]
            whole = self._run_port("whole model", LayerCall.run)
            forced = self._forced_run(values)
            self._verdict.conclude(expected, whole, self._run_port("real input", forced.handle), forced)
            if reproducer and not self._result.ok:
                self._reproduce(reproducer, values, expected)
                self._result.reproducer = str(reproducer)
        if self._spec.compiled:
            arguments = self._inputs.tensors("mindspore")
            add_graph_findings(self._result, self._port, arguments, self._spec, self._workspace.monitor)
        return self._result

    def _prepare_inputs(self, reference: OnnxReference) -> tuple[dict[str, Array], Inputs]:
        """For the graph, and for the Cell. Plain values are for the Cell alone: the export has fixed them."""
        views = onnx_file.real_inputs(self._model)
        given = parse_inputs(views, reference.inputs, reference.seed)
        if not given.args and not given.kwargs:
            cause = "There are no inputs to compare the models on."
            raise PorterError(cause, "Give them, such as --input 1x3x224x224.")
        graph_names = {view.name for view in views}
        named = {name: value for name, value in given.kwargs.items() if name in graph_names}
        others = [*given.args, *(value for name, value in given.kwargs.items() if name not in named)]
        tensors = [value for value in others if is_tensor(value) or isinstance(value, np.ndarray)]
        feeds = fit_inputs(views, Inputs(tensors, named), reference.seed)
        self._result.inputs = [input_text(array.shape, str(array.dtype)) for array in feeds.values()]
        cell_knows_the_names = named.keys() <= inspect.signature(self._port.model.construct).parameters.keys()
        return feeds, given if cell_knows_the_names else Inputs(list(feeds.values()))

    def _run_port(self, stage: str, handler: CallHandler) -> PortRun:
        monitor, around = self._workspace.monitor, []
        monitor.begin("port", f"eval mode, {stage}", 2 * len(self._pairing.returns))

        def monitored(call: LayerCall) -> Nested:
            around.append(self._pairing.original_paths[call.path])
            monitor.enter(around[-1])
            try:
                return handler(call)
            finally:
                around.pop()
                if around:
                    monitor.enter(around[-1])

        args, kwargs = self._inputs.tensors("mindspore")
        try:
            with watching(self._port.model, monitored):
                outputs = tensor_list(self._port.model(*args, **kwargs))
                return PortRun([to_numpy(tensor).copy() for tensor in outputs])
        except (Exception, SystemExit) as error:  # the port's failure is a finding
            return PortRun([], describe_failure(error))
        finally:
            monitor.begin("porter", "comparing")

    def _learn_calls(self) -> None:
        returns = []

        def note(call: LayerCall) -> Nested:
            try:
                return call.run()
            finally:
                returns.append(call.path)

        failure = self._run_port("order of calls", note).failure
        self._pairing.learn_calls(returns, stopped_early=bool(failure))

    def _evaluate_graph(self) -> dict[str, Array]:
        """Its results, and each tensor at the border of a layer."""
        self._workspace.monitor.begin("original", "running the graph")
        names = [info.name for info in self._model.graph.output]
        for segments in self._pairing.segments().values():
            for segment in segments:
                names += [*segment.inputs, *segment.outputs]
        values = onnx_file.evaluate(self._model, self._file.parent, names, self._feeds)
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def _forced_run(self, values: dict[str, Array]) -> ForcedRun:
        paths = self._pairing.original_paths
        return ForcedRun(self._pairing.segments(), values, lambda path: self._spec.tolerances.atol(paths[path]))

    def _set_weights(self) -> None:
        if self._spec.weights:
            self._result.weights, arrays = f"from {self._spec.weights}", self._weights_in_file(self._spec.weights)
        elif self._spec.keep_weights:
            self._result.weights, arrays = "the port's own", {}
        else:
            self._result.weights, arrays = "copied from the graph", self._weights_in_graph()
        for key, array in arrays.items():
            weight = self._port.outline.weights[key]
            if not array.ndim:
                array = np.full(weight.shape, array)
            if squeezed(array.shape) == squeezed(weight.shape):
                self._port.adapter.assign(self._port.tensors[key], array.reshape(weight.shape))
            else:
                message = f"Its {last_name(key)} has shape {tuple(weight.shape)}, the original's {array.shape}."
                self._verdict.blame(weight.layer, "weights", message, mode=None)

    def _weights_in_file(self, file: Path) -> dict[str, Array]:
        """By the Cell's keys, from a checkpoint of either framework."""
        converted = self._workspace.scratch.path.with_name("weights.ckpt")
        convert_checkpoint(file, converted, self._port.model, weights_only=True, mappings=self._spec.table)
        return {key: to_numpy(tensor) for key, tensor in read_with_mindspore(converted).items()}

    def _weights_in_graph(self) -> dict[str, Array]:
        pairing, paths = self._pairing, self._pairing.original_paths
        folded, epsilons = {}, {}
        for norm, before in pairing.folded.items():
            # A BatchNorm3d wraps a BatchNorm2d.
            inner = f"{norm}.bn2d" if f"{norm}.bn2d" in self._port.layers else norm
            folded[paths[norm]] = paths[before]
            epsilons[paths[norm]] = self._port.layers[inner].eps
        in_graph = OnnxWeights(self._model, self._file.parent, pairing.calls, folded, epsilons)
        arrays = in_graph.for_slots(pairing.slots, pairing.named_weights)
        keys = [slot.cell_key for slot in pairing.slots if slot.cell_key and slot.fill is None]
        if missing := [key for key in keys if key not in arrays and self._is_needed(key)]:
            raise missing_weights(missing, self._file)
        if folded:
            self._result.not_checked.append("The statistics and epsilon of BatchNorms that the export folded away.")
        return arrays

    def _is_needed(self, key: str) -> bool:
        """Buffers, such as masks, are often folded away; so are the weights of a layer that is never called."""
        weight = self._port.outline.weights.get(key)
        return weight is not None and weight.role == "parameter" and self._pairing.is_used(weight.layer)

    def _reproduce(self, script: Path, values: dict[str, Array], expected: list[Array]) -> None:
        """Run once more, to see what the first guilty layer and those around it take and should return."""
        forced = self._forced_run(values)
        example = LayerExample(self._verdict.guilty_paths[0], self._pairing.segments(), expected)
        self._run_port("saving the guilty layer", lambda call: example.watch(call, forced.handle))
        write_reproducer(script, example, self._spec, self._port, self._verdict)
