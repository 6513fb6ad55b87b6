"""The kinds that a call returns."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from porter.analysis.names.classes import ClassInfo, Definition
from porter.analysis.names.modules import Module
from porter.analysis.values import kinds
from porter.analysis.values.annotations import annotated_kinds, instance
from porter.analysis.values.kinds import LIKELY_TENSOR, NOTHING, UNKNOWN, Kind, Value, tags, union
from porter.mapping import Row, settings
from porter.mapping.schema import MODULE, TENSOR

if TYPE_CHECKING:
    from porter.analysis.values.inference import Inference

_ACTING_ON_TENSORS = {
    "torch",
    "torch.nn.functional",
    "torch.nn.init",
    "torch.linalg",
    "torch.fft",
    "torch.special",
    TENSOR,
}


def row_result(inference: Inference, row: Row) -> Value:
    if row.fields:
        named = kinds.fixed_tuple(*[kinds.TENSOR] * len(row.fields), fields=row.fields)
        return named | (kinds.TENSOR if row.returns == "tensor" else NOTHING)
    if row.returns == "instance":
        return kinds.of("instance", row.name)
    default = kinds.TENSOR if row.owner in _ACTING_ON_TENSORS and not row.todo else UNKNOWN
    return kinds.RESULTS.get(row.returns, default)


def returned_values(definition: Definition) -> list[ast.expr]:
    function = definition.node
    if isinstance(function, ast.Lambda):
        return [function.body]
    return [one.value for one in reversed(definition.module.scopes.of[function].returns) if one.value]


def returned_kinds(inference: Inference, definition: Definition) -> Value:
    def compute() -> Value:
        module, function = definition
        found = union(inference.kinds(module, value) for value in returned_values(definition)) or UNKNOWN
        annotation = None if isinstance(function, ast.Lambda) else function.returns
        if annotation and "unknown" in tags(found):
            return annotated_kinds(inference, module, annotation) | (found - UNKNOWN)
        return found

    return inference.once(("returns", definition.node), compute)


def call_kinds(inference: Inference, module: Module, call: ast.Call) -> Value:
    return _Call(inference, module, call).result()


class _Call:
    def __init__(self, inference: Inference, module: Module, call: ast.Call) -> None:
        self.inference = inference
        self.module = module
        self.call = call
        self.knowledge = settings("receivers")

    def argument(self, index: int) -> Value:
        given = [*self.call.args, *(keyword.value for keyword in self.call.keywords)]
        return self.inference.kinds(self.module, given[index]) if index < len(given) else NOTHING

    def result(self) -> Value:
        callee = self.call.func
        if self.inference.names.target(self.module, callee) is None:
            if isinstance(callee, ast.Name):
                return self.known_function(callee.id) or self.unknown_callee()
            if isinstance(callee, ast.Attribute):
                receivers = self.inference.kinds(self.module, callee.value)
                return union(self.method(kind, callee.attr) for kind in receivers)
        return self.called(self.inference.kinds(self.module, callee))

    def called(self, callees: Value) -> Value:
        return union(map(self.one_callee, callees))

    def one_callee(self, kind: Kind) -> Value:
        match kind.tag:
            case "api":
                return self.api(self.inference.table.get(kind.ref))
            case "class":
                return instance(kind.ref, self.call)
            case "function":
                return returned_kinds(self.inference, kind.ref)
            case "module":
                return self.forward(kind)
            case "external":
                return self.external(kind.ref)
            case "none":
                return NOTHING
        return self.unknown_callee()

    def unknown_callee(self) -> Value:
        return LIKELY_TENSOR if "tensor" in tags(self.argument(0)) else UNKNOWN

    def api(self, row: Row | None) -> Value:
        if row is None:
            return self.unknown_callee()
        if row.is_layer:
            holds = self.knowledge["containers"].get(row.name)
            return Value({kinds.make("module", row.name, self.held(holds) if holds else (), self.call)})
        return self.argument(0) if row.returns == "argument" else row_result(self.inference, row)

    def held(self, how: str) -> tuple[Value, ...]:
        if how == "parameters":
            return (kinds.PARAMETER,)
        if not self.call.args:
            return (NOTHING,)
        first = self.call.args[0]
        given = self.inference.kinds(self.module, first.value if isinstance(first, ast.Starred) else first)
        if how == "arguments" and not isinstance(first, ast.Starred) and "dict" not in tags(given):
            return union(map(self.argument, range(len(self.call.args)))), given
        inside, head = union(map(kinds.contents, given)), union(map(kinds.first_item, given))
        inside = inside | union(map(self.argument, range(1, len(self.call.args))))
        return (inside - UNKNOWN | (kinds.MODULE if "unknown" in tags(inside) else NOTHING), *filter(None, [head]))

    def forward(self, kind: Kind) -> Value:
        if isinstance(kind.ref, ClassInfo):
            method = kind.ref.method("forward")
            found = returned_kinds(self.inference, method) if method else UNKNOWN
            return found | LIKELY_TENSOR if "unknown" in tags(found) else found
        row = self.inference.table.get(kind.ref) if kind.ref else None
        if row is None or row.name in self.knowledge["containers"]:
            return LIKELY_TENSOR
        return kinds.RESULTS.get(row.returns, kinds.TENSOR)

    def external(self, dotted: str) -> Value:
        root = dotted.partition(".")[0]
        if found := self.known_function(dotted):
            return found
        tag = self.knowledge["libraries"].get(root)
        return kinds.of(tag) if tag else self.unknown_callee()

    def known_function(self, name: str) -> Value:
        rule = self.knowledge["functions"].get(name)
        if rule is None or rule in kinds.RESULTS:
            return kinds.RESULTS.get(rule, NOTHING)
        first = self.argument(0)
        match rule:
            case "argument":
                return first
            case "list_of" | "tuple_of" | "iterator_of":
                return kinds.container(rule.removesuffix("_of"), kinds.elements(first))
            case "dict_of":
                named = [self.inference.kinds(self.module, keyword.value) for keyword in self.call.keywords]
                given = first if self.call.args else NOTHING
                inside = [kinds.contents(k) if k.tag == "dict" else kinds.elements(kinds.contents(k), 1) for k in given]
                first_pairs = union(map(kinds.first_item, given))
                return kinds.container("dict", union(named + inside), *filter(None, [kinds.elements(first_pairs, 1)]))
            case "element":
                several = union(map(self.argument, range(len(self.call.args))))
                return several if len(self.call.args) > 1 and name != "next" else kinds.elements(first)
            case "range":
                return kinds.container("iterator", kinds.INT)
            case "iterable":
                return kinds.container("iterator", UNKNOWN)
            case "enumerate":
                return kinds.container("iterator", kinds.fixed_tuple(kinds.INT, kinds.elements(first)))
            case "zip":
                columns = [kinds.elements(self.argument(index)) for index in range(len(self.call.args))]
                starred = any(isinstance(item, ast.Starred) for item in self.call.args)
                return kinds.container("iterator", UNKNOWN if starred else kinds.fixed_tuple(*columns))
            case "super":
                info = self.inference.classes.around(self.module, self.call)
                return kinds.of("super", info) if info else UNKNOWN
            case "getattr":
                return kinds.MODULE | UNKNOWN if "api" in tags(first) else UNKNOWN
        return UNKNOWN

    def method(self, kind: Kind, name: str) -> Value:
        from porter.analysis.values.attributes import attribute_kinds

        table = self.inference.table
        if kind.tag == "super":
            inherited = kind.ref.method(name, inherited_only=True)
            return returned_kinds(self.inference, inherited) if inherited else self.unknown_callee()
        if isinstance(kind.ref, ClassInfo) and kind.ref.defines(name):
            return self.called(attribute_kinds(self.inference, self.module, self.call.func))  # type: ignore[arg-type]
        if kind.tag in ("dict", "list", "module") and kind.items and (found := self.container_method(kind, name)):
            return found
        if kind.tag == "module":
            row = table.member(MODULE, name)
            if row is None or name == "forward":
                return self.forward(kind) if row else self.unknown_callee()
            return Value({kind}) if row.returns == "self" else row_result(self.inference, row)
        if kind.tag == "instance" and isinstance(kind.ref, str) and (row := table.member(kind.ref, name)):
            return row_result(self.inference, row)
        if kind.tag == "tensor":
            row = table.member(TENSOR, name)
            if row and name == "size":
                return kinds.INT if self.call.args or self.call.keywords else kinds.SHAPE
            return row_result(self.inference, row) if row else UNKNOWN
        if kind.tag in ("array", "str"):
            return kinds.RESULTS[self.knowledge[f"{kind.tag}_methods"].get(name, kind.tag)]
        if kind.tag in ("other", "none"):
            return kinds.OTHER if kind.tag == "other" else NOTHING
        return self.unknown_receiver(name)

    def unknown_receiver(self, name: str) -> Value:
        table = self.inference.table
        on_tensor, on_module = table.member(TENSOR, name), table.member(MODULE, name)
        shared = name in self.knowledge["shared_names"] and not (name == "size" and self.call.args)
        if on_tensor and on_tensor.is_callable and not (shared or on_module):
            return self.method(kinds.make("tensor"), name)
        if on_module and not on_tensor:
            return self.method(kinds.make("module"), name) | UNKNOWN
        if on_tensor and any(keyword.arg in self.knowledge["torch_keywords"] for keyword in self.call.keywords):
            return self.method(kinds.make("tensor"), name)
        if name == "size":
            return kinds.SHAPE | UNKNOWN
        return UNKNOWN if on_tensor else self.unknown_callee()

    def container_method(self, kind: Kind, name: str) -> Value:
        inside = kinds.contents(kind)
        match name:
            case "values":
                return kinds.container("iterator", inside)
            case "items":
                return kinds.container("iterator", kinds.fixed_tuple(kinds.STR | UNKNOWN, inside))
            case "pop" | "get":
                return inside | (self.argument(1) if name == "get" else NOTHING)
            case "copy":
                return Value({kind})
        return NOTHING
