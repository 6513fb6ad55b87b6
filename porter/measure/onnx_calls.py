"""An ONNX graph as the calls of the PyTorch modules that it was exported from."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from porter.graph import onnx_file
from porter.measure.onnx_layers import module_path, scopes_of
from porter.verify.records import parent_of

_WHOLE_LAYERS = ("Conv", "ConvTranspose", "Gemm", "BatchNormalization", "LayerNormalization")


@dataclass
class Segment:
    """The nodes of one call of a module, and the tensors that depend on the model's input and cross its border."""

    nodes: list[Any] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def reads(node: Any) -> list[str]:
    """The node's inputs, with what its subgraphs read."""
    bodies = [body for item in node.attribute for body in ([item.g] if item.HasField("g") else item.graphs)]
    inner = [n for body in bodies for graph in onnx_file.graphs(body) for n in graph.node]
    return [name for reader in (node, *inner) for name in reader.input if name]


def stored_tensors(graph: Any) -> dict[str, Any]:
    """The initializers by name. The older exporter stores equal weights once, and names each with an Identity."""
    stored = {tensor.name: tensor for inner in onnx_file.graphs(graph) for tensor in inner.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
    return stored


class Calls:
    """`segments` has each module's calls in order. `known` are the paths that the port has, in PyTorch's names."""

    def __init__(self, model: Any, known: set[str], named_nodes: Mapping[str, str]) -> None:
        graph = model.graph
        self.varying = {view.name for view in onnx_file.real_inputs(model)}
        self.segments: dict[str, list[Segment]] = defaultdict(list)
        self.paths: dict[int, list[str]] = {}  # around each node of `nodes`, by position
        self.nodes: list[Any] = []
        self._known, self._named, self._resolved = known, named_nodes, dict[str, str]()
        weights = set(stored_tensors(graph))
        previous: list[str] = []
        for node in graph.node:
            if node.op_type in ("Shape", "Size") or self.varying.isdisjoint(reads(node)):
                continue  # exporters move and share whatever does not depend on the input's values
            self.varying.update(filter(None, node.output))
            scopes = self._scopes(node, weights)
            paths = [self._path(scope) for scope in scopes]
            for depth, (scope, path) in enumerate(zip(scopes, paths, strict=True)):
                if previous[: depth + 1] != scopes[: depth + 1] or scope not in previous:
                    self.segments[path].append(Segment())
                self.segments[path][-1].nodes.append(node)
            self.paths[len(self.nodes)], previous = paths, scopes
            self.nodes.append(node)
        self._find_borders([info.name for info in graph.output])

    def _path(self, scope: str) -> str:
        if scope not in self._resolved:
            self._resolved[scope] = module_path(scope, self._known)
        return self._resolved[scope]

    def _scopes(self, node: Any, weights: set[str]) -> list[str]:
        scopes = list(dict.fromkeys(scopes_of(node) or [""]))
        if given := next((self._named[name] for name in (node.name, *node.output) if name in self._named), None):
            return list(dict.fromkeys([*scopes, given]))
        if scopes == [""] and node.op_type in _WHOLE_LAYERS and node.input[1] in weights:
            # Without an exporter's traces, `conv1.weight` still says whose node this is.
            return list(dict.fromkeys(["", parent_of(node.input[1])]))
        return scopes

    def _find_borders(self, results: list[str]) -> None:
        readers = defaultdict(set)
        for node in self.nodes:
            for name in reads(node):
                readers[name].add(id(node))
        for segment in (segment for calls in self.segments.values() for segment in calls):
            members = set(map(id, segment.nodes))
            made = dict.fromkeys(name for node in segment.nodes for name in node.output if name)
            read = dict.fromkeys(name for node in segment.nodes for name in reads(node))
            segment.inputs = [name for name in read if name in self.varying and name not in made]
            segment.outputs = [name for name in made if name in results or readers[name] - members]
