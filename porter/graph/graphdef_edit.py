"""Edits of a TensorFlow GraphDef."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.graph import graphdef_file as file
from porter.graph.common import broken, fresh_name, taken, unknown
from porter.graph.graphdef_check import Analysis, declared_kind, expand, signatures
from porter.graph.graphdef_file import data_inputs, join_reference, split_reference
from porter.graph.records import GraphEdit, GraphView, Insertion, Removal, Replacement
from porter.graph.values import constant_array, guess_kind

_COLOCATION = "_class"  # holds `loc:@name` for each node that this one must share a device with


def show(source: Path) -> GraphView:
    return Analysis(file.load(source)).view()


def edit(source: Path, target: Path, change: Replacement | Insertion | Removal, force: bool) -> GraphEdit:
    graph = file.load(source)
    for name, count in Counter(node.name for node in graph.node).items():
        if count > 1:
            raise PorterError(f"{source} has {count} nodes named {name!r}.", "Names must be unique; export it again.")
    editor = _GraphDefEditor(graph)
    if isinstance(change, Replacement):
        editor.replace(change)
    elif isinstance(change, Insertion):
        editor.insert(change)
    else:
        for name in change.nodes:
            editor.remove(name, change.keep)
    editor.finish()
    file.save(graph, target)
    editor.result.files.append(str(target))
    return editor.result


class _GraphDefEditor:
    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self.result = GraphEdit()
        self._before = Analysis(graph)
        self._types_as_read = self._before.types_as_read()
        self._released: list[str] = []
        self._results: set[str] = set()
        self._changed: set[str] = set()

    def replace(self, change: Replacement) -> None:
        node = self._node(change.node)
        for key in change.unset:
            if key not in node.attr:
                raise unknown("attribute", key, node.attr)
            del node.attr[key]
        if change.op:
            node.op = change.op
            declared = signatures().get(node.op, {}).get("attributes", node.attr)
            for key in sorted(key for key in node.attr if key not in declared and not key.startswith("_")):
                del node.attr[key]
                self.result.notes.append(f"Dropped the attribute {key!r}, which {node.op} does not have.")
        if change.inputs or change.op == "Placeholder":
            self._released += data_inputs(node)
            _set_inputs(node, [*map(self._reference, change.inputs), *node.input[len(data_inputs(node)) :]])
        self._set_attributes(node, change.attributes)
        if change.op or change.inputs:
            self._derive_attributes(node, change.attributes)
        if change.name and change.name != node.name:
            old, new = node.name, self._new_name(change.name, "")
            node.name = new
            self._rewire(old, lambda port: [join_reference(new, port)])
            self._recolocate(old, new)
        if change.op or change.inputs or change.attributes or change.unset:
            self._changed.add(node.name)

    def insert(self, change: Insertion) -> None:
        after = self._reference(change.after) if change.after else None
        if after and after.startswith("^"):
            raise PorterError(f"{after} is a control input, not a tensor.", f"Use --after {after[1:]}.")
        inputs = [self._reference(reference) for reference in change.inputs]
        if after and after not in inputs:
            inputs.insert(0, after)
        name = self._new_name(change.name, change.op or "Const")
        context = self._type_of(inputs[0], self._before) if inputs else None
        if after:
            source, read_port = split_reference(after)
            self._rewire(source, lambda port: [name if port == read_port else join_reference(source, port)])
        self._changed.add(name)
        if not change.op:
            self._constant(name, constant_array(change.constant, change.dtype, context))
            self._released += [after] if after else []
            return
        if change.constant is not None:
            last_type = _last_input_type(change.op, context)
            inputs.append(fresh_name(f"{name}/value", self._names()))
            self._constant(inputs[-1], constant_array(change.constant, change.dtype, last_type))
        node = self.graph.node.add(name=name, op=change.op)
        _set_inputs(node, inputs)
        self._set_attributes(node, change.attributes)
        self._derive_attributes(node, change.attributes)

    def remove(self, name: str, keep: str | None) -> None:
        node = self._node(name)
        through = self._passed_input(node, keep)
        controls = list(node.input[len(data_inputs(node)) :])

        def bypass(port: int) -> list[str]:
            if port < 0:  # whoever waited for this node now waits for what it waited for
                return [f"^{split_reference(through)[0]}", *controls] if through else controls
            if port or through is None:
                raise broken(f"no input of {name!r} can stand in for {join_reference(name, port)!r}, which is used.")
            return [through, *controls]

        readers = self._rewire(name, bypass)
        self._changed.update(readers)
        if through and not readers:
            self._results.add(split_reference(through)[0])
        self._delete(node)

    def finish(self) -> None:
        self._prune()
        self._forget_shapes()
        after = Analysis(self.graph)
        for fault in after.faults:
            if fault not in self._before.faults:
                raise broken(fault)
            self.result.notes.append(f"As in the original: {fault}")
        self.result.outputs = after.ends()

    def _names(self) -> set[str]:
        return {node.name for node in self.graph.node}

    def _new_name(self, wanted: str | None, stem: str) -> str:
        if wanted and wanted in self._names():
            raise taken(wanted)
        return wanted or fresh_name(stem, self._names())

    def _node(self, name: str) -> Any:
        for node in self.graph.node:
            if node.name == name:
                return node
        raise unknown("node", name, (node.name for node in self.graph.node))

    def _reference(self, text: str) -> str:
        name, port = split_reference(text)
        return join_reference(self._node(name).name, port)

    def _constant(self, name: str, array: Any) -> None:
        file.write_attribute(self.graph.node.add(name=name, op="Const"), "value", array, "tensor")

    def _set_attributes(self, node: Any, attributes: Mapping[str, Any]) -> None:
        declared = signatures().get(node.op, {}).get("attributes")
        for key, value in attributes.items():
            if declared is not None and key in declared:
                kind = declared_kind(declared[key])
            elif declared is not None and not key.startswith("_"):
                raise unknown(f"{node.op} attribute", key, declared)
            elif key in node.attr and (existing := file.attribute_kind(node.attr[key])):
                kind = existing
            else:
                kind = "type" if key in ("T", "dtype") or str(value).startswith("DT_") else guess_kind(value)
            file.write_attribute(node, key, value, kind)

    def _derive_attributes(self, node: Any, given: Mapping[str, Any]) -> None:
        """Fill in the input types and counts, as TensorFlow's Python layer does."""
        signature = signatures().get(node.op)
        if signature is None:
            return
        inputs = data_inputs(node)
        for slot in signature["inputs"]:
            if (count := slot.partition("*")[2]) and count not in given:
                node.attr[count].i = len(inputs) - len(signature["inputs"]) + 1
        analysis = Analysis(self.graph)
        for slot, reference in reversed(list(zip(expand(signature["inputs"], node), inputs, strict=False))):
            if slot in signature["attributes"] and slot not in given and (dtype := self._type_of(reference, analysis)):
                node.attr[slot].type = file.type_number(dtype)

    def _type_of(self, reference: str, analysis: Analysis) -> str | None:
        if proved := analysis.tensor(reference).dtype or self._types_as_read.get(split_reference(reference)):
            return proved
        likely = analysis.likely_type(reference)
        note = f"{reference!r} is taken to be {likely}, as porter does not know its op. --attr T=TYPE says otherwise."
        if likely and note not in self.result.notes:
            self.result.notes.append(note)
        return likely

    def _passed_input(self, node: Any, keep: str | None) -> str | None:
        inputs = [join_reference(*split_reference(reference)) for reference in data_inputs(node)]
        if keep is None:
            return next((item for item in inputs if not self._is_weight(item)), inputs[0] if inputs else None)
        if self._reference(keep) not in inputs:
            raise unknown("input of that node named", keep, inputs)
        return self._reference(keep)

    def _is_weight(self, reference: str) -> bool:
        node = self._node(split_reference(reference)[0])
        if node.op == "Identity" and node.input:
            return self._is_weight(node.input[0])
        return bool(node.op.startswith(("Const", "Variable", "ReadVariable")))

    def _rewire(self, name: str, replacement: Callable[[int], list[str]]) -> list[str]:
        """Replace each reference to an output of `name`; returns the nodes that had one."""
        readers = []
        for node in self.graph.node:
            parts = [split_reference(reference) for reference in node.input]
            if any(source == name for source, _ in parts):
                readers.append(node.name)
                pairs = zip(list(node.input), parts, strict=True)
                groups = [replacement(port) if source == name else [text] for text, (source, port) in pairs]
                _set_inputs(node, [reference for group in groups for reference in group])
        return readers

    def _recolocate(self, old: str, new: str | None) -> None:
        stale = f"loc:@{old}".encode()
        for node in self.graph.node:
            if _COLOCATION in node.attr and stale in (places := node.attr[_COLOCATION].list.s):
                places[:] = [place for place in places if place != stale] + ([f"loc:@{new}".encode()] if new else [])

    def _delete(self, node: Any) -> None:
        self._released += node.input
        self._recolocate(node.name, None)
        del self.graph.node[[other.name for other in self.graph.node].index(node.name)]

    def _readers(self) -> dict[str, set[str]]:
        readers = defaultdict(set)
        for node in self.graph.node:
            for reference in node.input:
                readers[split_reference(reference)[0]].add(node.name)
        return readers

    def _prune(self) -> None:
        """Drop what the edit left unused; what was unused before is an output, and stays."""
        while self._released:
            unread = self._names() - set(self._readers()) - self._results
            names = dict.fromkeys(split_reference(reference)[0] for reference in self._released)
            self._released = []
            for name in filter(unread.__contains__, names):
                self.result.pruned.append(name)
                self._delete(self._node(name))

    def _forget_shapes(self) -> None:
        """TensorFlow refuses a graph whose recorded shapes contradict the real ones."""
        readers, pending, stale = self._readers(), list(self._changed), set()
        while pending:
            if (name := pending.pop()) not in stale:
                stale.add(name)
                pending += readers[name]
        unchecked = set()
        for node in self.graph.node:
            if node.name in stale:
                node.attr.pop("_output_shapes", None)
                if "shape" not in signatures().get(node.op, {}) and node.op != "NoOp":
                    unchecked.add(node.op)
        if unchecked:
            self.result.notes.append(
                f"Not fully checked, as porter has no rule for {', '.join(sorted(unchecked))}: load it in TensorFlow."
            )


def _last_input_type(op: str, first_type: str | None) -> str | None:
    slots = signatures().get(op, {}).get("inputs") or ["T"]
    if slots[-1] == slots[0]:
        return first_type
    return "float32" if slots[-1] == "U" else "int32"  # a batch norm's statistics; or else sizes and axes


def _set_inputs(node: Any, references: Iterable[str]) -> None:
    references = list(references)
    controls = dict.fromkeys(reference for reference in references if reference.startswith("^"))
    node.input[:] = [*(reference for reference in references if reference not in controls), *controls]
