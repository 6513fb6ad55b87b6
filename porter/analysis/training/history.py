"""Whether a value may have been computed from a parameter. `value_and_grad` takes such a value for a constant."""

import ast
import sys
from collections.abc import Callable, Hashable, Iterable
from enum import IntEnum

from porter.analysis.names.bindings import Binding, Function, Origin
from porter.analysis.names.classes import Definition, decorator_names, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Names, Package
from porter.analysis.training.knowledge import is_tensor_member, knowledge
from porter.analysis.training.program import UNSEEN, ImportedFiles, Place, stored_value
from porter.analysis.values import kinds
from porter.analysis.values.calls import returned_values
from porter.mapping import settings
from porter.mapping.schema import TENSOR

_NO_TENSOR = (kinds.Number, kinds.Str, kinds.Null, kinds.DtypeObject, kinds.DeviceObject, kinds.Array)
_GIVING_ELEMENTS = ("__iter__", "__next__", "__getitem__")


class Level(IntEnum):
    DATA = 0  # no gradient is involved
    HOLDER = 1  # a parameter, or something that holds some
    HISTORY = 2  # computed from a parameter, or there is no telling


def _highest(levels: Iterable[Level]) -> Level:
    return max(levels, default=Level.DATA)


def gradient_block(names: Names, module: Module, node: ast.AST) -> ast.AST | None:
    """The `with torch.no_grad()` or the function so decorated that the node runs in."""
    for outer in module.ancestors(node):
        for manager in _managers(outer):
            callee = manager.func if isinstance(manager, ast.Call) else manager
            name = names.api(module, callee) or ""
            row = names.table.get(name)
            has_arguments = isinstance(manager, ast.Call) and manager.args
            if row and row.name in knowledge().without_gradients and not has_arguments:
                return outer
            if "grad" in name:  # such as `enable_grad`, or a mode that an argument chooses
                return None
        if isinstance(outer, Function):
            break
    return None


def _managers(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.With):
        return [item.context_expr for item in node.items]
    return getattr(node, "decorator_list", [])


class _RisingLevels:
    """Values may depend on each other in a circle, so levels start low and rise until nothing changes."""

    def __init__(self) -> None:
        self._levels: dict[Hashable, Level] = {}
        self._final: set[Hashable] = set()
        self._visited: set[Hashable] = set()
        self._rose = False

    def settle(self, compute: Callable[[], Level]) -> Level:
        while True:
            self._visited = set()
            self._rose = False
            level = compute()
            if not self._rose:
                self._final |= self._visited
                return level

    def once_a_round(self, key: Hashable, compute: Callable[[], Level]) -> Level:
        if key not in self._visited and key not in self._final:
            self._visited.add(key)
            level = compute()
            if level > self._levels.get(key, Level.DATA):
                self._levels[key] = level
                self._rose = True
        return self._levels.get(key, Level.DATA)


