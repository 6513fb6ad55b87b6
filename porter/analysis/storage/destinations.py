"""Where the value of an expression ends up: nowhere, under other names, with the caller, or in something's keeping."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from porter.analysis.names.bindings import Binding
from porter.analysis.names.classes import Definition, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.storage.sharing import Sharing, operands_of
from porter.analysis.values import kinds


@dataclass(frozen=True)
class Destination:
    """The default is a value that is only read."""

    is_kept: bool = False
    is_returned: bool = False
    names: tuple[Binding, ...] = ()


MAX_NESTED_CALLS = 12  # deeper than models nest, and well within the recursion limit
READ = Destination()
KEPT = Destination(is_kept=True)
RETURNED = Destination(is_returned=True)


def passed_operands(function: Definition, call: ast.Call, parameter: ast.arg) -> tuple[ast.expr, ...]:
    """What the call may pass for the parameter."""
    spec = function.node.args
    is_spread = any(isinstance(item, ast.Starred) for item in call.args) or any(not k.arg for k in call.keywords)
    if is_spread or parameter in (spec.vararg, spec.kwarg):
        return operands_of(call)
    positional = [*spec.posonlyargs, *spec.args]
    if receiver_of(function.module, function.node):
        if call.args and ast.unparse(call.args[0]) == "self":  # `Base.forward(self, x)`
            return operands_of(call)
        positional = positional[1:]
    by_position = [value for known, value in zip(positional, call.args, strict=False) if known is parameter]
    return (*by_position, *(keyword.value for keyword in call.keywords if keyword.arg == parameter.arg))


def parameters_of(function: Definition) -> list[ast.arg]:
    spec = function.node.args
    return [*spec.posonlyargs, *spec.args, *spec.kwonlyargs, *filter(None, [spec.vararg, spec.kwarg])]


def _unpacked(target: ast.expr) -> Iterator[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from _unpacked(item)
    elif isinstance(target, ast.Starred):
        yield from _unpacked(target.value)
    else:
        yield target


class Destinations:
    def __init__(self, sharing: Sharing) -> None:
        self.sharing = sharing
        self._of_parameters: dict[ast.arg, Destination] = {}
        self._open_calls = 0

    def of(self, module: Module, node: ast.expr) -> Destination:
        """Follows the value outwards through views, containers and calls that hand it back."""
        while True:
            parent = module.parents[node]
            if isinstance(parent, ast.keyword):
                parent = module.parents[parent]
            elif isinstance(parent, ast.Attribute):
                parent = module.call_of(parent) or parent
            if not isinstance(parent, ast.expr):
                return self._in_statement(module, node, parent)
            if isinstance(parent, ast.Lambda):
                return RETURNED
            if not isinstance(getattr(parent, "ctx", ast.Load()), ast.Load):
                return READ
            step = self._in_expression(module, node, parent)
            if not step.is_returned or step.is_kept:
                return KEPT if step.is_kept else READ
            node = parent

    def _in_expression(self, module: Module, node: ast.expr, parent: ast.expr) -> Destination:
        """Here `is_returned` says that the value lives on in `parent`."""
        effect = self.sharing.effect(module, parent)
        is_kept, is_returned = node in effect.keeps, node in effect.shares
        for function in effect.runs:
            assert isinstance(parent, ast.Call)
            for parameter in parameters_of(function):
                if node in passed_operands(function, parent, parameter):
                    inside = self._of_parameter(function.module, parameter)
                    is_kept, is_returned = is_kept or inside.is_kept, is_returned or inside.is_returned
        return Destination(is_kept, is_returned)

    def _in_statement(self, module: Module, node: ast.expr, parent: ast.AST) -> Destination:
        match parent:
            case ast.Return():
                return RETURNED
            case ast.Assign(targets):
                return self._stored_in(module, targets)
            case ast.AnnAssign(target) | ast.For(target) | ast.AsyncFor(target) | ast.comprehension(target):
                is_test = node in getattr(parent, "ifs", ())
                return READ if is_test else self._stored_in(module, [target])
            case ast.AugAssign(target) if node is target:
                return self._stored_in(module, [target]) if isinstance(target, ast.Name) else READ
            case ast.AugAssign(_, _, value):
                is_list = self.sharing.inference.kinds(module, value).shows(kinds.Container)
                return KEPT if is_list else READ
            case ast.arguments() | ast.withitem() | ast.Match():
                return KEPT
        return READ

    def _stored_in(self, module: Module, targets: list[ast.expr]) -> Destination:
        names = []
        for target in (item for whole in targets for item in _unpacked(whole)):
            if isinstance(target, ast.Name):
                binding = module.scopes.stored[target]
                if module.function(target) and binding.scope is not self._scope_of(module, target):
                    return KEPT  # `global` or `nonlocal`
                names.append(binding)
            elif not self.copies_values(module, target):
                return KEPT
        return Destination(names=tuple(names))

    def _scope_of(self, module: Module, node: ast.AST) -> object:
        return next(module.scopes.of[outer] for outer in module.ancestors(node) if outer in module.scopes.of)

    def copies_values(self, module: Module, target: ast.expr) -> bool:
        """An item of a tensor takes the values; an item of a list takes the tensor itself."""
        if not isinstance(target, ast.Subscript):
            return False
        return self.sharing.inference.kinds(module, target.value).likely(kinds.Tensor, kinds.Array)

    def _of_parameter(self, module: Module, parameter: ast.arg) -> Destination:
        if parameter not in self._of_parameters:
            if self._open_calls == MAX_NESTED_CALLS:
                return KEPT
            self._of_parameters[parameter] = KEPT  # the safe answer, for a function that calls itself
            self._open_calls += 1
            self._of_parameters[parameter] = self._under_all_names(module, module.scopes.stored[parameter])
            self._open_calls -= 1
        return self._of_parameters[parameter]

    def _under_all_names(self, module: Module, start: Binding) -> Destination:
        bindings, seen, is_returned = [start], {start}, False
        for binding in bindings:
            for use in binding.uses:
                destination = self.of(module, use)
                if destination.is_kept or module.function(use) is not module.function(start.node):
                    return KEPT
                is_returned |= destination.is_returned
                bindings += [name for name in destination.names if name not in seen]
                seen.update(destination.names)
        return RETURNED if is_returned else READ
