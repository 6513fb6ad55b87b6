"""Looking into an ONNX model: its nodes, and the values of its tensors."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from porter.errors import PorterError
from porter.graph import onnx_file
from porter.graph.common import unknown
from porter.graph.feeds import fit_inputs, parse_inputs
from porter.graph.records import GraphView, NodeView, TensorView
from porter.graph.values import plain


def show(source: Path) -> GraphView:
    model = onnx_file.inferred(onnx_file.load(source), source.parent)
    names = Counter(node.name for node in model.graph.node if node.name)
    notes = [f"{count} nodes are named {name!r}." for name, count in names.items() if count > 1]
    outputs = [onnx_file.view_of(info) for info in model.graph.output]
    return GraphView("onnx", onnx_file.real_inputs(model), outputs, list(_nodes(model.graph, {}, "")), notes)


def node_name(node: Any) -> str:
    """A node need not have a name; then its first output stands for it."""
    return str(node.name or next(filter(None, node.output), node.op_type))


def _nodes(graph: Any, outer: Mapping[str, TensorView], where: str) -> Iterator[NodeView]:
    known = {**outer, **onnx_file.tensor_views(graph)}
    for node in graph.node:
        inputs, outputs = ([known.get(name, TensorView(name)) for name in side] for side in (node.input, node.output))
        attributes = {item.name: _shown(onnx.helper.get_attribute_value(item)) for item in node.attribute}
        op = f"{node.domain}::{node.op_type}" if node.domain else node.op_type
        yield NodeView(node_name(node), op, inputs, outputs, attributes, where)
        for item in node.attribute:
            for inner in [item.g] if item.HasField("g") else item.graphs:
                yield from _nodes(inner, known, f"{node_name(node)}.{item.name}")


def _shown(value: Any) -> Any:
    if isinstance(value, onnx.GraphProto):
        return f"graph of {len(value.node)} nodes"
    if isinstance(value, onnx.TensorProto):
        if np.prod(value.dims) <= 8:
            return plain(onnx.numpy_helper.to_array(value).tolist())
        return f"{onnx_file.dtype_name(value.data_type)}{list(value.dims)}"
    return [_shown(item) for item in value] if isinstance(value, list) else plain(value)


def select_tensors(model: Any, wanted: Sequence[str], everything: bool) -> list[str]:
    """The tensors of the main graph that `wanted` names; a node's name stands for its outputs."""
    graph = model.graph
    computed = [name for node in graph.node for name in node.output if name]
    known = [*computed, *(item.name for item in (*graph.input, *graph.initializer))]
    selected = list(computed) if everything else []
    for name in wanted:
        found = [name] if name in known else [out for node in graph.node if node.name == name for out in node.output]
        if not found and any(name in node.output for inner in onnx_file.graphs(graph) for node in inner.node):
            raise PorterError(
                f"{name!r} exists only inside a subgraph.", "Name an output of its If, Loop or Scan node instead."
            )
        if not found:
            raise unknown("tensor", name, [*known, *(node.name for node in graph.node)])
        selected += filter(None, found)
    return list(dict.fromkeys(selected))


def feeds_for(model: Any, inputs: Any, seed: int = 0) -> dict[str, Any]:
    views = onnx_file.real_inputs(model)
    return fit_inputs(views, parse_inputs(views, inputs, seed), seed)