class History:
    def __init__(self, program: ImportedFiles) -> None:
        self._program = program
        self._inference = program.inference
        self._kinds = program.inference.kinds
        self._names = program.names
        self._levels = _RisingLevels()

    def of(self, module: Module, node: ast.AST) -> Level:
        return self._levels.settle(lambda: self._level(module, node))

    def of_stored(self, module: Module, node: ast.Attribute) -> Level:
        """Of whatever the project keeps in this attribute."""
        return self._levels.settle(lambda: self._kept(module, node))

    def _among(self, places: Iterable[Place]) -> Level:
        return _highest(self._level(module, node) for module, node in places)

    def _level_of_any(self, module: Module, nodes: Iterable[ast.AST]) -> Level:
        return _highest(self._level(module, node) for node in nodes)

    def _is_without_gradients(self, module: Module, node: ast.AST) -> bool:
        return gradient_block(self._names, module, node) is not None

    def _computed(self, module: Module, node: ast.AST, operands: Level) -> Level:
        """The result of an operation."""
        if operands is Level.HOLDER:
            return Level.DATA if self._is_without_gradients(module, node) else Level.HISTORY
        return operands

    # Expressions

    def _level(self, module: Module, node: ast.AST) -> Level:
        if not isinstance(node, ast.expr):
            return Level.HISTORY
        value = self._kinds(module, node)
        if value.surely(*_NO_TENSOR):
            return Level.DATA
        match node:
            case ast.Constant() | ast.Slice() | ast.Compare() | ast.Lambda():
                return Level.DATA
            case ast.Name() | ast.Attribute():
                return self._named(module, node)
            case ast.Call():
                return self._levels.once_a_round(node, lambda: self._call(module, node))
            case ast.Subscript(whole):
                return self._part_of(module, node, whole)
            case ast.BinOp(left, _, right):
                operands = self._level_of_any(module, [left, right])
                joins_sequences = value.shows(kinds.Sequence) and not value.shows(kinds.Tensor)
                return operands if joins_sequences else self._computed(module, node, operands)
            case ast.UnaryOp(_, operand):
                return self._computed(module, node, self._level(module, operand))
            case ast.Starred(inner) | ast.NamedExpr(_, inner) | ast.DictComp(_, inner):
                return self._level(module, inner)
            case ast.ListComp(element) | ast.SetComp(element) | ast.GeneratorExp(element):
                return self._level(module, element)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items) | ast.BoolOp(_, items) | ast.Dict(_, items):
                return self._level_of_any(module, items)
            case ast.IfExp(_, body, otherwise):
                return self._level_of_any(module, [body, otherwise])
        return Level.HISTORY

    def _part_of(self, module: Module, node: ast.AST, whole: ast.expr) -> Level:
        """Indexing a tensor is an operation; indexing a container is not."""
        level = self._level(module, whole)
        if self._kinds(module, whole).shows(kinds.Tensor):
            return self._computed(module, node, level)
        return level

    def _named(self, module: Module, node: ast.Name | ast.Attribute) -> Level:
        if isinstance(self._names.target(module, node), External | Package):
            return Level.DATA
        bindings = self._program.bindings(module, node)
        if bindings or isinstance(node, ast.Name):
            return _highest(self._binding(file, binding) for file, binding in bindings)
        return self._attribute(module, node)

    def _attribute(self, module: Module, node: ast.Attribute) -> Level:
        owners = self._kinds(module, node.value)
        if node.attr in knowledge().detaching and not owners.shows(kinds.Own):
            return Level.DATA
        owner = self._level(module, node.value)
        if node.attr in knowledge().computed_attributes:
            return self._computed(module, node, owner)
        kept = self._kept(module, node)
        if self._kinds(module, node).shows(kinds.Parameter):
            return max(owner, kept, Level.HOLDER)
        is_set_by_project = all(isinstance(kind, kinds.Own) and kind.cls.defines(node.attr) for kind in owners)
        if is_set_by_project and owner is Level.HOLDER:  # a model's plain attribute holds only what was put there
            return kept
        return max(owner, kept)

    def _kept(self, module: Module, node: ast.Attribute) -> Level:
        name = node.attr
        owner = self._program.owner(module, node)
        if name in knowledge().detaching and owner is None:
            return Level.DATA

        def compute() -> Level:
            methods = (Definition(file, method) for file, method in self._program.methods[name])
            properties = [method for method in methods if "property" in decorator_names(method.node)]
            return max(
                self._among(self._program.stored(module, node)),
                _highest(self._put_into(file, use) for file, use in self._program.attributes(name, owner)),
                _highest(map(self._returned, properties)),
            )

        return self._levels.once_a_round((name, owner), compute)

    # Variables

    def _binding(self, module: Module, binding: Binding) -> Level:
        def compute() -> Level:
            return max(self._bound(module, binding), self._added_later(module, binding))

        return self._levels.once_a_round(binding, compute)

    def _bound(self, module: Module, binding: Binding) -> Level:
        if binding.origin is Origin.VALUE:
            return self._assigned(module, binding)
        match binding.node:
            case ast.AnnAssign(value=value):
                return self._level(module, value) if value else Level.DATA
            case ast.AugAssign(target, _, value):
                operands = self._level_of_any(module, [target, value])
                extends_list = self._kinds(module, target).shows(kinds.List)
                return operands if extends_list else self._computed(module, binding.node, operands)
            case ast.arg() as parameter:
                return self._parameter(module, parameter)
            case ast.withitem(manager):
                return self._level(module, manager)
        return Level.DATA if binding.origin in (Origin.DEFINITION, Origin.IMPORT) else Level.HISTORY

    def _assigned(self, module: Module, binding: Binding) -> Level:
        if parts := self._program.unpacked(module, binding.node, binding.path):
            return self._among(parts)
        whole = self._level(module, binding.node)
        unpacks_tensor = self._kinds(module, binding.node).likely(kinds.Tensor)
        return self._computed(module, binding.node, whole) if unpacks_tensor else whole

    def _is_in_layer_constructor(self, module: Module, node: ast.AST) -> bool:
        owner = self._inference.classes.around(module, node)
        return bool(owner and owner.is_module and getattr(module.function(node), "name", "") == "__init__")

    def _parameter(self, module: Module, parameter: ast.arg) -> Level:
        function = module.function(parameter)
        assert function is not None
        if parameter is receiver_of(module, function):
            owner = self._inference.classes.around(module, function)
            return Level.HOLDER if owner and owner.is_module else Level.DATA
        passed = self._program.arguments(module, parameter)
        # Layers are often built through a variable, as in `block(width)`. They get sizes and other layers that way.
        if UNSEEN in passed and not self._is_in_layer_constructor(module, parameter):
            # The command line's options also reach a worker through `spawn`.
            if not self._inference.binding(module, module.scopes.stored[parameter]).likely(kinds.ParsedOptions):
                return Level.HISTORY
        return self._among(filter(None, passed))

    def _added_later(self, module: Module, binding: Binding) -> Level:
        def compute() -> Level:
            return _highest(self._put_into(module, use) for use in binding.uses)

        return self._levels.once_a_round(("added", binding), compute)

    def _put_into(self, module: Module, use: ast.AST) -> Level:
        """What this use of a container or a tensor adds to it, under its own name or another."""
        part, outer = use, module.parents[use]
        while isinstance(outer, ast.Subscript) and outer.value is part:
            if isinstance(outer.ctx, ast.Store):
                level = self._level(module, stored_value(module, outer))
                is_tensor = self._kinds(module, use).shows(kinds.Tensor)
                return self._computed(module, use, level) if is_tensor else level
            part, outer = outer, module.parents[outer]
        if isinstance(outer, ast.Attribute) and (call := module.call_of(outer)):
            if outer.attr in knowledge().adding_methods and isinstance(module.parents[call], ast.Expr):
                return self._arguments(module, call)
            if outer.attr.endswith("_") and self._inference.table.member(TENSOR, outer.attr):
                return self._computed(module, use, self._arguments(module, call))
        if isinstance(outer, ast.Assign) and (alias := module.scopes.stored.get(outer.targets[0])):
            return self._added_later(module, alias)
        taker = module.call_taking(part)
        if taker and self._kinds(module, use).shows(kinds.List, kinds.Dict):
            return self._added_by_callee(module, taker, part)
        return Level.DATA

    def _added_by_callee(self, module: Module, call: ast.Call, container: ast.AST) -> Level:
        levels = []
        for callee in self._kinds(module, call.func).of(kinds.OwnFunction):
            file, function = callee.definition
            for parameter in function.args.args:
                if (module, container) in self._program.arguments(file, parameter):
                    levels.append(self._added_later(file, file.scopes.stored[parameter]))
        return _highest(levels)

    # Calls

    def _arguments(self, module: Module, call: ast.Call) -> Level:
        return self._level_of_any(module, [*call.args, *(keyword.value for keyword in call.keywords)])

    def _is_given(self, module: Module, call: ast.Call, kind: type[kinds.Kind]) -> bool:
        return any(self._kinds(module, argument).shows(kind) for argument in call.args)

    def _returned(self, definition: Definition) -> Level:
        def compute() -> Level:
            yields = (node for node in ast.walk(definition.node) if isinstance(node, ast.Yield | ast.YieldFrom))
            yielded = [node.value for node in yields if node.value]
            return self._level_of_any(definition.module, [*returned_values(definition), *yielded])

        return self._levels.once_a_round(("returned", definition.node), compute)

    def _call(self, module: Module, call: ast.Call) -> Level:
        target = self._names.target(module, call.func)
        if isinstance(target, External):
            return self._external_call(module, call, target.name)
        if isinstance(call.func, ast.Name) and target is None:
            return self._external_call(module, call, call.func.id)
        callees = self._kinds(module, call.func)
        if callees.surely(kinds.OwnClass, kinds.OwnFunction, kinds.Api, kinds.Null):
            return _highest(self._call_of_known(module, call, callee) for callee in callees)
        if isinstance(call.func, ast.Attribute) and (level := self._method_call(module, call, call.func)) is not None:
            return level
        if self._builds_layer(module, call, callees):
            return max(Level.HOLDER, self._arguments(module, call))
        return Level.DATA if self._is_without_gradients(module, call) else Level.HISTORY

    def _builds_layer(self, module: Module, call: ast.Call, callees: kinds.Value) -> bool:
        """Through a variable, as in `block(width)`."""
        if callees.shows(kinds.Layer, kinds.OwnFunction) or self._is_given(module, call, kinds.Tensor):
            return False
        return callees.shows(kinds.OwnClass) or self._is_in_layer_constructor(module, call)

    def _call_of_known(self, module: Module, call: ast.Call, callee: kinds.Kind) -> Level:
        match callee:
            case kinds.Api(name):
                return self._external_call(module, call, name)
            case kinds.OwnFunction(definition):
                level = self._returned(definition)
                is_cut_off = level is Level.HISTORY and self._is_without_gradients(module, call)
                return Level.DATA if is_cut_off else level
            case kinds.OwnClass(cls=cls):
                elements = _highest(map(self._returned, filter(None, map(cls.method, _GIVING_ELEMENTS))))
                itself = Level.HOLDER if cls.is_module else Level.DATA
                return max(itself, elements, self._arguments(module, call))
        return Level.DATA

    def _method_call(self, module: Module, call: ast.Call, callee: ast.Attribute) -> Level | None:
        """None where the name means nothing here; it may be a layer."""
        name = callee.attr
        if name in knowledge().detaching:
            return Level.DATA
        receivers = self._kinds(module, callee.value)
        receiver = self._level(module, callee.value)
        own_methods = self._program.methods[name]
        if name in knowledge().module_methods and receiver is Level.HOLDER and not receivers.shows(kinds.Tensor):
            return receiver
        if name in knowledge().container_methods and not own_methods:
            return max(receiver, self._arguments(module, call))
        if own_methods and not receivers.surely(*_NO_TENSOR, kinds.Tensor, kinds.Other):
            level = _highest(self._returned(Definition(file, method)) for file, method in own_methods)
            return max(level, self._computed(module, call, receiver)) if is_tensor_member(name) else level
        if is_tensor_member(name) or receivers.surely(*_NO_TENSOR, kinds.Other, kinds.List, kinds.Dict):
            return self._computed(module, call, max(receiver, self._arguments(module, call)))
        return None

    def _external_call(self, module: Module, call: ast.Call, name: str) -> Level:
        if self._program.is_data_source(module, call):
            return Level.DATA
        is_torch = self._names.is_library(name)
        if is_torch:
            holds_parameters = self._kinds(module, call).shows(kinds.Layer, kinds.Instance, kinds.Parameter)
            if holds_parameters and not name.startswith("torch.distributions."):
                return Level.HOLDER
            if name.endswith("_like") or name in knowledge().copying:
                return Level.DATA
        arguments = self._arguments(module, call)
        if name in knowledge().passing:
            return arguments
        if self._is_given(module, call, kinds.OwnFunction):
            return Level.HISTORY  # map(embed, batches)
        if is_torch or _has_no_models(name):
            return self._computed(module, call, arguments)
        return max(arguments, Level.HOLDER)


def _has_no_models(name: str) -> bool:
    """A built-in, or a function of a library such as NumPy. Any other library may hand out a model."""
    package, dot, _ = name.partition(".")
    return not dot or package in sys.stdlib_module_names or package in settings("receivers")["libraries"]
