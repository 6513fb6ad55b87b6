"""Which calls of a model may become graphs, and the line that keeps one eager.

The port checks each call again when it runs, so this only has to find what is certain.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence

from porter.analysis.names.classes import Definition
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External
from porter.analysis.training.placement import loops_around
from porter.analysis.training.program import ImportedFiles
from porter.analysis.values import kinds
from porter.mapping import settings

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def _always_run(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Each node that no condition guards. A loop, as over layers, is taken to run."""
    for node in nodes:
        yield node
        match node:
            case ast.If(test) | ast.IfExp(test) | ast.Assert(test) | ast.BoolOp(values=[test, *_]):
                yield from _always_run([test])
            case ast.Match() | ast.ExceptHandler() | ast.Raise():
                pass
            case _ if not isinstance(node, _DEFINITIONS):
                yield from _always_run(ast.iter_child_nodes(node))
        if isinstance(node, ast.If) and any(isinstance(inner, ast.Return | ast.Continue) for inner in ast.walk(node)):
            return


class GraphCalls:
    def __init__(self, program: ImportedFiles) -> None:
        self._program = program
        self._inference = program.inference
        self._known = settings("compiling")

    def is_model_call(self, file: Module, call: ast.Call) -> bool:
        """A repeatable call of a whole model, from outside any model's own forward pass."""
        if not isinstance(call.func, ast.Name | ast.Attribute | ast.Subscript):
            return False
        if not self._may_repeat(file, call):
            return False
        owner = self._inference.classes.around(file, call)
        return not (owner and owner.is_module) and self._is_model(file, call.func)

    def _may_repeat(self, file: Module, call: ast.Call) -> bool:
        """Compiling does not pay for a model that is built for one call."""
        if loops_around(file, file.statement(call)):
            return True
        function = file.function(call)
        values = [binding.node for _, binding in self._program.bindings(file, call.func)]
        is_built_here = any(isinstance(node, ast.Call) and file.function(node) is function for node in values)
        return function is not None and not is_built_here

    def _is_model(self, file: Module, callee: ast.expr) -> bool:
        value = self._inference.kinds(file, callee)
        if layers := value.of(kinds.Layer):
            return any(not isinstance(one, kinds.StockLayer) or one.api in self._known["models"] for one in layers)
        uses = (use for name in self._known["model_methods"] for use in file.attributes_by_name.get(name, ()))
        return not value.is_proved and any(ast.unparse(use.value) == ast.unparse(callee) for use in uses)

    def feeds(self, backward: list[ast.Call]) -> list[tuple[Module, ast.Call]]:
        """The calls of models from which a backward pass's loss may come."""
        reached = self._program.reached(self._program.module, backward)
        return [(file, node) for file, node in reached if isinstance(node, ast.Call) and self.is_model_call(file, node)]

    def obstacle_of_call(self, file: Module, call: ast.Call) -> str | None:
        """In the model. Its arguments are computed outside the graph."""
        callee = self._callee(file, call)
        return self._second_derivative(file) or (callee and self._in_function(callee, set()))

    def obstacle_in(self, file: Module, statements: Sequence[ast.stmt]) -> str | None:
        return self._second_derivative(file) or self._in_code(file, list(statements), set())

    def _second_derivative(self, file: Module) -> str | None:
        for keyword in (keyword for call in file.scopes.calls for keyword in call.keywords):
            if keyword.arg == "create_graph" and ast.unparse(keyword.value) != "False":
                return f"{self._program.describe(file, keyword)} takes a second derivative"
        return None

    def _in_function(self, function: Definition, seen: set[ast.AST]) -> str | None:
        if function.node in seen or isinstance(function.node, ast.Lambda):
            return None
        seen.add(function.node)
        return self._in_code(function.module, function.node.body, seen)

    def _in_code(self, file: Module, statements: list[ast.stmt], seen: set[ast.AST]) -> str | None:
        for node in _always_run(statements):
            if deed := self._deed(file, node):
                return f"{self._program.describe(file, node)} {deed}"
            callee = self._callee(file, node) if isinstance(node, ast.Call) else None
            if callee and (obstacle := self._in_function(callee, seen)):
                return obstacle
        return None

    def _callee(self, file: Module, call: ast.Call) -> Definition | None:
        """The one function of the project that the call runs."""
        value = self._inference.kinds(file, call.func)
        match list(value.without(kinds.Unknown, kinds.Null)):
            case [kinds.OwnFunction(definition)]:
                return definition
            case [kinds.OwnLayer(cls=cls), *others] if all(getattr(other, "cls", None) is cls for other in others):
                return cls.method("forward")
        return None

    def _deed(self, file: Module, node: ast.AST) -> str | None:
        match node:
            case ast.Attribute(_, name, ast.Store()) | ast.Subscript(ast.Attribute(_, name), _, ast.Store()):
                return f"assigns to `{name}`"
            case ast.Global([name, *_]) | ast.Nonlocal([name, *_]):
                return f"assigns to `{name}`"
            case ast.If(test) | ast.IfExp(test) | ast.While(test) if self._is_tensor(file, test):
                return "branches on a tensor's value"
            case ast.Call():
                return self._deed_of_call(file, node)
        return None

    def _deed_of_call(self, file: Module, call: ast.Call) -> str | None:
        target = self._program.names.target(file, call.func)
        if isinstance(target, External) and target.name.startswith(tuple(self._known["impure_packages"])):
            return f"calls `{target.name}`, which a graph would call only once"
        match call.func:
            case ast.Name(name) if target is None and name in self._known["effects"]:
                return f"calls `{name}`"
            case ast.Attribute(owner, name) if name in self._known["host_reads"] and self._may_be_tensor(file, owner):
                return f"needs a tensor's value in Python, with `.{name}()`"
            case ast.Attribute(ast.Attribute(_, held), name) if name in self._known["changing_methods"]:
                return f"changes `{held}`"
        return None

    def _is_tensor(self, file: Module, node: ast.expr) -> bool:
        return self._inference.kinds(file, node).likely(kinds.Tensor)

    def _may_be_tensor(self, file: Module, node: ast.expr) -> bool:
        return self._inference.kinds(file, node).may_be(kinds.Tensor)
