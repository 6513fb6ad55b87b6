"""Building the model, exporting it and checking the file, as a job that may run in a watched process."""

import copy
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from porter.checkpoint import convert_checkpoint
from porter.errors import PorterError
from porter.exporting.result import ExportResult, Format
from porter.mapping import table_for
from porter.runtime import Inputs, framework_of, load_model
from porter.runtime.adapters import adapter_named
from porter.runtime.inputs import input_text
from porter.runtime.layers import evaluating
from porter.runtime.loading import source_files
from porter.runtime.outline import title_of
from porter.runtime.paths import ROOT, shown
from porter.runtime.tensors import Layer, dtype_name
from porter.runtime.values import tensor_list
from porter.runtime.watching import Monitor
from porter.verify.port_weights import read_with_mindspore
from porter.verify.result import GraphOutcome
from porter.verify.tolerance import Tolerances


@dataclass(frozen=True)
class ExportJob:
    model: str | Layer
    root: Path | None
    inputs: Inputs
    weights: Path | None
    mappings: list[str | os.PathLike[str]]
    tolerances: Tolerances
    dynamic_batch: bool
    format: Format
    folder: Path  # takes all that is written
    stem: str

    def run(self, monitor: Monitor) -> ExportResult:
        from porter.verify.compiled import CopiedCall, GraphCheck

        monitor.begin("port", "building")
        adapter_named("mindspore").raise_errors_at_once()
        args, kwargs = self.inputs.tensors("mindspore")
        shapes = [input_text(tensor.shape, dtype_name(tensor)) for tensor in tensor_list([args, kwargs])]
        if not shapes:
            raise PorterError("An export needs example inputs.", "Give them, such as --input 1x3x224x224.")
        result = ExportResult(title_of(self.model), self.format, shapes, self.dynamic_batch)
        model = self._model(result)
        check = GraphCheck(self.format, self.tolerances, monitor, self.dynamic_batch)
        with evaluating(model, result.model):
            outcome = check.run(CopiedCall(ROOT, model, args, kwargs), self.folder / f"{self.stem}.{self.format}")
        self._conclude(result, outcome)
        return result

    def _model(self, result: ExportResult) -> Layer:
        model = load_model(self.model, self.root) if isinstance(self.model, str) else self.model
        if framework_of(model) != "mindspore":
            raise PorterError(f"{result.model} is a PyTorch model.", "Run `porter convert`, and export its port.")
        if self.weights:
            model = model if isinstance(self.model, str) else copy.deepcopy(model)
            self._load(self.weights, model, result)
        elif isinstance(self.model, str) and model.trainable_params():
            result.notes.append("No weights were given, so the file has those that the model was built with.")
        adapter_named("mindspore").prepare(model)
        return model

    def _load(self, weights: Path, model: Layer, result: ExportResult) -> None:
        table = table_for(self.mappings, near=source_files(self.model, self.root))
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "weights.ckpt")
            converted = convert_checkpoint(weights, file, model, weights_only=True, mappings=table)
            model.load_state_dict(read_with_mindspore(file), strict=False)  # the conversion has found none missing
        result.notes += converted.warnings
        if unused := [entry.source for entry in converted.tensors if entry.status == "unused"]:
            result.notes.append(f"{len(unused)} tensor(s) of the weights are unused, such as {unused[0]}.")

    def _conclude(self, result: ExportResult, outcome: GraphOutcome) -> None:
        result.max_error = outcome.max_error
        if outcome.status == "random":
            result.notes.append("The model is random in eval mode, so the file's values are not checked.")
        if outcome.layer is None:
            return
        if outcome.status == "fails":
            line = f" (at {outcome.source})" if outcome.source else ""
            raise PorterError(
                f"MindSpore cannot export {shown(outcome.layer)}: {outcome.message}{line}", self._remedy()
            )
        result.first_divergence, result.message = shown(outcome.layer), outcome.message

    def _remedy(self) -> str:
        if self.format == "onnx":
            return "MindSpore's ONNX exporter knows few operators. Try a .mindir file."
        if self.dynamic_batch:
            return "Try without --dynamic-batch; docs/compiling.md lists what a graph cannot do."
        return "docs/compiling.md lists what a graph cannot do, and what to write instead."
