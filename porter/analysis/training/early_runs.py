"""Layers that run while their model is still being built: PyTorch's are in training mode by then, a Cell's are not."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from porter.analysis.names.bindings import Function
from porter.analysis.names.classes import Definition, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External
from porter.analysis.source.syntax import descendants
from porter.analysis.values import kinds
from porter.analysis.values.inference import Inference


def _calls_by_function(module: Module) -> dict[Function | None, list[ast.Call]]:
    if _calls_by_function not in module.facts:
        found = defaultdict(list)
        for call in module.scopes.calls:
            found[module.function(call)].append(call)
        module.facts[_calls_by_function] = found
    calls: dict[Function | None, list[ast.Call]] = module.facts[_calls_by_function]
    return calls


class EarlyRuns:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._functions: dict[Function, bool] = {}

    def in_function(self, module: Module, function: Function) -> Iterator[ast.expr]:
        """Its calls that run a layer, however far down, and its reads of `training`."""
        scopes = module.scopes
        scope = scopes.of[function]
        for index in scope.attributes:
            attribute = scopes.attributes[index]
            reads_mode = attribute.attr == "training" and isinstance(attribute.ctx, ast.Load)
            if reads_mode and module.function(attribute) is function:
                yield attribute
        for call in _calls_by_function(module).get(function, ()):
            if self._runs_a_layer(module, call):
                yield call

    def is_layer_call(self, module: Module, call: ast.Call) -> bool:
        return self._inference.kinds(module, call.func).likely(kinds.Layer, kinds.Null)

    def _runs_a_layer(self, module: Module, call: ast.Call) -> bool:
        if isinstance(self._inference.names.target(module, call.func), External):
            return False
        if self.is_layer_call(module, call) or getattr(call.func, "attr", "") == "forward":
            return True
        callees = self._inference.kinds(module, call.func).of(kinds.OwnFunction)
        definitions = [callee.definition for callee in callees] or self._own_method(module, call.func)
        return any(map(self._holds_a_run, definitions))

    def _own_method(self, module: Module, callee: ast.expr) -> list[Definition]:
        if not isinstance(callee, ast.Attribute):
            return []
        owners = self._inference.kinds(module, callee.value).of(kinds.OwnLayer)
        return [method for owner in owners if (method := owner.cls.method(callee.attr))]

    def _holds_a_run(self, definition: Definition) -> bool:
        module, function = definition
        if getattr(function, "name", "") == "__init__":  # which deals with its own
            return False
        if function not in self._functions:
            self._functions[function] = False  # recursion runs nothing new
            self._functions[function] = any(self.in_function(module, function))
        return self._functions[function]


def has_built_base(module: Module, init: ast.FunctionDef, node: ast.AST) -> bool:
    """Does the node stand after the call of `super().__init__`, before which a Cell has no mode?"""
    calls = [part for part in descendants(init) if isinstance(part, ast.Attribute) and part.attr == "__init__"]
    start = module.source.span(module.statement(node))[0]
    return receiver_of(module, init) is not None and any(module.source.span(call)[0] < start for call in calls)
