"""Counting an MXNet `symbol.json`, without MXNet."""

import json
import math
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.graph.common import read_bytes, unknown
from porter.mapping import settings
from porter.measure.counting import Operation, Shape, count, rules_of
from porter.measure.mxnet_shapes import RULES, Node, ShapeNotKnown
from porter.measure.tally import LayerStats, ModelStats
from porter.runtime import Inputs

_BYTES_BY_TYPE_CODE = {"0": 4, "1": 8, "2": 2, "3": 1, "4": 4, "5": 1, "6": 8}


def count_symbol(path: Path, inputs: Inputs) -> ModelStats:
    counter = _SymbolCounter(_load(path), inputs, ModelStats(str(path), "mxnet"))
    return counter.run()


def _load(path: Path) -> list[dict[str, Any]]:
    try:
        nodes = json.loads(read_bytes(path))["nodes"]
        for index, node in enumerate(nodes):
            node["attributes"] = {**node.get("param", {}), **node.get("attr", {}), **node.get("attrs", {})}
            node["sources"] = [range(index)[reference[0]] for reference in node["inputs"]]
            node["op"], node["name"] = str(node["op"]), str(node["name"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise PorterError(f"{path} is not an MXNet symbol file.", "Give the model's NAME-symbol.json.") from error
    return list(nodes)


class _SymbolCounter:
    def __init__(self, nodes: list[dict[str, Any]], inputs: Inputs, stats: ModelStats) -> None:
        self._nodes, self._stats = nodes, stats
        self._shape_rules = {op: rule for rule, ops in settings("operations")["mxnet_shapes"].items() for op in ops}
        self._positional = [_shape_of(value) for value in inputs.args]
        variables = {node["name"]: index for index, node in enumerate(nodes) if node["op"] == "null"}
        for name in inputs.kwargs.keys() - variables.keys():
            raise unknown("input", name, variables)
        self._shapes: dict[int, Shape] = {variables[name]: _shape_of(value) for name, value in inputs.kwargs.items()}

    def run(self) -> ModelStats:
        for index, entry in enumerate(self._nodes):
            if entry["op"] == "null":
                continue
            if entry["op"] not in self._shape_rules:
                raise PorterError(
                    f"Porter cannot infer the shape of {entry['name']!r}, whose op is {entry['op']}.",
                    "Cut the symbol before that node with get_internals(), or export the model to ONNX.",
                )
            node = Node(entry["op"], entry["attributes"], [self._shapes.get(source) for source in entry["sources"]])
            layer = LayerStats(entry["name"], entry["op"])
            layer.output_shape = self._shapes[index] = self._infer(entry, node)
            self._add_weights(entry, node, layer)
            self._add_operations(node, layer)
            if layer.flops or layer.parameters:
                self._stats.layers.append(layer)
        if self._positional:
            raise PorterError("There are more inputs than the symbol has.", "Label shapes are not needed.")
        return self._stats

    def _infer(self, entry: dict[str, Any], node: Node) -> Shape:
        try:
            shape = tuple(map(int, RULES[self._shape_rules[node.op]](node)))
            if min(shape, default=1) < 1:
                raise ValueError(f"an input of {node.data} is too small for it")
        except ShapeNotKnown as missing:
            self._supply(entry["sources"][missing.args[0]], node, missing.args[0])
            return self._infer(entry, node)
        except (ValueError, IndexError, TypeError, ZeroDivisionError) as error:
            cause = f"The shapes do not fit at {entry['name']!r} ({node.op}): {error}."
            raise PorterError(cause, "Check the input's shape, such as --input 1x3x224x224.") from error
        return shape

    def _supply(self, source: int, node: Node, position: int) -> None:
        """A variable that no op gives a shape: a weight that declares its own, or else the next data input."""
        variable = self._nodes[source]
        declared = Node("null", variable["attributes"], []).get("__shape__")
        if declared and all(declared) and not variable["name"].startswith("data"):
            node.inputs[position], node.roles[position] = tuple(declared), "parameter"
        elif self._positional:
            node.inputs[position] = self._shapes[source] = self._positional.pop(0)
        else:
            name = variable["name"]
            raise PorterError(f"The shape of the input {name!r} is needed.", f"Give it: --input {name}=1x3x224x224.")

    def _add_weights(self, entry: dict[str, Any], node: Node, layer: LayerStats) -> None:
        for position, role in node.roles.items():
            if (source := entry["sources"][position]) in self._shapes:
                continue  # an activation, or a weight that an earlier layer shares
            self._shapes[source] = node.shape(position)
            elements = math.prod(node.shape(position))
            size = elements * _BYTES_BY_TYPE_CODE.get(self._nodes[source]["attributes"].get("__dtype__"), 4)
            if role == "parameter":
                layer.parameters += elements
                layer.parameter_bytes += size
            elif role == "buffer":
                self._stats.buffer_bytes += size

    def _add_operations(self, node: Node, layer: LayerStats) -> None:
        variant = node.get("act_type") or ("global" if node.get("global_pool") else None)
        name = f"{node.op}({variant})" if variant else node.op
        rule = rules_of("mxnet").get(name)
        options = {"kernel": node.sizes("kernel") if rule == "pooling" else (), "transpose_a": node.get("transpose_a")}
        counted = count(rule, Operation(node.inputs, layer.output_shape or (), options))
        layer.operations.update(counted)
        if not counted and rule != "view":
            self._stats.not_counted[name] += 1


def _shape_of(value: Any) -> Shape:
    return tuple(getattr(value, "shape", ()))
