"""Whether a tuple is a `torch.Size` or a plain one. In a port both are plain, so only the source can tell."""

import ast
from enum import Enum, auto

from porter.analysis.names.bindings import REST, Binding, Origin, unnarrowed
from porter.analysis.names.modules import Module
from porter.analysis.values import kinds
from porter.analysis.values.callers import default_of
from porter.analysis.values.calls import returned_values
from porter.analysis.values.inference import Inference


class TupleOrigin(Enum):
    SHAPE = auto()
    PLAIN = auto()
    UNKNOWN = auto()


def tuple_origin(inference: Inference, module: Module, node: ast.AST) -> TupleOrigin:
    found = _Tracer(inference).origins(module, node)
    return found.pop() if len(found) == 1 else TupleOrigin.UNKNOWN


class _Tracer:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._visited: set[Binding | ast.AST] = set()

    def origins(self, module: Module, node: ast.AST | None) -> set[TupleOrigin]:
        match node:
            case ast.Constant(None):
                return set()
            case ast.Tuple() | ast.Call(ast.Name("tuple")):
                return {TupleOrigin.PLAIN}
            case ast.Attribute(owner, "shape") | ast.Call(ast.Attribute(owner, "size"), [], []):
                return {self._of_shape(module, owner)}
            case ast.Subscript(whole, ast.Slice()):
                return self.origins(module, whole)
            case ast.BinOp(left, ast.Add(), right):
                sides = self.origins(module, left) | self.origins(module, right)
                return {TupleOrigin.SHAPE} if TupleOrigin.SHAPE in sides else sides
            case ast.IfExp(_, body, otherwise):
                return self.origins(module, body) | self.origins(module, otherwise)
            case ast.Name() if bindings := module.scopes.reaching.get(node):
                return {origin for binding in unnarrowed(bindings) for origin in self._of_binding(module, binding)}
            case ast.Attribute(ast.Name("self")):
                return self._of_own_attribute(module, node)
            case ast.Call():
                return self._of_call(module, node)
        return {self._by_kind(module, node)}

    def _of_shape(self, module: Module, owner: ast.expr) -> TupleOrigin:
        value = self._inference.kinds(module, owner)
        if value.likely(kinds.Array) or value.likely(kinds.Other):
            return TupleOrigin.PLAIN
        return TupleOrigin.UNKNOWN if value.shows(kinds.Array, kinds.Own) else TupleOrigin.SHAPE

    def _by_kind(self, module: Module, node: ast.AST | None) -> TupleOrigin:
        """Only a tuple that was written out has a known length."""
        is_written_out = node is not None and self._inference.kinds(module, node).surely(kinds.FixedTuple)
        return TupleOrigin.PLAIN if is_written_out else TupleOrigin.UNKNOWN

    def _of_all(self, module: Module, nodes: list[ast.expr | None]) -> set[TupleOrigin]:
        if not nodes:
            return {TupleOrigin.UNKNOWN}
        return {origin for node in nodes for origin in self.origins(module, node)}

    def _is_first_visit(self, key: Binding | ast.AST) -> bool:
        is_first = key not in self._visited
        self._visited.add(key)
        return is_first

    def _of_binding(self, module: Module, binding: Binding) -> set[TupleOrigin]:
        if not self._is_first_visit(binding):
            return set()
        if isinstance(binding.node, ast.arg):
            return self._of_parameter(module, binding.node)
        if isinstance(binding.node, ast.AnnAssign):
            return self.origins(module, binding.node.value)
        if binding.origin is not Origin.VALUE:
            return {TupleOrigin.UNKNOWN}
        if not binding.path:
            return self.origins(module, binding.node)
        is_column = len(binding.path) == 1 and binding.path[0] != REST and _is_zip(binding.node)
        return {TupleOrigin.PLAIN if is_column else TupleOrigin.UNKNOWN}

    def _of_parameter(self, module: Module, parameter: ast.arg) -> set[TupleOrigin]:
        function = module.function(parameter)
        assert function is not None
        if parameter is function.args.vararg:
            return {TupleOrigin.PLAIN}
        passed = self._inference.callers.arguments(module, parameter)
        found = {origin for place in passed.values for origin in self.origins(place.module, place.node)}
        if not (passed.values and passed.is_complete_here):
            found.add(TupleOrigin.UNKNOWN)
        if default := default_of(function, parameter):
            found |= self.origins(module, default)
        return found

    def _of_own_attribute(self, module: Module, node: ast.Attribute) -> set[TupleOrigin]:
        if not self._is_first_visit(node):
            return set()
        values: list[ast.expr | None] = []
        for other in module.attributes_by_name[node.attr]:
            if isinstance(other.ctx, ast.Store):
                statement = module.parents[other]
                values.append(statement.value if isinstance(statement, ast.Assign) else None)
        return self._of_all(module, values)

    def _of_call(self, module: Module, call: ast.Call) -> set[TupleOrigin]:
        if self._inference.names.api(module, call.func) == "torch.Size":
            return {TupleOrigin.SHAPE}
        match list(self._inference.kinds(module, call.func)):
            case [kinds.OwnFunction(definition)] if self._is_first_visit(call):
                return self._of_all(definition.module, [*returned_values(definition)])
        return {self._by_kind(module, call)}


def _is_zip(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("list" | "tuple"), [inner]):
            return _is_zip(inner)
        case ast.Call(ast.Name("zip")):
            return True
    return False
