"""The statements of a training step that become its forward function, and the proof that they may."""

import ast

from porter.analysis.names.bindings import Function, Origin
from porter.analysis.names.modules import Module
from porter.analysis.names.regions import Region
from porter.analysis.source.syntax import last_name
from porter.analysis.training.history import History, Level
from porter.analysis.training.knowledge import is_tensor_member, knowledge
from porter.analysis.training.placement import loops_around
from porter.analysis.training.program import ImportedFiles
from porter.analysis.values import kinds


class NotLocal(Exception):
    """The message says why a step stays on the tape."""


class ForwardPasses:
    def __init__(self, program: ImportedFiles, history: History) -> None:
        self._program = program
        self._history = history
        self._module = program.module

    def region(self, statements: list[ast.stmt], loss: ast.expr) -> Region:
        """The shortest run that ends with the loss and takes in nothing computed from a parameter.

        `statements` are the step's block, up to and with the backward pass.
        """
        if isinstance(loss, ast.Name):
            statements = self._up_to_loss(statements[:-1], loss.id)
        for start in reversed(range(len(statements))):
            region = Region(self._module, statements[start:])
            computed = [name for name in region.inputs if self._has_history(self._module, name)]
            gives_loss = not isinstance(loss, ast.Name) or loss.id in region.assigned
            if gives_loss and not computed:
                if obstacle := region.obstacle():
                    raise NotLocal(obstacle)
                return region
        raise NotLocal(f"`{computed[0].id}` may have been computed from a parameter before the step")

    def _has_history(self, file: Module, node: ast.AST) -> bool:
        return self._history.of(file, node) is Level.HISTORY

    def _up_to_loss(self, statements: list[ast.stmt], loss: str) -> list[ast.stmt]:
        """Without the statements at the end that can as well run after the gradients are computed."""
        while statements and not any(self._may_affect_gradients(node, loss) for node in ast.walk(statements[-1])):
            statements = statements[:-1]
        if not statements or loss not in Region(self._module, statements).assigned:
            raise NotLocal(f"`{loss}` is computed outside the block")
        return statements

    def _may_affect_gradients(self, node: ast.AST, loss: str) -> bool:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                return name == loss
            case ast.Subscript(whole, _, ast.Store()):
                return not self._program.inference.kinds(self._module, whole).surely(
                    kinds.Dict, kinds.List, kinds.Array
                )
            case ast.Attribute(_, name):
                return name.endswith(("_", "_hook"))
        return False

    def arguments(self, forward: Region) -> list[str]:
        """The batch, and whatever the function both reads and assigns. It sees the rest from where it is defined."""
        has_value = forward.bound_before(forward.statements[0])
        found = [
            name.id
            for name in forward.inputs
            if name.id in forward.assigned or (name.id in has_value and self._is_batch(forward, name))
        ]
        return list(dict.fromkeys(found))

    def _is_batch(self, forward: Region, name: ast.Name) -> bool:
        """Data that gets a new value in each pass."""
        first = forward.statements[0]
        holder = next(iter(loops_around(self._module, first)), self._module.parents[first])
        if isinstance(holder, Function) or self._module.call_of(name):
            return False
        bindings = self._program.bindings(self._module, name)
        is_bound_inside = any(holder in self._module.ancestors(binding.node) for _, binding in bindings)
        return is_bound_inside and self._history.of(self._module, name) is Level.DATA

    def check_reached_code(self, forward: Region, arguments: list[str]) -> None:
        """The model and the functions that the step calls must not read an earlier result either."""
        for file, node in self._program.reached(self._module, forward.statements):
            if not isinstance(node, ast.Name | ast.Attribute):
                continue
            place = self._program.describe(file, node)
            if isinstance(node, ast.Attribute) and self._reads_kept_result(file, node):
                raise NotLocal(f"`.{node.attr}` at {place} may hold an earlier result")
            if node not in forward.nodes and self._is_of_outer_scope(file, node) and self._has_history(file, node):
                raise NotLocal(f"`{last_name(node)}` at {place} may hold an earlier result")
            if isinstance(node, ast.Name) and self._writes_to_tensor(file, node):
                is_input = node.id in arguments if node in forward.nodes else self._is_parameter(file, node)
                if is_input:
                    raise NotLocal(f"{place} may change an input, which value_and_grad forbids")

    def _reads_kept_result(self, file: Module, node: ast.Attribute) -> bool:
        if not isinstance(node.ctx, ast.Load) or self._program.names.target(file, node):
            return False
        if self._is_method_of_stock_value(file, node):
            return False
        return self._history.of_stored(file, node) is Level.HISTORY

    def _is_method_of_stock_value(self, file: Module, node: ast.Attribute) -> bool:
        """`x.sum()` does not read the `self.sum` of a meter: a result cannot be called."""
        is_stock_name = is_tensor_member(node.attr) or node.attr in knowledge().container_methods
        if not (is_stock_name and file.call_of(node)):
            return False
        return not self._program.inference.kinds(file, node.value).shows(kinds.Own)

    def _is_of_outer_scope(self, file: Module, node: ast.AST) -> bool:
        function = file.function(node)
        if function is None:
            return False
        homes = (binding.scope.node for _, binding in self._program.bindings(file, node))
        return any(isinstance(home, ast.Module | Function) and home is not function for home in homes)

    def _is_parameter(self, file: Module, name: ast.Name) -> bool:
        """Of a function."""
        return any(binding.origin is Origin.PARAMETER for _, binding in self._program.bindings(file, name))

    def _writes_to_tensor(self, file: Module, name: ast.Name) -> bool:
        """To one that is no weight."""
        if not _is_written_to(file, name):
            return False
        value = self._program.inference.kinds(file, name)
        return value.is_unknown or value.without(kinds.Parameter).shows(kinds.Tensor)


def _is_written_to(file: Module, name: ast.Name) -> bool:
    match file.parents[name]:
        case ast.AugAssign(target) | ast.Subscript(target, _, ast.Store()):
            return target is name
        case ast.Attribute(_, method):
            return method.endswith("_") and is_tensor_member(method)
    return False
