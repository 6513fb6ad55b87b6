"""Edits of an ONNX model, on onnx-ir, which follows a tensor into subgraphs and keeps metadata."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from porter.errors import PorterError
from porter.graph import onnx_check, onnx_file, onnx_view
from porter.graph import onnx_wiring as wiring
from porter.graph.common import broken, fresh_name, taken, unknown
from porter.graph.records import GraphEdit, Insertion, Removal, Replacement
from porter.graph.values import coerce, constant_array, guess_kind


def edit(source: Path, target: Path, change: Replacement | Insertion | Removal, force: bool) -> GraphEdit:
    original = onnx_file.load(source)
    editor = _OnnxEditor(original, source)
    try:
        if isinstance(change, Replacement):
            editor.replace(change)
        elif isinstance(change, Insertion):
            editor.insert(change)
        else:
            for name in change.nodes:
                editor.remove(name, change.keep)
        edited = editor.finish()
    except ValueError as error:  # onnx-ir's way to refuse, as for a cycle
        raise broken(str(error)) from error
    onnx_check.save_checked(original, edited, source, target, force, editor.result)
    return editor.result


def expose(source: Path, target: Path, tensors: Sequence[str], everything: bool, force: bool) -> GraphEdit:
    original = onnx_file.load(source)
    edited = onnx.ModelProto()
    edited.CopyFrom(original)
    graph = edited.graph
    outputs = {info.name for info in graph.output}
    typed = onnx_file.inferred(original, source.parent).graph
    known = {t.name: onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in typed.initializer}
    known |= {info.name: info for info in (*typed.input, *typed.value_info)}
    for name in onnx_view.select_tensors(original, tensors, everything):
        if name not in outputs:
            graph.output.append(known.get(name, onnx.ValueInfoProto(name=name)))
    result = GraphEdit()
    onnx_check.save_checked(original, edited, source, target, force, result)
    return result


class _OnnxEditor:
    def __init__(self, proto: Any, source: Path) -> None:
        self.model = onnx_file.as_ir(proto)
        self.result = GraphEdit()
        self._types = onnx_file.tensor_views(onnx_file.inferred(proto, source.parent).graph)
        self._released: list[Any] = []

    def replace(self, change: Replacement) -> None:
        node = self._node(change.node)
        before = (node.domain, node.op_type, dict(node.attributes), tuple(node.inputs))
        for key in change.unset:
            if node.attributes.pop(key, None) is None:
                raise unknown("attribute", key, node.attributes)
        if change.op:
            node.domain, node.op_type = self._split_op(change.op)
            self._fit_to_op(node)
        self._set_attributes(node, change.attributes)
        if change.inputs:
            self._released += node.inputs
            values = [self._value(name, node.graph) if name else None for name in change.inputs]
            node.resize_inputs(len(values))
            for index, value in enumerate(values):
                node.replace_input_with(index, value)
        if change.op:
            self._add_required_outputs(node)
        if change.name and change.name != node.name:
            node.name = self._new_name(change.name, "")
        if before != (node.domain, node.op_type, dict(node.attributes), tuple(node.inputs)):
            wiring.forget_types([node], self.model)

    def insert(self, change: Insertion) -> None:
        after = self._value(change.after) if change.after else None
        graph = after.graph if after is not None else self.model.graph
        inputs = [self._value(name, graph) if name else None for name in change.inputs]
        if after is not None and after not in inputs:
            inputs.insert(0, after)
        domain, op = self._split_op(change.op) if change.op else ("", "Constant")
        name = self._new_name(change.name, op.lower())
        uses = list(after.uses()) if after is not None else []
        if change.op:
            node: Any = ir.Node(domain, op, inputs, name=name)
            if change.constant is not None:
                node.resize_inputs(len(inputs) + 1)
                array = constant_array(change.constant, change.dtype, self._operand_dtype(node))
                constant = self._constant(fresh_name(f"{name}_value", self._names()), array, graph)
                node.replace_input_with(len(inputs), constant.outputs[0])
            self._set_attributes(node, change.attributes)
            node.outputs[0].name = name
            graph.append(node)
            self._add_required_outputs(node)
        else:
            node = self._constant(name, constant_array(change.constant, change.dtype, self._dtype(after)), graph)
            self._released.append(after)
        if after is not None:
            self._redirect(after, node.outputs[0], uses)
        wiring.forget_types([node], self.model)

    def remove(self, name: str, keep: str | None) -> None:
        node = self._node(name)
        through = self._passed_input(node, keep)
        used = [value for value in node.outputs if wiring.is_used(value)]
        if used and (through is None or used != [node.outputs[0]]):
            raise broken(f"no input of {name!r} can stand in for {used[-1].name!r}, which is still used.")
        graph, readers = node.graph, node.successors()
        self._released += node.inputs
        for index in range(len(node.inputs)):
            node.replace_input_with(index, None)
        for value in used:
            if value.is_graph_output() and not wiring.can_become_output(through, graph):
                self._become_identity(node, through)
                self.result.notes.append(f"An Identity stays in place of {name!r}, to keep the output {value.name!r}.")
                return
            self._redirect(value, through, list(value.uses()))
        self._drop(node)
        wiring.forget_types(readers, self.model)

    def finish(self) -> Any:
        self._prune()
        self.model.graph.sort()
        return ir.to_proto(self.model)

    def _become_identity(self, node: Any, operand: Any) -> None:
        self._released += wiring.detach_captured(node)
        node.domain, node.op_type = "", "Identity"
        node.attributes.clear()
        node.resize_inputs(1)
        node.resize_outputs(1)
        node.replace_input_with(0, operand)
        wiring.forget_types([node], self.model)

    def _values(self) -> list[Any]:
        values = [value for node in wiring.all_nodes(self.model.graph) for value in node.outputs]
        return values + [value for g in self.model.graphs() for value in (*g.inputs, *g.initializers.values())]

    def _names(self) -> set[str]:
        return {item.name for item in (*wiring.all_nodes(self.model.graph), *self._values())}

    def _new_name(self, wanted: str | None, stem: str) -> str:
        if wanted and wanted in self._names():
            raise taken(wanted)
        return wanted or fresh_name(stem, self._names())

    def _node(self, name: str) -> Any:
        nodes = wiring.all_nodes(self.model.graph)
        found = [node for node in nodes if node.name == name]
        found = found or [node for node in nodes if any(value.name == name for value in node.outputs)]
        if not found:
            raise unknown("node", name, (node.name or node.outputs[0].name for node in nodes))
        if len(found) > 1:
            outputs = ", ".join(node.outputs[0].name for node in found)
            raise PorterError(f"{len(found)} nodes are named {name!r}.", f"Name one by its output: {outputs}.")
        return found[0]

    def _value(self, name: str, graph: Any = None) -> Any:
        found = list(dict.fromkeys(value for value in self._values() if value.name == name))
        found = [value for value in found if value.graph is graph] or found
        if len(found) > 1:
            raise PorterError(f"{len(found)} subgraphs have a tensor named {name!r}.", "Name its node instead.")
        if found:
            return found[0]
        if name not in self._names():
            raise unknown("tensor", name, sorted(filter(None, self._names())))
        return self._node(name).outputs[0]

    def _dtype(self, value: Any) -> str | None:
        view = self._types.get(value.name) if value is not None else None
        return view.dtype if view else None

    def _operand_dtype(self, node: Any) -> str | None:
        """The type for a literal that is the node's last input: the first input's, if the op ties the two."""
        schema = wiring.schema_of(node, self.model)
        if schema and schema.inputs:
            formal = schema.inputs[min(len(node.inputs), len(schema.inputs)) - 1]
            if formal.type_str != schema.inputs[0].type_str:
                return "float32" if formal.type_str == "tensor(float)" else None
        return self._dtype(node.inputs[0])

    def _split_op(self, op: str) -> tuple[str, str]:
        spelled_domain, _, name = op.rpartition("::")
        domain = onnx_file.short_domain(spelled_domain)
        version = self.model.opset_imports.setdefault(domain, 1)
        if not domain and not onnx.defs.has(name, version):
            schemas = onnx.defs.get_all_schemas_with_history()
            raise unknown(f"op in opset {version} named", name, (s.name for s in schemas if s.since_version <= version))
        return domain, name

    def _fit_to_op(self, node: Any) -> None:
        if (schema := wiring.schema_of(node, self.model)) is None:
            return
        for key in [key for key in node.attributes if key not in schema.attributes]:
            del node.attributes[key]
            self.result.notes.append(f"Dropped the attribute {key!r}, which {node.op_type} does not have.")
        if len(node.outputs) > schema.max_output:
            node.resize_outputs(schema.max_output)

    def _add_required_outputs(self, node: Any) -> None:
        """Consumers read the first output. The others get names, so that a later edit can use them."""
        present, required = len(node.outputs), wiring.required_outputs(node, self.model)
        if present >= required:
            return
        node.resize_outputs(required)
        for index in range(present, required):
            node.outputs[index].name = fresh_name(f"{node.name or node.op_type}_{index}", self._names())
        added = ", ".join(repr(value.name) for value in node.outputs[present:])
        self.result.notes.append(f"{node.op_type} has {required} outputs. Nothing reads {added} yet.")

    def _set_attributes(self, node: Any, attributes: Mapping[str, Any]) -> None:
        schema = wiring.schema_of(node, self.model)
        for key, value in attributes.items():
            if schema and key not in schema.attributes:
                raise unknown(f"{node.op_type} attribute", key, schema.attributes)
            existing = schema.attributes[key] if schema else node.attributes.get(key)
            kind = existing.type.name.lower() if existing is not None else guess_kind(value).replace("bool", "int")
            converted = ir.tensor(constant_array(value, None)) if kind == "tensor" else coerce(key, value, kind)
            node.attributes[key] = ir.Attr(key, ir.AttributeType[kind.upper()], converted)
        if attributes.get("auto_pad", "NOTSET") != "NOTSET" and "pads" in node.attributes and "pads" not in attributes:
            del node.attributes["pads"]
            self.result.notes.append("Dropped the attribute 'pads', which cannot be combined with auto_pad.")

    def _constant(self, name: str, array: Any, graph: Any) -> Any:
        node = ir.node("Constant", [], {"value": ir.tensor(array)}, name=name)
        node.outputs[0].name = name
        graph.append(node)
        return node

    def _redirect(self, old: Any, new: Any, uses: Iterable[Any]) -> None:
        """Make `uses` read `new`. An output keeps its name, so that callers of the model need no change."""
        for reader, index in uses:
            reader.replace_input_with(index, new)
        graph = old.graph
        if not old.is_graph_output():
            return
        for index, output in enumerate(list(graph.outputs)):
            if output is old:
                graph.outputs[index] = new
        if old.producer() is not None:
            name = old.name
            old.name = fresh_name(f"{name}_before", self._names())
            new.name = name

    def _passed_input(self, node: Any, keep: str | None) -> Any:
        inputs = [value for value in node.inputs if value is not None]
        if keep is None:
            return next((value for value in inputs if not wiring.is_constant(value)), inputs[0] if inputs else None)
        if (value := self._value(keep, node.graph)) not in inputs:
            raise unknown("input of that node named", keep, (value.name for value in inputs))
        return value

    def _drop(self, node: Any) -> None:
        self._released += [*node.inputs, *wiring.detach_captured(node)]
        node.graph.remove(node, safe=True)

    def _prune(self) -> None:
        """Drop what the edit left unused; what was unused before stays."""
        while self._released:
            value = self._released.pop()
            if value is not None and not wiring.is_used(value):
                self._prune_source_of(value)

    def _prune_source_of(self, value: Any) -> None:
        node, graph = value.producer(), value.graph
        if node is not None:
            if node.graph is not None and not any(map(wiring.is_used, node.outputs)):
                self.result.pruned.append(node.name or value.name)
                self._drop(node)
        elif value.is_initializer():
            if value.is_graph_input():
                graph.inputs.remove(value)
            del graph.initializers[value.name]
            self.result.pruned.append(value.name)
        elif graph is self.model.graph and value.is_graph_input():
            graph.inputs.remove(value)
            self.result.pruned.append(value.name)
