"""Checking a GraphDef without TensorFlow: wiring for every node; attributes, types and shapes for common ops."""

import re
from collections import Counter
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from porter.graph import graphdef_file as file
from porter.graph.graphdef_shapes import RULES, Operands, check_window
from porter.graph.records import GraphView, NodeView, TensorView
from porter.mapping import settings

_VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*")
_LAST_PRODUCER_WITHOUT_SCALAR_INPUTS = 21  # up to here, TensorFlow wrote `shape {}` for an unknown shape


@cache
def signatures() -> dict[str, dict[str, Any]]:
    return {op: row for row in settings("operations")["graphdef"] for op in row["ops"]}


def declared_kind(declaration: str) -> str:
    return "string" if "|" in declaration else declaration.removesuffix("?")


def expand(slots: list[str], node: Any) -> list[str]:
    """The type attribute or fixed type of each input or output, with `T*N` written out."""
    pairs = (slot.partition("*")[::2] for slot in slots)
    return [name for name, times in pairs for _ in range(node.attr[times].i if times in node.attr else 1)]


class Analysis:
    """The outputs of every node as far as they can be known, and the `faults` found on the way."""

    def __init__(self, graph: Any) -> None:
        self.nodes = {node.name: node for node in graph.node}
        self._producer = graph.versions.producer or graph.version
        self._outputs: dict[str, list[TensorView]] = {}
        self._values: dict[str, Any] = {}
        names = Counter(node.name for node in graph.node)
        self.faults = [f"{count} nodes are named {name!r}." for name, count in names.items() if count > 1]
        for name in self._order():
            try:
                self._visit(self.nodes[name])
            except (ValueError, IndexError) as error:
                reason = "an axis is beyond the rank of its input" if isinstance(error, IndexError) else error
                self.faults.append(f"{name!r} ({self.nodes[name].op}): {reason}.")

    def tensor(self, reference: str) -> TensorView:
        name, port = file.split_reference(reference)
        outputs = self._outputs.get(name, [])
        known = outputs[port] if 0 <= port < len(outputs) else TensorView(reference)
        return TensorView(reference, known.dtype, known.shape)

    def types_as_read(self) -> dict[tuple[str, int], str]:
        """Tensors' types according to their readers, by node and port. These also tell after an unknown op."""
        types = {}
        for node in self.nodes.values():
            signature = signatures().get(node.op)
            if signature is None:
                continue
            for slot, reference in zip(expand(signature["inputs"], node), file.data_inputs(node), strict=False):
                if slot not in signature["attributes"]:
                    types[file.split_reference(reference)] = slot
                elif slot in node.attr:
                    types[file.split_reference(reference)] = file.read_attribute(node.attr[slot])
        return types

    def likely_type(self, reference: str) -> str | None:
        """By TensorFlow's conventions for the op that makes the tensor."""
        name, port = file.split_reference(reference)
        node = self.nodes.get(name)
        if node is None or port != 0:
            return None
        conventions = dict(settings("operations")["graphdef_output_types"])
        attributes = conventions.pop("attributes")
        for dtype, ops in conventions.items():
            if node.op in ops:
                return str(dtype)
        for key in attributes:
            if key in node.attr and file.attribute_kind(node.attr[key]) == "type":
                return str(file.read_attribute(node.attr[key]))
        return None

    def ends(self) -> list[TensorView]:
        """A GraphDef declares no outputs: these are the results that nothing reads."""
        read = {file.split_reference(reference)[0] for node in self.nodes.values() for reference in node.input}
        return [self.tensor(name) for name, node in self.nodes.items() if name not in read and file.data_inputs(node)]

    def view(self) -> GraphView:
        nodes = [
            NodeView(
                name,
                node.op,
                [self.tensor(reference) for reference in node.input],
                self._outputs.get(name, [TensorView(name)]),
                {key: file.read_attribute(node.attr[key]) for key in sorted(node.attr) if key != "_output_shapes"},
            )
            for name, node in self.nodes.items()
        ]
        inputs = [self.tensor(node.name) for node in nodes if node.op.startswith("Placeholder")]
        return GraphView("graphdef", inputs, self.ends(), nodes, self.faults)

    def _order(self) -> list[str]:
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for name, node in self.nodes.items():
            sources = (file.split_reference(reference)[0] for reference in node.input)
            # A while loop legitimately closes through NextIteration.
            sorter.add(name, *(s for s in sources if s in self.nodes and "NextIteration" not in self.nodes[s].op))
        try:
            return list(sorter.static_order())
        except CycleError as error:
            self.faults.append(f"there is a cycle: {' -> '.join(error.args[1])}.")
            return list(self.nodes)

    def _visit(self, node: Any) -> None:
        attributes = {key: file.read_attribute(value) for key, value in node.attr.items()}
        recorded = [None if shape is None else tuple(shape) for shape in attributes.get("_output_shapes", [])]
        signature = signatures().get(node.op)
        if signature is None:
            dtype = attributes.get("dtype") if node.op.startswith(("Variable", "ReadVariable")) else None
            views = [TensorView(file.join_reference(node.name, port), dtype, s) for port, s in enumerate(recorded)]
            self._outputs[node.name] = views or [TensorView(node.name, dtype)]
            self._check_wiring(node)
            return
        self._check_wiring(node)
        _check_attributes(node, attributes, signature["attributes"])
        inputs = [self.tensor(reference) for reference in file.data_inputs(node)]
        _check_inputs(inputs, expand(signature["inputs"], node), attributes, signature)
        shape = self._shape(node, attributes, inputs, signature.get("shape"))
        self._outputs[node.name] = []
        for port, slot in enumerate(expand(signature["outputs"], node)):
            own = shape if port == 0 or "*" in signature["outputs"][0] else None
            own = recorded[port] if own is None and port < len(recorded) else own
            dtype = attributes.get(slot) if slot in signature["attributes"] else slot
            self._outputs[node.name].append(TensorView(file.join_reference(node.name, port), dtype, own))
        if node.op == "Const":
            self._values[node.name] = file.small_array(node.attr["value"].tensor)

    def _check_wiring(self, node: Any) -> None:
        if not _VALID_NAME.fullmatch(node.name):
            raise ValueError("TensorFlow allows only letters, digits and _ . - / in a name")
        if list(node.input)[: len(data := file.data_inputs(node))] != data:
            raise ValueError("control inputs must come last")
        for reference in node.input:
            name, port = file.split_reference(reference)
            if name not in self.nodes:
                raise ValueError(f"its input {reference!r} does not exist")
            signature = signatures().get(self.nodes[name].op)
            if signature and port >= len(expand(signature["outputs"], self.nodes[name])):
                raise ValueError(f"it reads {reference!r}, but {self.nodes[name].op} has no output {port}")

    def _shape(self, node: Any, attributes: dict[str, Any], inputs: list[TensorView], rule: str | None) -> Any:
        shapes: list[Any] = [view.shape for view in inputs]
        if rule is None or (None in shapes and rule != "declared"):
            return None
        is_old_placeholder = node.op == "Placeholder" and self._producer <= _LAST_PRODUCER_WITHOUT_SCALAR_INPUTS
        if is_old_placeholder and not attributes.get("shape"):
            return None
        values = [self._values.get(file.split_reference(view.name)[0]) for view in inputs]
        return RULES[rule](Operands(node, attributes, shapes, values))


def _check_attributes(node: Any, attributes: dict[str, Any], declarations: dict[str, str]) -> None:
    for key, declaration in declarations.items():
        if key not in attributes:
            if not declaration.endswith("?"):
                raise ValueError(f"it needs the attribute {key!r}")
        elif file.attribute_kind(node.attr[key]) not in (declared_kind(declaration), None):
            raise ValueError(f"{key} must be of the kind {declared_kind(declaration)}")
        elif "|" in declaration and attributes[key] not in (choices := declaration.removesuffix("?").split("|")):
            raise ValueError(f"{key} must be one of {', '.join(choices)}, not {attributes[key]!r}")
    if "strides" in declarations:
        check_window(attributes)


def _check_inputs(inputs: list[TensorView], slots: list[str], attributes: dict[str, Any], signature: Any) -> None:
    if len(inputs) != len(slots):
        raise ValueError(f"it takes {len(slots)} input(s), but has {len(inputs)}")
    for view, slot in zip(inputs, slots, strict=True):
        wanted = attributes.get(slot) if slot in signature["attributes"] else slot
        if wanted and view.dtype and wanted != view.dtype:
            raise ValueError(f"its input {view.name!r} is {view.dtype}, but it takes {wanted}")
