"""A MindSpore Cell, eager or compiled, and a MindIR file."""

import csv
import os
import tempfile
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import mindspore
from google.protobuf.message import DecodeError
from mindspore.train import mind_ir_pb2

from porter.errors import PorterError
from porter.graph.common import read_bytes
from porter.graph.feeds import fit_inputs
from porter.graph.records import TensorView
from porter.measure.dumps import Dump
from porter.measure.options import BenchOptions
from porter.measure.results import LayerCost
from porter.measure.runners.base import Runner, Unavailable
from porter.measure.runners.layered import LayeredRunner
from porter.measure.runners.mindspore_steps import CellStep, CompiledCellStep
from porter.measure.sources import ModelSource
from porter.measure.steps import TimedStep
from porter.runtime import Inputs, describe_failure, to_numpy, to_tensor
from porter.runtime.adapters import adapter_named
from porter.runtime.differences import compare
from porter.runtime.layers import evaluating
from porter.runtime.values import map_tensors, tensor_list

_DEVICES = {"cpu": "CPU", "gpu": "GPU", "cuda": "GPU", "ascend": "Ascend", "npu": "Ascend"}
_PLUMBING = ("Load", "Depend", "UpdateState", "MakeTuple", "TupleGetItem")
_SAME_RESULT = 1e-5  # scaled error; the copy of a graph runs the same kernels
_ANY_RANK = [-2]  # MindIR's shape for a tensor of unknown rank
_threads_in_force: list[int] = []


def configure(options: BenchOptions) -> None:
    """MindSpore takes its device and threads once in a process, and only before its first op."""
    name, _, number = options.device.lower().partition(":")
    device = _DEVICES.get("ascend" if name.startswith("ascend") else name)
    try:
        if device != mindspore.get_context("device_target") or number:
            mindspore.set_device(device or name, int(number) if number else None)
    except (RuntimeError, ValueError, TypeError) as error:
        cause = f"MindSpore cannot use the device {options.device!r} here: {describe_failure(error)}"
        raise PorterError(cause, f"Use --device {mindspore.get_context('device_target').lower()}.") from error
    if not _threads_in_force:
        try:
            mindspore.device_context.cpu.op_tuning.threads_num(options.threads)
            _threads_in_force.append(options.threads)
        except RuntimeError:
            pass  # `_note_settings` says so
    if options.launch_blocking:
        adapter_named("mindspore").raise_errors_at_once()


def _note_settings(runner: Runner) -> None:
    if _threads_in_force != [runner.options.threads]:
        runner.result.settings["threads"] = next(iter(_threads_in_force), None)
        runner.result.notes.append("The number of threads does not apply: MindSpore had already started with its own.")
    if runner.options.is_timed and runner.options.threads < (len(runner.options.cores) or os.cpu_count() or 1):
        runner.result.notes.append(
            "MindSpore may use more threads than it is told to; only --cores limits it for sure."
        )


class CellRunner(LayeredRunner):
    weights_suffix = ".ckpt"

    def __init__(self, source: ModelSource, options: BenchOptions, stack: ExitStack) -> None:
        configure(options)
        super().__init__(source, options, stack)
        _note_settings(self)
        if options.half:
            self.model.to_float(mindspore.float16)
        self._call = mindspore.jit(self.model) if options.jit else self.model
        self.result.settings["jit"] = options.jit
        if options.jit and (options.profile or options.counters or options.dump):
            self.result.notes.append("Figures and dumps by layer are from eager runs: a compiled graph has no layers.")

    def load(self, file: Path) -> None:
        # The conversion has accounted for every tensor; MindSpore's loader only omits empty ones.
        self.model.load_state_dict(mindspore.load_checkpoint(os.fspath(file)), strict=False)

    def steps(self) -> list[TimedStep]:
        return [kind(self.model, self.source.label, self.args, self.kwargs) for kind in (CellStep, CompiledCellStep)]

    def feed(self, inputs: Inputs) -> None:
        def narrow(tensor: Any) -> Any:
            return tensor.half() if self.options.half and tensor.is_floating_point() else tensor

        self.args, self.kwargs = map_tensors(inputs.tensors("mindspore"), narrow)

    def run(self) -> Any:
        result = self._call(*self.args, **self.kwargs)
        self.adapter.wait()
        return result

    def active(self) -> AbstractContextManager[Any]:
        return evaluating(self.model, self.source.label)


