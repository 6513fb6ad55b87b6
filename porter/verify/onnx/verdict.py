"""From the differences against an ONNX graph to the result."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from porter.runtime.differences import compare
from porter.runtime.outline import LiveModel
from porter.runtime.paths import ROOT, names_in, shown
from porter.runtime.tensors import Array
from porter.verify.onnx.forced import Evidence, ForcedRun, Sighting
from porter.verify.onnx.pairing import PRODUCTS, GraphPairing
from porter.verify.records import Mode
from porter.verify.result import Check, Culprit, LayerFinding, LayerResult, Status, VerifyResult
from porter.verify.tolerance import Tolerances

_ROUNDING = 4e-6  # of one float32 product or convolution; a graph has no float64 run to measure it by
_WITH_TANH = ("Tanh", "Mish", "LSTM", "GRU", "RNN")


@dataclass
class PortRun:
    outputs: list[Array]
    failure: str = ""


class GraphVerdict:
    """Fills `result`. Paths are the port's."""

    def __init__(self, result: VerifyResult, port: LiveModel, pairing: GraphPairing, tolerances: Tolerances) -> None:
        self.result, self._port, self._pairing, self._tolerances = result, port, pairing, tolerances
        self._culprits: dict[str, Culprit] = {}

    @property
    def guilty_paths(self) -> list[str]:
        return list(self._culprits)

    def blame(
        self, path: str, check: Check, message: str, mode: Mode | None = "eval", row: LayerResult | None = None
    ) -> None:
        """`row` has the error and the tolerance, if they are why."""
        if path not in self._culprits:
            self._culprits[path] = self._new_culprit(path)
            self.result.guilty.append(self._culprits[path])
        culprit = self._culprits[path]
        error, tolerance = (row.error, row.tolerance) if row else (None, None)
        culprit.findings.append(LayerFinding(culprit.layer, check, message, mode, error, tolerance))

    def _new_culprit(self, path: str) -> Culprit:
        layer = self._port.outline.layers[path]
        culprit = Culprit(shown(self._pairing.original_paths[path]), shown(path), layer.type, [])
        culprit.ported_source = [line for line in (layer.built_at, layer.code_at) if line]
        for node in self._pairing.first_nodes(path)[-1:]:
            culprit.original_source.append(f"{Path(self.result.original).name}: {node.name} ({node.op_type})")
        if before := self._pairing.folded.get(path):
            culprit.advice.append(f"The export folded {before} into this layer, so the fault may be in either.")
        return culprit

    def conclude(self, expected: list[Array], whole: PortRun, cut: PortRun, forced: ForcedRun) -> None:
        agrees = self._agrees_whole(expected, whole)
        self._add_models_own_output(forced.evidence[ROOT], expected, cut)
        for path in reversed(forced.open_layers):
            forced.stamp(path)
        rows = {path: self._row(path, forced.evidence.get(path), cut) for path in self._pairing.original_paths}
        own_ops = self._own_ops()
        for path, evidence in sorted(forced.evidence.items(), key=lambda item: item[1].order or 0):
            self._judge_shapes(path, evidence, rows[path], agrees)
            self._judge_values(path, evidence, rows[path], own_ops[path])
            if cut.failure and path == forced.open_layers[-1]:
                self.blame(path, "crash", f"It raised {cut.failure}")
        if self.result.ok and not agrees:
            self.blame(ROOT, "output", "No layer differs alone, but the whole model does.")
        self._list_layers(rows)

    def _agrees_whole(self, expected: list[Array], whole: PortRun) -> bool:
        atol = self._tolerances.atol(ROOT)
        differences = [compare(*pair, atol) for pair in zip(expected, whole.outputs, strict=False)]
        if differences and not any(difference.problem for difference in differences):
            self.result.max_error = max(difference.maximum for difference in differences)
            self.result.cosine = min(difference.cosine for difference in differences)
        if len(whole.outputs) != len(expected):
            return False
        limits = [self._tolerances.end_to_end(str(array.dtype), _ROUNDING) for array in expected]
        return all(difference.error <= limit for difference, limit in zip(differences, limits, strict=True))

    def _add_models_own_output(self, evidence: Evidence, expected: list[Array], cut: PortRun) -> None:
        for wanted, got in zip(expected, cut.outputs, strict=False):
            difference = compare(wanted, got, self._tolerances.atol(ROOT))
            evidence.sightings.append(Sighting("Its output", str(wanted.dtype), difference))
        if not cut.failure and len(cut.outputs) != len(expected):
            evidence.shape_faults.append(f"It returns {len(cut.outputs)} tensor(s), the original {len(expected)}.")

    def _own_ops(self) -> dict[str, list[str]]:
        segments, owners = self._pairing.segments(), dict[int, str]()
        for path in sorted(segments, key=len):  # an inner layer takes its nodes from the outer one
            owners |= {id(node): path for segment in segments[path] for node in segment.nodes}
        ops = defaultdict(list)
        for node in self._pairing.calls.nodes:
            ops[owners.get(id(node), ROOT)].append(node.op_type)
        return ops

    def limit(self, path: str, ops: list[str], dtype: str) -> float:
        """For a tensor that comes from these ops. Independent rounding errors add up by their squares."""
        products = sum(op in PRODUCTS for op in ops)
        noise = _ROUNDING * math.sqrt(max(1, products))
        uses_tanh = any(op in _WITH_TANH for op in ops)
        return self._tolerances.limit(self._pairing.original_paths[path], dtype, noise=noise, uses_tanh=uses_tanh)

    def limit_with_children(self, path: str, dtype: str) -> float:
        nodes = self._pairing.first_nodes(path) if path else self._pairing.calls.nodes
        return self.limit(path, [node.op_type for node in nodes], dtype)

    def _row(self, path: str, evidence: Evidence | None, cut: PortRun) -> LayerResult:
        kind, calls = self._port.outline.layers[path].type, self._pairing.returns.count(path)
        status: Status
        if evidence and (evidence.sightings or evidence.shape_faults):
            status = "ok"
        elif path in self._pairing.folded.values():
            status = "merged"
        elif cut.failure:
            status = "not reached"
        else:
            status = "unmatched" if calls else "not called"
        original, order = shown(self._pairing.original_paths[path]), evidence.order if evidence else None
        return LayerResult(original, kind, len(names_in(path)), shown(path), kind, status, calls, order)

    def _judge_shapes(self, path: str, evidence: Evidence, row: LayerResult, agrees_whole: bool) -> None:
        if not evidence.shape_faults:
            return
        if agrees_whole:  # an optimiser has moved the layer's border
            row.status = "merged"
        else:
            self.blame(path, "shape", evidence.shape_faults[0])

    def _judge_values(self, path: str, evidence: Evidence, row: LayerResult, own_ops: list[str]) -> None:
        if not evidence.sightings:
            return
        subject, dtype, worst = max(evidence.sightings, key=lambda sighting: sighting.difference.error)
        row.error, row.tolerance = worst.error, self.limit(path, own_ops, dtype)
        row.max_error, row.mean_error, row.cosine = worst.maximum, worst.mean, worst.cosine
        if worst.problem:
            self.blame(path, worst.problem, f"{subject} {worst.detail}.")
        elif worst.error > row.tolerance:
            measure = f"scaled {worst.error:.2g}, allowed {row.tolerance:.2g}"
            self.blame(path, "output", f"{subject} is off by up to {worst.maximum:.2g} ({measure}).", row=row)

    def _list_layers(self, rows: dict[str, LayerResult]) -> None:
        for path in self._culprits:
            rows[path].status = "guilty"
        result, pairing = self.result, self._pairing
        result.layers = list(rows.values())
        result.unmatched_ported = [path for path, row in rows.items() if row.status == "unmatched"]
        result.unmatched_original = sorted(pairing.calls.segments.keys() - set(pairing.original_paths.values()))
        result.not_checked.append("Training mode and gradients: an ONNX graph has neither.")
        if not pairing.segments():
            result.not_checked.append("The layers: the graph does not name them. Use --name-map NODE=LAYER.")
