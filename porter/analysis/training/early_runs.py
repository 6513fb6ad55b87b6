"""Layers that run while their model is still being built: PyTorch's are in training mode by then, a Cell's are not."""

import ast
from collections.abc import Iterator

from porter.analysis.names.bindings import Function
from porter.analysis.names.classes import Definition, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import descendants
from porter.analysis.values import kinds
from porter.analysis.values.inference import Inference


class EarlyRuns:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._functions: dict[Function, bool] = {}

    def in_function(self, module: Module, function: Function) -> Iterator[ast.expr]:
        """Its calls that run a layer, however far down, and its reads of `training`."""
        pending: list[ast.AST] = list(ast.iter_child_nodes(function))
        while pending:
            node = pending.pop()
            if isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
                continue
            pending += ast.iter_child_nodes(node)
            if isinstance(node, ast.Call | ast.Attribute) and self._depends_on_mode(module, node):
                yield node

    def is_layer_call(self, module: Module, call: ast.Call) -> bool:
        return self._inference.kinds(module, call.func).likely(kinds.Layer, kinds.Null)

    def _depends_on_mode(self, module: Module, node: ast.Call | ast.Attribute) -> bool:
        if isinstance(node, ast.Attribute):
            return node.attr == "training" and isinstance(node.ctx, ast.Load)
        if self._inference.names.api(module, node.func):
            return False
        if self.is_layer_call(module, node) or getattr(node.func, "attr", "") == "forward":
            return True
        callees = self._inference.kinds(module, node.func).of(kinds.OwnFunction)
        definitions = [callee.definition for callee in callees] or self._own_method(module, node.func)
        return any(map(self._runs_layers, definitions))

    def _own_method(self, module: Module, callee: ast.expr) -> list[Definition]:
        if not isinstance(callee, ast.Attribute):
            return []
        owners = self._inference.kinds(module, callee.value).of(kinds.OwnLayer)
        return [method for owner in owners if (method := owner.cls.method(callee.attr))]

    def _runs_layers(self, definition: Definition) -> bool:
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
