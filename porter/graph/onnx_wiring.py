"""Questions about an onnx-ir graph, and the small changes that several edits share."""

from collections.abc import Iterable, Iterator
from typing import Any

import onnx
import onnx_ir as ir

_LOOP_CONTROL_INPUTS = 2  # a Loop's body first takes the iteration's number and the condition, which are scalars


def all_nodes(graph: Any) -> list[Any]:
    """With those of its subgraphs."""
    return list(ir.traversal.RecursiveGraphIterator(graph))


def subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            yield attribute.value
        elif attribute.type == ir.AttributeType.GRAPHS:
            yield from attribute.value


def schema_of(node: Any, model: Any) -> Any:
    """None for an op that ONNX does not define."""
    key = (node.op_type, model.opset_imports.get(node.domain, 1), node.domain)
    return onnx.defs.get_schema(*key) if onnx.defs.has(*key) else None


def is_used(value: Any) -> bool:
    return bool(value.uses() or value.is_graph_output())


def can_become_output(value: Any, graph: Any) -> bool:
    return value.producer() is not None and value.graph is graph and not value.is_graph_output()


def is_constant(value: Any) -> bool:
    """Whether it is computed from initializers alone."""
    pending = [value]
    seen = set()
    while pending:
        current = pending.pop()
        node = current.producer()
        if node is None and not current.is_initializer():
            return False
        if node is not None and node not in seen:
            seen.add(node)
            pending += [operand for operand in node.inputs if operand is not None]
    return True


def required_outputs(node: Any, model: Any) -> int:
    if (node.domain, node.op_type) == ("", "Split") and (parts := _split_parts(node)):
        return parts
    schema = schema_of(node, model)
    return int(schema.min_output) if schema else 1


def _split_parts(node: Any) -> int | None:
    if "num_outputs" in node.attributes:
        return int(node.attributes["num_outputs"].value)
    if "split" in node.attributes:  # before opset 13
        return len(node.attributes["split"].value)
    if len(node.inputs) < 2 or node.inputs[1] is None:
        return None
    sizes = ir.convenience.get_const_tensor(node.inputs[1])
    return None if sizes is None else int(sizes.size)


def detach_captured(node: Any) -> list[Any]:
    """Detach the node's subgraphs from the outer tensors that they read, and return those."""
    captured = []
    for subgraph in subgraphs(node):
        for inner in all_nodes(subgraph):
            for index, value in enumerate(inner.inputs):
                if value is not None and value.graph is not inner.graph:
                    captured.append(value)
                    inner.replace_input_with(index, None)
    return captured


def forget_types(changed: Iterable[Any], model: Any) -> None:
    """Recorded shapes downstream of an edit may be stale, and would contradict inference."""
    owner_of = {subgraph: node for node in all_nodes(model.graph) for subgraph in subgraphs(node)}
    pending = list(changed)
    seen = set()
    while pending:
        node = pending.pop()
        if node in seen or node.graph is None:
            continue
        seen.add(node)
        for value in node.outputs:
            value.shape = None
            if schema_of(node, model):  # inference cannot give an unknown op's type back
                value.type = None
        pending += node.successors()
        if node.graph in owner_of:
            pending.append(owner_of[node.graph])
        for subgraph in subgraphs(node):
            pending += subgraph
            for value in subgraph.inputs[_LOOP_CONTROL_INPUTS if node.op_type == "Loop" else 0 :]:
                value.shape = None
