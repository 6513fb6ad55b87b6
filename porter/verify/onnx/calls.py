"""An ONNX graph as the calls of the PyTorch modules that it was exported from."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from onnx import ModelProto, NodeProto

from porter.graph import onnx_file
from porter.runtime.onnx_scopes import module_path, scopes_of
from porter.runtime.paths import ROOT, parent_of

_WHOLE_LAYERS = ("Conv", "ConvTranspose", "Gemm", "BatchNormalization", "LayerNormalization")


@dataclass
class Segment:
    """The nodes of one call of a module, and the tensors that depend on the model's input and cross its border."""

    nodes: list[NodeProto] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def _reads(node: NodeProto) -> list[str]:
    """The node's inputs, with what its subgraphs read."""
    readers = [node]
    for attribute in node.attribute:
        for body in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            readers += [inner for graph in onnx_file.graphs(body) for inner in graph.node]
    return [name for reader in readers for name in reader.input if name]


class ExportedCalls:
    """`segments` has each module's calls in order. `known` are the paths that the port has, in PyTorch's names."""

    def __init__(self, model: ModelProto, known: set[str], named_nodes: Mapping[str, str]) -> None:
        self.segments: dict[str, list[Segment]] = defaultdict(list)
        self.nodes: list[NodeProto] = []  # those that depend on the input's values
        self._varying = {view.name for view in onnx_file.real_inputs(model)}
        self._named_nodes, self._weights = named_nodes, set(onnx_file.stored_tensors(model.graph))
        path_of = cache(lambda scope: module_path(scope, known))
        previous: list[str] = []
        for node in model.graph.node:
            if node.op_type in ("Shape", "Size") or self._varying.isdisjoint(_reads(node)):
                continue  # exporters move and share whatever does not depend on the input's values
            self._varying.update(filter(None, node.output))
            self.nodes.append(node)
            scopes = list(dict.fromkeys(self._scopes(node)))
            for depth, scope in enumerate(scopes, 1):
                calls = self.segments[path_of(scope)]
                if previous[:depth] != scopes[:depth]:  # a new call begins
                    calls.append(Segment())
                calls[-1].nodes.append(node)
            previous = scopes
        self._find_borders([info.name for info in model.graph.output])

    def _scopes(self, node: NodeProto) -> list[str]:
        scopes = scopes_of(node) or [ROOT]
        for name in (node.name, *node.output):
            if name in self._named_nodes:
                return [*scopes, self._named_nodes[name]]
        if not any(scopes) and node.op_type in _WHOLE_LAYERS and node.input[1] in self._weights:
            # Without an exporter's traces, `conv1.weight` still says whose node this is.
            return [ROOT, parent_of(node.input[1])]
        return scopes

    def _find_borders(self, results: list[str]) -> None:
        readers = defaultdict(set)
        for node in self.nodes:
            for name in _reads(node):
                readers[name].add(id(node))
        for segment in (segment for calls in self.segments.values() for segment in calls):
            members = set(map(id, segment.nodes))
            made = dict.fromkeys(name for node in segment.nodes for name in node.output if name)
            read = dict.fromkeys(name for node in segment.nodes for name in _reads(node))
            segment.inputs = [name for name in read if name in self._varying and name not in made]
            segment.outputs = [name for name in made if name in results or readers[name] - members]
