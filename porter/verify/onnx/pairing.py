"""Which nodes of the graph stand for which layer of the port."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from onnx import ModelProto, NodeProto

from porter.graph.common import unknown
from porter.mapping import Table
from porter.runtime.outline import LiveModel
from porter.runtime.pairing.slots import cell_slots
from porter.runtime.paths import ROOT, ancestors, is_inside, join, parent_of, relative_to
from porter.verify.onnx.calls import ExportedCalls, Segment

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN")


class GraphPairing:
    """Paths are the port's, unless they are called the original's."""

    def __init__(self, model: ModelProto, port: LiveModel, table: Table, name_map: Mapping[str, str]) -> None:
        self._port = port
        self.slots = cell_slots(port.model, table)
        self.original_paths = self._paths_by_weights()
        self.named_weights: dict[str, str] = {}  # the graph's name for some of the port's weights, as the user says
        self.calls = self._apply(name_map, model)
        self.returns: list[str] = []  # the port's calls, as they return
        self.folded: dict[str, str] = {}  # for a BatchNorm that the export folded away, the layer that it is now in
        self._stopped_early = False

    def _paths_by_weights(self) -> dict[str, str]:
        """The table renames a few layers, such as a Transformer's `linear1`, and their weights' keys show which."""
        paths = {path: path for path in self._port.outline.distinct_layers()}
        for slot in self.slots:
            if slot.cell_key and slot.torch_key and slot.cell_key.count(".") == slot.torch_key.count("."):
                for path, original in zip(ancestors(slot.cell_key), ancestors(slot.torch_key), strict=True):
                    if path in paths:
                        paths[path] = original
        return paths

    def _apply(self, name_map: Mapping[str, str], model: ModelProto) -> ExportedCalls:
        nodes = {name for node in model.graph.node for name in (node.name, *node.output)}
        weights = {tensor.name for tensor in model.graph.initializer}
        named_nodes = {}
        for original, ported in name_map.items():
            known = self._port.tensors if original in weights else self.original_paths
            if ported not in known:
                raise unknown("layer or weight of the port named", ported, known)
            if original in weights:
                self.named_weights[ported] = original
            elif original in nodes:
                named_nodes[original] = self.original_paths[ported]
            else:
                self._rename(self.original_paths[ported], original)
        calls = ExportedCalls(model, set(self.original_paths.values()), named_nodes)
        in_graph = [*calls.segments, *nodes, *weights]
        for original in name_map.keys() - set(in_graph):
            raise unknown("layer, node or weight of the graph named", original, in_graph)
        return calls

    def _rename(self, old: str, new: str) -> None:
        def renamed(name: str) -> str:
            if name == old:
                return new
            return join(new, relative_to(name, old)) if is_inside(name, old) else name

        self.original_paths = {path: renamed(original) for path, original in self.original_paths.items()}
        self.slots = [replace(slot, torch_key=slot.torch_key and renamed(slot.torch_key)) for slot in self.slots]

    def learn_calls(self, returns: list[str], stopped_early: bool) -> None:
        """By default, both of torch's exporters merge a BatchNorm into the convolution before it."""
        self.returns, self._stopped_early = returns, stopped_early
        unreached = [path for path in self.original_paths if path not in returns] if stopped_early else []
        outermost = [path for path in (*returns, *unreached) if path == ROOT or not self._is_norm(parent_of(path))]
        normalized = {node.input[0] for node in self.calls.nodes if node.op_type == "BatchNormalization"}
        for before, norm in pairwise(outermost):
            nodes = self.first_nodes(before) + self.first_nodes(norm)
            is_one_product = len(nodes) == 1 and nodes[0].op_type in PRODUCTS
            if self._is_norm(norm) and is_one_product and nodes[0].output[0] not in normalized:
                self.folded[norm] = before

    def _is_norm(self, path: str) -> bool:
        return "BatchNorm" in self._port.outline.layers[path].stock

    def first_nodes(self, path: str) -> list[NodeProto]:
        """Those of the layer's first call."""
        segments = self.calls.segments.get(self.original_paths[path])
        return segments[0].nodes if segments else []

    def is_used(self, path: str) -> bool:
        """A stock layer, such as attention, uses its children's weights without calling them."""
        if self._stopped_early or path in self.returns:
            return True
        return self._port.outline.layers[parent_of(path)].is_stock and self.is_used(parent_of(path))

    def segments(self) -> dict[str, list[Segment]]:
        """The graph's calls for each layer that the port calls as often."""
        found = {path: self.calls.segments.get(original, []) for path, original in self.original_paths.items() if path}
        for norm, before in self.folded.items():
            both = found[before] or found[norm]
            found[norm] = [Segment(segment.nodes, [], segment.outputs) for segment in both]
            found[before] = [Segment([], segment.inputs, []) for segment in both]
        times = Counter(self.returns)
        # A port that raised has not made all its calls, and may get further once its layers' outputs are replaced.
        return {
            path: segments
            for path, segments in found.items()
            if segments and (len(segments) == times[path] or (self._stopped_early and len(segments) > times[path]))
        }
