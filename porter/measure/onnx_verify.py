"""`porter verify` with an ONNX file as the original."""

import inspect
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from porter.checkpoint.layout import cell_slots
from porter.errors import PorterError
from porter.graph import onnx_file
from porter.graph.common import unknown
from porter.graph.feeds import fit_inputs, parse_inputs
from porter.measure.live import converted_weights, evaluating, watching
from porter.measure.onnx_calls import Calls, Segment
from porter.measure.onnx_parity import Evidence, ForcedRun
from porter.measure.onnx_weights import OnnxWeights, missing_weights
from porter.runtime import Inputs, describe_failure, is_tensor, to_numpy
from porter.verify.building import build, title_of
from porter.verify.metrics import compare
from porter.verify.outline import Subject
from porter.verify.records import last_name, parent_of, shown
from porter.verify.result import Culprit, Finding, LayerResult, VerifyResult
from porter.verify.tolerance import Tolerances
from porter.verify.values import tensors_in

_ROUNDING = 4e-6  # of one float32 product or convolution; a graph has no float64 run to measure it by
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN")
_WITH_TANH = ("Tanh", "Mish", "LSTM", "GRU", "RNN")


class OnnxVerification:
    def __init__(self, source: Path, ported: Any, root: Path | None, seed: int, tolerances: Tolerances) -> None:
        self._source, self._model, self._tolerances, self._seed = source, onnx_file.load(source), tolerances, seed
        self._port = Subject(*build(ported, "mindspore", root, seed))
        self._cell, self._slots = self._port.side.model, cell_slots(self._port.side.model)
        self.result = VerifyResult(str(source), title_of(ported))
        self._names = {path: path for path in self._port.distinct_layers()}  # PyTorch's, for each of the Cell's
        for slot in self._slots:
            ours, theirs = str(slot.cell_key), str(slot.torch_key)
            while slot.cell_key and slot.torch_key and ours.count(".") == theirs.count(".") > 0:
                ours, theirs = parent_of(ours), parent_of(theirs)
                self._names |= {ours: theirs} if ours in self._names else {}
        self._order: list[str] = []  # of the Cell's calls, as they return
        self._folded: dict[str, str] = {}

    def run(self, inputs: Any, weights: Path | None, keep_weights: bool, name_map: Mapping[str, str]) -> VerifyResult:
        named_weights = self._apply_name_map(name_map)
        self._tolerances.check_patterns(self._names.values())
        feeds = self._prepare_inputs(inputs)
        with ExitStack() as undo, evaluating(self._cell, self.result.ported):
            self._stopped_early = self._run_cell(self._note_call)[0] is None
            self._find_folded()
            self._set_weights(weights, keep_weights, named_weights, undo)
            segments = self._pair_calls()
            results = [info.name for info in self._model.graph.output]
            borders = [name for calls in segments.values() for s in calls for name in (*s.inputs, *s.outputs)]
            values = onnx_file.evaluate(self._model, self._source.parent, [*results, *borders], feeds)
            values = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
            whole, _ = self._run_cell(lambda path, layer, arguments, run: run())
            forced = ForcedRun(segments, values, lambda path: self._tolerances.atol(self._names[path]))
            isolated, failure = self._run_cell(forced.layer)
        expected = [values[name] for name in results if name in values]
        self._conclude(forced, segments, expected, whole, isolated, failure)
        return self.result

    def _apply_name_map(self, name_map: Mapping[str, str]) -> dict[str, str]:
        graph = self._model.graph
        nodes = {name for node in graph.node for name in (node.name, *node.output)}
        stored = {tensor.name for tensor in graph.initializer}
        weights, named_nodes = {}, {}
        for original, ported in name_map.items():
            known = self._port.tensors if original in stored else self._names
            if ported not in known:
                raise unknown("layer or weight of the port named", ported, known)
            if original in stored:
                weights[ported] = original
            elif original in nodes:
                named_nodes[original] = self._names[ported]
            else:
                self._rename(ported, original)
        self._calls = Calls(self._model, set(self._names.values()), named_nodes)
        for original in name_map.keys() - nodes - stored - self._calls.segments.keys():
            raise unknown(
                "layer, node or weight of the graph named", original, [*self._calls.segments, *nodes, *stored]
            )
        return weights

    def _rename(self, ported: str, original: str) -> None:
        old = self._names[ported]

        def renamed(name: str | None) -> Any:
            return original + name[len(old) :] if name and f"{name}.".startswith(f"{old}.") else name

        self._names = {path: renamed(name) for path, name in self._names.items()}
        self._slots = [replace(slot, torch_key=renamed(slot.torch_key)) for slot in self._slots]

    def _prepare_inputs(self, inputs: Any) -> dict[str, Any]:
        """Plain values are for the Cell alone: the export has fixed them."""
        views = onnx_file.real_inputs(self._model)
        given = parse_inputs(views, inputs, self._seed)
        if not given.args and not given.kwargs:
            raise PorterError(
                "There are no inputs to compare the models on.", "Give them, such as --input 1x3x224x224."
            )
        names, parameters = {view.name for view in views}, inspect.signature(self._cell.construct).parameters
        unnamed = [value for name, value in given.kwargs.items() if name not in names]
        tensors = [value for value in (*given.args, *unnamed) if is_tensor(value) or isinstance(value, np.ndarray)]
        feeds = fit_inputs(views, Inputs(tensors, {k: v for k, v in given.kwargs.items() if k in names}), self._seed)
        by_graph_name = any(name in names and name not in parameters for name in given.kwargs)
        self._inputs = Inputs(list(feeds.values())) if by_graph_name else given
        self.result.inputs = [f"{'x'.join(map(str, array.shape))}:{array.dtype}" for array in feeds.values()]
        return feeds

    def _run_cell(self, handler: Callable[..., Any]) -> tuple[list[Any] | None, str]:
        args, kwargs = self._inputs.tensors("mindspore")
        try:
            with watching(self._cell, handler):
                return [to_numpy(tensor).copy() for _, tensor in tensors_in(self._cell(*args, **kwargs))], ""
        except Exception as error:  # the port's failure is a finding
            return None, describe_failure(error)

    def _note_call(self, path: str, layer: Any, arguments: Any, run: Callable[[], Any]) -> Any:
        try:
            return run()
        finally:
            self._order.append(path)

    def _first_nodes(self, path: str) -> list[Any]:
        return [node for segment in self._calls.segments.get(self._names[path], [])[:1] for node in segment.nodes]

    def _is_used(self, path: str) -> bool:
        """A stock layer, such as attention, uses its children's weights without calling them."""
        if self._stopped_early or path in self._order:
            return True
        stock = self._port.outline["layers"][parent_of(path)]["stock"]
        return bool(stock) and "Cell" not in stock and self._is_used(parent_of(path))

    def _is_norm(self, path: str) -> bool:
        return "BatchNorm" in self._port.outline["layers"][path]["stock"]

    def _find_folded(self) -> None:
        """By default, both of torch's exporters merge a BatchNorm into the convolution before it."""
        unreached = [path for path in self._names if path not in self._order] if self._stopped_early else []
        outermost = [path for path in (*self._order, *unreached) if not (path and self._is_norm(parent_of(path)))]
        normalized = {node.input[0] for node in self._calls.nodes if node.op_type == "BatchNormalization"}
        for before, norm in pairwise(outermost):
            nodes = self._first_nodes(before) + self._first_nodes(norm)
            is_product = len(nodes) == 1 and nodes[0].op_type in _PRODUCTS
            if self._is_norm(norm) and is_product and nodes[0].output[0] not in normalized:
                self._folded[norm] = before

    def _set_weights(self, file: Path | None, keep: bool, names: Mapping[str, str], undo: ExitStack) -> None:
        tensors = self._port.tensors
        if file:
            arrays, self.result.weights = converted_weights(file, self._cell), f"from {file}"
        elif keep:
            arrays, self.result.weights = {}, "the port's own"
        else:
            folded = {self._names[norm]: self._names[before] for norm, before in self._folded.items()}
            layers = {norm: getattr(self._port.layers[norm], "bn2d", self._port.layers[norm]) for norm in self._folded}
            epsilons = {self._names[norm]: layer.eps for norm, layer in layers.items()}
            arrays = OnnxWeights(self._model, self._source.parent, self._calls, folded).for_slots(
                self._slots, names, epsilons
            )
            self.result.weights = "copied from the graph"
            needed = [str(slot.cell_key) for slot in self._slots if slot.cell_key and slot.fill is None]
            roles = self._port.outline["weights"]
            # Buffers, such as masks, are often folded away; so are the weights of a layer that is never called.
            needed = [key for key in needed if roles[key]["role"] == "parameter" and self._is_used(roles[key]["layer"])]
            if missing := [key for key in needed if key not in arrays]:
                raise missing_weights(missing, self._source)
            if folded:
                self.result.not_checked.append("The statistics and epsilon of BatchNorms that the export folded away.")
        for key, array in arrays.items():
            shape = tuple(tensors[key].shape)
            if array.ndim and array.squeeze().shape != tuple(size for size in shape if size != 1):
                layer = self._port.outline["weights"][key]["layer"]
                message = f"Its {last_name(key)} has shape {shape}, the original's {array.shape}."
                self._blame(layer, [Finding(shown(self._names[layer]), "weights", message)])
                continue
            undo.callback(self._port.side.assign, tensors[key], to_numpy(tensors[key]).copy())
            self._port.side.assign(tensors[key], array.reshape(shape) if array.ndim else np.full(shape, array))

    def _pair_calls(self) -> dict[str, list[Segment]]:
        """The graph's calls for each of the Cell's layers that is called as often."""
        segments = {path: self._calls.segments.get(self._names[path], []) for path in self._names if path}
        for norm, before in self._folded.items():
            calls = segments[before] or segments[norm]
            segments[norm] = [Segment(call.nodes, [], call.outputs) for call in calls]
            segments[before] = [Segment([], call.inputs, []) for call in calls]
        times = Counter(self._order)
        # A port that raised has not made all its calls, and may get further once its layers' outputs are replaced.
        return {
            path: calls
            for path, calls in segments.items()
            if calls and (len(calls) == times[path] or (self._stopped_early and len(calls) > times[path]))
        }

    def _limit(self, path: str, own_ops: list[str], dtype: str) -> float:
        noise = _ROUNDING * math.sqrt(max(1, sum(op in _PRODUCTS for op in own_ops)))
        uses_tanh = any(op in _WITH_TANH for op in own_ops)
        return self._tolerances.limit(self._names[path], dtype, "real", False, uses_tanh, noise)

    def _own_ops(self, segments: Mapping[str, list[Segment]]) -> dict[str, list[str]]:
        owners: dict[int, str] = {}
        for path in sorted(segments, key=len):  # an inner layer takes its nodes from the outer one
            owners |= {id(node): path for segment in segments[path] for node in segment.nodes}
        ops = defaultdict(list)
        for node in self._calls.nodes:
            ops[owners.get(id(node), "")].append(node.op_type)
        return ops

    def _conclude(
        self, forced: ForcedRun, segments: Any, expected: list[Any], whole: Any, isolated: Any, failure: str
    ) -> None:
        result, own_ops = self.result, self._own_ops(segments)
        overall = [compare(*pair, self._tolerances.atol("")) for pair in zip(expected, whole or [], strict=False)]
        agrees = len(overall) == len(expected) == len(whole or []) and all(
            difference.error <= self._tolerances.end_to_end(str(array.dtype), _ROUNDING)
            for difference, array in zip(overall, expected, strict=True)
        )
        if overall and not any(difference.problem for difference in overall):
            result.max_error, result.cosine = max(d.maximum for d in overall), min(d.cosine for d in overall)
        root = forced.evidence[""]
        for wanted, got in zip(expected, isolated or [], strict=False):
            root.differences.append(("Its output", str(wanted.dtype), compare(wanted, got, self._tolerances.atol(""))))
        if isolated is not None and len(isolated) != len(expected):
            root.shapes.append(f"It returns {len(isolated)} tensor(s), the original {len(expected)}.")
        for path in reversed(forced.open_layers):
            forced.stamp(path)
        rows = {path: self._row(path, forced.evidence.get(path), bool(failure)) for path in self._names}
        for path, evidence in sorted(forced.evidence.items(), key=lambda item: item[1].order or 0):
            findings = self._judge(path, evidence, own_ops[path], rows[path], agrees)
            if failure and path == forced.open_layers[-1]:
                findings.append(Finding(rows[path].path, "crash", f"It raised {failure}", "eval"))
            self._blame(path, findings)
        if result.ok and not agrees:
            self._blame("", [Finding(shown(""), "output", "No layer differs alone, but the whole model does.", "eval")])
        for culprit in result.guilty:
            rows[next(path for path in rows if shown(path) == culprit.ported_layer)].status = "guilty"
        result.layers = list(rows.values())
        result.unmatched_ported = [path for path, row in rows.items() if row.status == "unmatched"]
        result.unmatched_original = sorted(self._calls.segments.keys() - set(self._names.values()))
        result.not_checked.append("Training mode and gradients: an ONNX graph has neither.")
        if not segments:
            result.not_checked.append("The layers: the graph does not name them. Use --name-map NODE=LAYER.")

    def _row(self, path: str, evidence: Evidence | None, crashed: bool) -> LayerResult:
        kind, calls = self._port.outline["layers"][path]["type"], self._order.count(path)
        row = LayerResult(shown(self._names[path]), kind, path.count(".") + bool(path), shown(path), kind, "ok", calls)
        if evidence is None or not (evidence.differences or evidence.shapes):
            uncompared: Any = "not reached" if crashed else "not called" if not calls else "unmatched"
            row.status = "merged" if path in self._folded.values() else uncompared
        return row

    def _judge(
        self, path: str, evidence: Evidence, own_ops: list[str], row: LayerResult, agrees: bool
    ) -> list[Finding]:
        row.order, findings = evidence.order, []
        if agrees and evidence.shapes:  # an optimiser has moved the layer's border
            row.status = "merged"
        elif evidence.shapes:
            findings.append(Finding(row.path, "shape", evidence.shapes[0], "eval"))
        if not evidence.differences:
            return findings
        what, dtype, worst = max(evidence.differences, key=lambda item: item[2].error)
        row.error, row.tolerance = worst.error, self._limit(path, own_ops, dtype)
        row.max_error, row.mean_error, row.cosine = worst.maximum, worst.mean, worst.cosine
        if worst.problem:
            check: Any = worst.problem
            findings.append(Finding(row.path, check, f"{what} {worst.detail}.", "eval"))
        elif worst.error > row.tolerance:
            message = (
                f"{what} is off by up to {worst.maximum:.2g} (scaled {worst.error:.2g}, allowed {row.tolerance:.2g})."
            )
            findings.append(Finding(row.path, "output", message, "eval", worst.error, row.tolerance))
        return findings

    def _blame(self, path: str, findings: list[Finding]) -> None:
        known = next((culprit for culprit in self.result.guilty if culprit.ported_layer == shown(path)), None)
        if known:
            known.findings += findings
        elif findings:
            layer = self._port.outline["layers"][path]
            lines = [line for line in (layer["built_at"], layer["code_at"]) if line]
            origin = [f"{self._source.name}: {node.name} ({node.op_type})" for node in self._first_nodes(path)[-1:]]
            folded = f"The export folded {self._folded.get(path)} into this layer, so the fault may be in either."
            advice = [folded] if path in self._folded else []
            culprit = Culprit(shown(self._names[path]), shown(path), layer["type"], findings, origin, lines, advice)
            self.result.guilty.append(culprit)
