"""Counting an ONNX model."""

import math
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from porter.graph import onnx_file, onnx_view
from porter.mapping import settings
from porter.measure.counting import Operation, Shape, count, is_bias, rules_of
from porter.measure.tally import LayerStats, ModelStats
from porter.runtime.onnx_scopes import class_of, scopes_of

_PRODUCTS = {"convolution", "transposed_convolution", "matmul", "einsum", "onnx_recurrent"}


def count_onnx(path: Path, inputs: Any) -> ModelStats:
    model = onnx_file.load(path)
    feeds = onnx_view.feeds_for(model, inputs)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    counter = _GraphCounter(model.graph, _shapes(model, path.parent, feeds), ModelStats(str(path), "onnx"))
    return counter.run()


def _full_op(node: Any) -> str:
    return f"{node.domain}::{node.op_type}" if node.domain else str(node.op_type)


def _rule(node: Any) -> str | None:
    return rules_of("onnx").get(_full_op(node))


def _operands(node: Any) -> list[str]:
    """The inputs in the order of the plain op: without a quantized one's scales and zero points."""
    positions = settings("operations")["onnx_operands"].get(_full_op(node), range(len(node.input)))
    return [node.input[position] for position in positions if position < len(node.input)]


def _shapes(model: Any, folder: Path, feeds: dict[str, Any]) -> dict[str, Shape]:
    """Infer the shapes for these inputs, and run the model only for those that inference cannot give."""
    fixed = onnx_file.copy_of(model, folder)
    del fixed.graph.value_info[:]
    for info in fixed.graph.output:
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")
    for info in fixed.graph.input:
        if info.name in feeds:
            element = info.type.tensor_type.elem_type
            info.CopyFrom(onnx.helper.make_tensor_value_info(info.name, element, feeds[info.name].shape))
    shapes: dict[str, Any] = {
        name: view.shape
        for name, view in onnx_file.tensor_views(onnx_file.inferred(fixed, folder).graph).items()
        if view.shape is not None and all(isinstance(size, int) and size >= 0 for size in view.shape)
    }
    counted = [node for node in model.graph.node if _rule(node) not in (None, "view")]
    missing = [name for node in counted for name in (*node.input, node.output[0]) if name and name not in shapes]
    if missing:
        shapes |= {name: value.shape for name, value in onnx_file.evaluate(model, folder, missing, feeds).items()}
    return shapes


class _GraphCounter:
    def __init__(self, graph: Any, shapes: dict[str, Shape], stats: ModelStats) -> None:
        self._graph, self._shapes, self._stats = graph, shapes, stats
        self._layers: dict[str, LayerStats] = {}
        self._unowned = onnx_file.stored_tensors(graph)
        self._weights = set(self._unowned)  # stored tensors, and views of them
        self._fillers: set[str] = set()  # what is made of a single number, such as an exporter's bias of zeros
        self._products: set[str] = set()  # results that still lack a bias
        self._constants: dict[str, Any] = {}

    def run(self) -> ModelStats:
        for node in self._graph.node:
            if node.op_type == "Identity" and node.output[0] in self._unowned:
                continue
            scopes = scopes_of(node)
            name = scopes[-1] if scopes else onnx_view.node_name(node)
            layer = self._layers.setdefault(name, LayerStats(name, ""))
            before = (layer.flops, layer.parameters)
            self._add_operations(node, layer)
            self._add_weights(node, layer)
            if (layer.flops, layer.parameters) != before:
                first_work = layer.flops and not before[0]
                layer.type = class_of(node) or (node.op_type if first_work or not layer.type else layer.type)
            layer.output_shape = self._shapes.get(node.output[0]) if node.output else None
        self._stats.layers = [layer for layer in self._layers.values() if layer.flops or layer.parameters]
        self._stats.buffer_bytes += sum(map(_bytes, self._unowned.values()))
        return self._stats

    def _add_operations(self, node: Any, layer: LayerStats) -> None:
        rule = _rule(node)
        if rule == "view":
            self._follow_view(node)
            return
        counted = self._count(node, rule) if rule else {}
        layer.operations.update(counted)
        if rule in _PRODUCTS and "bias" not in counted:
            self._products.add(node.output[0])
        if not counted:
            self._stats.not_counted[node.op_type] += 1
        if any(_rule(inner) in _PRODUCTS for inner in _nodes_within(node)):
            name = onnx_view.node_name(node)
            self._stats.notes.append(f"The convolutions and products inside {name!r} ({node.op_type}) are not counted.")

    def _follow_view(self, node: Any) -> None:
        if node.op_type == "Constant":
            tensor = node.attribute[0].t
            if math.prod(tensor.dims) > 1:
                self._constants[node.output[0]] = tensor
            (self._weights if node.output[0] in self._constants else self._fillers).add(node.output[0])
            return
        for group in (self._weights, self._fillers, self._products):
            if node.input[0] in group:
                group.update(node.output)

    def _count(self, node: Any, rule: str) -> dict[str, int]:
        operands = _operands(node)
        inputs = [self._shapes[name] if name else None for name in operands]
        output = self._shapes.get(node.output[0], ())
        if rule == "add":
            pairs = (node.input, node.input[::-1])
            biased = any(
                product in self._products and weight in self._weights and is_bias(self._shapes[weight], output)
                for product, weight in pairs
            )
            return {"bias": math.prod(output)} if biased else {}
        if rule in _PRODUCTS and self._fillers.intersection(operands[2:3]):  # a bias of zeros is no bias
            inputs = inputs[:2]
        attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        options = {
            "kernel": attributes.get("kernel_shape"),
            "transpose_a": attributes.get("transA"),
            "equation": attributes.get("equation", b"").decode(),
            "past": any(node.input[4:5]),
        }
        return count(rule, Operation(inputs, output, options))

    def _add_weights(self, node: Any, layer: LayerStats) -> None:
        statistics = tuple(settings("operations")["size"]["statistics"])
        for reader in (node, *_nodes_within(node)):
            for position, name in enumerate(reader.input):
                tensor = self._unowned.pop(name, None)
                if tensor is None and _rule(reader) in _PRODUCTS:
                    tensor = self._constants.pop(name, None)
                if tensor is None:
                    continue
                # Sizes, indices, masks and scalars are the graph's own constants.
                constant = not tensor.dims or tensor.data_type in (onnx.TensorProto.INT64, onnx.TensorProto.BOOL)
                is_statistic = name.endswith(statistics) or (reader.op_type == "BatchNormalization" and position > 2)
                is_quantization = name not in _operands(reader)
                if constant or is_statistic or is_quantization:
                    self._stats.buffer_bytes += _bytes(tensor)
                else:
                    layer.parameters += math.prod(tensor.dims)
                    layer.parameter_bytes += _bytes(tensor)


def _nodes_within(node: Any) -> list[Any]:
    graphs = [graph for body in onnx_file.bodies_of(node) for graph in onnx_file.graphs(body)]
    return [inner for graph in graphs for inner in graph.node]


def _bytes(tensor: Any) -> int:
    elements = math.prod(tensor.dims)
    if onnx.TensorProto.DataType.Name(tensor.data_type) in ("INT4", "UINT4", "FLOAT4E2M1"):
        return int((elements + 1) // 2)
    return int(elements * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize)
