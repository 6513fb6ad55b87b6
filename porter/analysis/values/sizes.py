"""The numbers that may reach an argument, traced through variables, attributes of `self` and every caller."""

import ast
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from porter.analysis.names.bindings import Binding, Origin, unnarrowed
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Local
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.callers import default_of
from porter.analysis.values.inference import Inference
from porter.mapping import settings

_MAX_NUMBERS = 16  # the smallest are kept, since they are the ones that round down to 0
_MAX_DEPTH = 24  # steps from the argument; far more than real models need, and far less than Python's stack allows
_Arithmetic = Callable[..., float]
_OPERATORS: dict[type[ast.AST], _Arithmetic] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}
_TO_PYTHON: dict[str, _Arithmetic] = {
    "int": int,
    "float": float,
    "round": round,
    "floor": math.floor,
    "ceil": math.ceil,
}
_CHOICES: dict[str, _Arithmetic] = {"min": min, "max": max}


@dataclass(frozen=True)
class Numbers:
    """What the code shows; other values may come too. For a list, this is about its items."""

    shown: frozenset[float] = frozenset()
    may_be_numpy: bool = False  # it comes out of an object or a library that the project does not show


def _any_of(options: Iterable[Numbers]) -> Numbers:
    listed = list(options)
    shown = sorted({number for option in listed for number in option.shown})
    return Numbers(frozenset(shown[:_MAX_NUMBERS]), any(option.may_be_numpy for option in listed))


def _computed(function: _Arithmetic, operands: list[Numbers]) -> Numbers:
    results = []
    for numbers in itertools.product(*(operand.shown for operand in operands)):
        try:
            results.append(function(*numbers))
        except (ArithmeticError, TypeError, ValueError):  # then the program fails here too
            continue
    return _any_of([Numbers(frozenset(results), any(operand.may_be_numpy for operand in operands))])


def _item(node: ast.AST, index: int) -> ast.AST:
    """One item of a list that is written out; else the whole, which stands for any item."""
    if not isinstance(node, ast.List | ast.Tuple) or any(isinstance(item, ast.Starred) for item in node.elts):
        return node
    return node.elts[index] if 0 <= index < len(node.elts) else node


def is_named_like_settings(node: ast.AST) -> bool:
    """`config.text.width` and `self.args` are: such objects hold plain Python values, and no layers."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Name):
        if re.search(settings("layers")["settings_names"], last_name(node)):
            return True
        if isinstance(node, ast.Name):
            break
        node = node.value
    return False


class NumberTracer:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._known: dict[ast.AST | Binding, Numbers] = {}
        self._depth = 0

    def of(self, module: Module, node: ast.AST) -> Numbers:
        return self._remembered(node, lambda: self._trace(module, node))

    def _remembered(self, key: ast.AST | Binding, compute: Callable[[], Numbers]) -> Numbers:
        if key not in self._known and self._depth < _MAX_DEPTH:
            self._known[key] = Numbers()  # a value that depends on itself adds nothing
            self._depth += 1
            self._known[key] = compute()
            self._depth -= 1
        return self._known.get(key, Numbers())

    def _trace(self, module: Module, node: ast.AST) -> Numbers:
        match node:
            case ast.Constant(int() | float() as number):
                return Numbers(frozenset([number]))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _computed(_OPERATORS[type(sign)], [self.of(module, left), self.of(module, right)])
            case ast.IfExp(_, first, second):
                return _any_of([self.of(module, first), self.of(module, second)])
            case ast.List(items) | ast.Tuple(items):
                return _any_of(self.of(module, item) for item in items)
            case ast.Subscript(ast.Name() as container, ast.Constant(int() as index)):
                return self._indexed(module, container, index)
            case ast.Subscript(container):
                return self.of(module, container)
            case ast.Name():
                return self._variable(module, node)
            case ast.Attribute():
                return self._attribute(module, node)
            case ast.Call():
                return self._result(module, node)
        return Numbers()

    def _variable(self, module: Module, name: ast.Name) -> Numbers:
        target = self._inference.names.target(module, name)
        if isinstance(target, Local):
            return _any_of(self._bound(target.module, binding) for binding in unnarrowed(target.bindings))
        return _any_of(self._bound(module, binding) for binding in unnarrowed(module.scopes.reaching.get(name, ())))

    def _indexed(self, module: Module, container: ast.Name, index: int) -> Numbers:
        match unnarrowed(module.scopes.reaching.get(container, ())):
            case [binding] if binding.origin is Origin.VALUE and not binding.path:
                return self.of(module, _item(binding.node, index))
        return self.of(module, container)

    def _bound(self, module: Module, binding: Binding) -> Numbers:
        node = binding.node
        if binding.origin is Origin.VALUE:
            for index in binding.path:
                node = _item(node, index)
            return self.of(module, node)
        if binding.origin is Origin.PARAMETER and isinstance(node, ast.arg):
            return self._remembered(binding, lambda: self._passed(module, node))
        if isinstance(node, ast.AnnAssign) and node.value:
            return self.of(module, node.value)
        return Numbers()

    def _passed(self, module: Module, parameter: ast.arg) -> Numbers:
        function = module.function(parameter)
        default = default_of(function, parameter) if function else None
        passed = [self.of(*place) for place in self._inference.callers.arguments(module, parameter).values]
        return _any_of([*passed, self.of(module, default)] if default else passed)

    def _attribute(self, module: Module, node: ast.Attribute) -> Numbers:
        owner = self._inference.kinds(module, node.value)
        lineage = [known for kind in owner.of(kinds.Own) for known in kind.cls.lineage]
        stored = [
            self.of(known.module, assignment.value)
            for known in lineage
            for use in known.self_attributes.get(node.attr, ())
            if isinstance(assignment := known.module.parents[use], ast.Assign) and use in assignment.targets
        ]
        if stored:
            return _any_of(stored)
        is_familiar = owner.shows(kinds.Layer, kinds.OwnClass) or node.attr in settings("layers")["plain_attributes"]
        return Numbers(may_be_numpy=not is_familiar and self._is_unexplained(module, node))

    def _is_unexplained(self, module: Module, node: ast.expr) -> bool:
        is_shown = self._inference.kinds(module, node).shows(kinds.Number, kinds.Container)
        return not is_shown and not is_named_like_settings(node)

    def _result(self, module: Module, call: ast.Call) -> Numbers:
        name = last_name(call.func)
        if name in _TO_PYTHON and len(call.args) == 1:
            return Numbers(_computed(_TO_PYTHON[name], [self.of(module, call.args[0])]).shown)
        if name in _CHOICES and isinstance(call.func, ast.Name) and len(call.args) <= 2:
            operands = [self.of(module, argument) for argument in call.args]
            return _computed(_CHOICES[name], operands)
        if self._inference.kinds(module, call.func).shows(kinds.Foreign):
            is_from_library = isinstance(call.func, ast.Attribute) or self._is_imported(module, call.func)
            return Numbers(may_be_numpy=is_from_library and self._is_unexplained(module, call))
        if isinstance(call.func, ast.Attribute):  # as in `frame.label.max()`
            return Numbers(may_be_numpy=self.of(module, call.func.value).may_be_numpy and name != "item")
        return Numbers()

    def _is_imported(self, module: Module, name: ast.expr) -> bool:
        return self._inference.names.target(module, name) is not None