class MindIrRunner(Runner):
    def __init__(self, source: ModelSource, options: BenchOptions, stack: ExitStack) -> None:
        super().__init__(source, options, stack)
        if options.half:
            raise self.refuse("Half precision", "A MindIR file has fixed types: export the Cell after to_float.")
        self._adapter = adapter_named("mindspore")
        self.declared = _declared_inputs(source.model)
        configure(options)
        _note_settings(self)
        try:
            self._cell = mindspore.nn.GraphCell(mindspore.load(os.fspath(source.model)))
        except (RuntimeError, ValueError) as error:
            cause = f"MindSpore cannot load {source.label}: {describe_failure(error)}"
            raise PorterError(cause, "Export it with this version of MindSpore.") from error
        self._args: list[Any] = []

    def feed(self, inputs: Inputs) -> None:
        self._args = [to_tensor(array, "mindspore") for array in fit_inputs(self.declared or [], inputs).values()]

    def run(self) -> Any:
        result = self._cell(*self._args)
        self._adapter.wait()
        return result

    def active(self) -> AbstractContextManager[Any]:
        return evaluating(self._cell, self.source.label)

    def time_by_layer(self, loops: int) -> list[LayerCost]:
        profiler = mindspore.profiler
        with tempfile.TemporaryDirectory() as folder:
            handler = profiler.tensorboard_trace_handler(folder)
            with profiler.profile(activities=[profiler.ProfilerActivity.CPU], on_trace_ready=handler):
                for _ in range(loops):
                    self.run()
            tables = [file.read_text().splitlines() for file in Path(folder).rglob("cpu_op_detail_info_*.csv")]
        if not tables or mindspore.get_context("device_target") != "CPU":
            raise Unavailable("MindSpore's profiler gave no times of CPU kernels. Profile the Cell instead.")
        return [
            LayerCost(
                row["op_name"], row["op_type"], int(row["op_occurrences"]), {"ms": float(row["op_total_time(ms)"])}
            )
            for table in tables
            for row in csv.DictReader(table)
        ]

    def dump(self, dump: Dump) -> None:
        model = _read(self.source.model)
        if model.functions:
            raise Unavailable("This MindIR graph has control flow or calls. Dump the Cell instead.")
        nodes = [node for node in model.graph.node if node.op_type != "Constant"]
        op_of = {node.output[0]: node.op_type.removeprefix("REF::").partition(":")[0] for node in nodes}
        values = {name for name, op in op_of.items() if op != "UpdateState"} | {info.name for info in model.graph.input}
        wanted = [
            (node.domain, side, [name for name in names if name in values])
            for node in nodes
            if op_of[node.output[0]] not in _PLUMBING
            for side, names in (("input", node.input), ("output", node.output))
            if dump.wants(node.domain, side)
        ]
        if names := list(dict.fromkeys(name for _, _, names in wanted for name in names)):
            results = dict(zip(names, self._evaluate(model, names, op_of), strict=True))
            for op, side, names in wanted:
                tensors = tensor_list([results[name] for name in names])
                dump.write(op, side, [to_numpy(tensor) for tensor in tensors])

    def _evaluate(self, model: Any, names: list[str], op_of: dict[str, str]) -> Any:
        """Run a copy of the graph that returns these values beside its own result."""
        graph = model.graph
        in_place = [node for node in graph.node if op_of.get(node.output[0], "").startswith("Inplace")]
        for node in in_place:  # `x += y` would overwrite the x that is to be dumped
            node.op_type = op_of[node.output[0]].removeprefix("Inplace")
            node.input[:] = [
                name for name in node.input if op_of.get(name) != "UpdateState" and name not in _monads(graph)
            ]
        graph.node.add(op_type="MakeTuple", name="dump", input=[graph.output[0].name, *names], output=["dump"])
        del graph.output[:]
        graph.output.add(name="dump")
        refusal = Unavailable("This MindIR graph changes tensors in place, so their values are lost. Dump the Cell.")
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "dump.mindir")).write_bytes(model.SerializeToString())
            try:
                result, *values = mindspore.nn.GraphCell(mindspore.load(os.fspath(file)))(*self._args)
            except (RuntimeError, TypeError, ValueError) as error:
                raise refusal if in_place else error from None
        for real, copy in zip(tensor_list(self.run()), tensor_list(result), strict=True):
            if in_place and compare(to_numpy(real), to_numpy(copy)).error > _SAME_RESULT:
                raise refusal
        return values


def _monads(graph: Any) -> set[str]:
    """The constants that only order side effects: each chain of UpdateState starts at one."""
    return {node.input[0] for node in graph.node if "UpdateState" in node.op_type}


def _read(path: Path) -> Any:
    try:
        model = mind_ir_pb2.ModelProto.FromString(read_bytes(path))
    except (DecodeError, UnicodeDecodeError):
        model = None
    if model is None or not model.graph.node:
        raise PorterError(f"{path} is not a MindIR file, or is damaged.", "Export it again with mindspore.export.")
    return model


def _declared_inputs(path: Path) -> list[TensorView]:
    views = []
    for info in _read(path).graph.input:
        name = info.name.rpartition(":")[2]
        if not info.tensor:
            raise PorterError(f"The input {name!r} of {path} is no tensor.", "Export a Cell that takes only tensors.")
        dtype = mind_ir_pb2.TensorProto.DataType.Name(info.tensor[0].data_type).lower()
        shape = tuple(size if size >= 0 else None for size in info.tensor[0].dims)
        any_rank = list(info.tensor[0].dims) == _ANY_RANK
        dtype = {"float": "float32", "double": "float64"}.get(dtype, dtype)
        views.append(TensorView(name, dtype, None if any_rank else shape))
    return views
