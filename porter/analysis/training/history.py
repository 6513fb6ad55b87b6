"""Whether a value may have been computed from a parameter. `value_and_grad` takes such a value for a constant."""

import ast
import sys
from collections.abc import Callable, Hashable, Iterable
from enum import IntEnum

from porter.analysis.names.bindings import Binding, Function, Origin
from porter.analysis.names.classes import ClassInfo, Definition, decorator_names, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Names, Package
from porter.analysis.training.program import Place, Program, stored_value
from porter.analysis.values.calls import returned_values
from porter.analysis.values.kinds import Value, tags
from porter.mapping import settings
from porter.mapping.schema import TENSOR

_NO_TENSOR = {"int", "float", "bool", "str", "none", "dtype", "device", "array"}


class Level(IntEnum):
    DATA = 0  # no gradient is involved
    HOLDER = 1  # a parameter, or something that holds some
    HISTORY = 2  # computed from a parameter, or there is no telling


def _highest(levels: Iterable[Level]) -> Level:
    return max(levels, default=Level.DATA)


def gradient_block(names: Names, module: Module, node: ast.AST) -> ast.AST | None:
    """The `with torch.no_grad()` or the function so decorated that the node runs in."""
    for outer in module.ancestors(node):
        managers = [item.context_expr for item in outer.items] if isinstance(outer, ast.With) else []
        for manager in managers + getattr(outer, "decorator_list", []):
            name = names.api(module, getattr(manager, "func", manager)) or ""
            row = names.table.get(name)
            if row and row.name in settings("training")["without_gradients"] and not getattr(manager, "args", None):
                return outer
            if "grad" in name:
                return None
        if isinstance(outer, Function):
            break
    return None


class History:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.inference = program.inference
        self.names = program.names
        self.knowledge = settings("training")
        self._known: dict[Hashable, Level] = {}
        self._final: set[Hashable] = set()
        self._seen: set[Hashable] = set()
        self._rose = False

    def of(self, module: Module, node: ast.AST) -> Level:
        return self._settled(lambda: self._level(module, node))

    def of_stored(self, module: Module, node: ast.Attribute) -> Level:
        """Of whatever the project keeps in this attribute."""
        return self._settled(lambda: self._kept(module, node))

    def _settled(self, compute: Callable[[], Level]) -> Level:
        """Values may depend on each other in a circle, so levels start low and rise until nothing changes."""
        while True:
            self._seen, self._rose = set(), False
            level = compute()
            if not self._rose:
                self._final |= self._seen
                return level

    def _once(self, key: Hashable, compute: Callable[[], Level]) -> Level:
        if key not in self._seen and key not in self._final:
            self._seen.add(key)
            if (level := compute()) > self._known.get(key, Level.DATA):
                self._known[key], self._rose = level, True
        return self._known.get(key, Level.DATA)

    def _all(self, places: Iterable[Place]) -> Level:
        return _highest(self._level(module, node) for module, node in places)

    def _computed(self, module: Module, node: ast.AST, operands: Level) -> Level:
        is_constant = operands is Level.DATA or (operands is Level.HOLDER and gradient_block(self.names, module, node))
        return Level.DATA if is_constant else Level.HISTORY

    def _level(self, module: Module, node: ast.AST) -> Level:
        def of(*inner: ast.AST | None) -> Level:
            return self._all((module, one) for one in inner if one)

        if not isinstance(node, ast.expr):
            return Level.HISTORY
        found = tags(self.inference.kinds(module, node))
        if found <= _NO_TENSOR or isinstance(node, ast.Compare | ast.Lambda):
            return Level.DATA
        match node:
            case ast.Name() | ast.Attribute():
                return self._named(module, node)
            case ast.Call():
                return self._once(node, lambda: self._call(module, node))
            case ast.Subscript(value):
                is_slice = "tensor" in tags(self.inference.kinds(module, value))
                return self._computed(module, node, of(value)) if is_slice else of(value)
            case ast.BinOp(left, _, right):
                is_joining = found & {"list", "tuple"} and "tensor" not in found
                return of(left, right) if is_joining else self._computed(module, node, of(left, right))
            case ast.UnaryOp(_, value):
                return self._computed(module, node, of(value))
            case ast.Starred(value) | ast.NamedExpr(_, value) | ast.DictComp(_, value):
                return of(value)
            case ast.ListComp(value) | ast.SetComp(value) | ast.GeneratorExp(value):
                return of(value)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items) | ast.BoolOp(_, items) | ast.Dict(_, items):
                return of(*items)
            case ast.IfExp(_, body, otherwise):
                return of(body, otherwise)
            case ast.Constant() | ast.Slice():
                return Level.DATA
        return Level.HISTORY

    def _named(self, module: Module, node: ast.Name | ast.Attribute) -> Level:
        if isinstance(self.names.target(module, node), External | Package):
            return Level.DATA
        bindings = self.program.bindings(module, node)
        if bindings or isinstance(node, ast.Name):
            return _highest(self._binding(file, binding) for file, binding in bindings)
        owners = self.inference.kinds(module, node.value)
        if node.attr in self.knowledge["detaching"] and not any(isinstance(k.ref, ClassInfo) for k in owners):
            return Level.DATA
        owner = self._level(module, node.value)
        if node.attr in ("T", "mT", "real", "imag"):
            return self._computed(module, node, owner)
        is_own = all(isinstance(kind.ref, ClassInfo) and kind.ref.defines(node.attr) for kind in owners)
        is_parameter = any(kind.ref == "parameter" for kind in self.inference.kinds(module, node))
        inherited = Level.DATA if is_own and owner is Level.HOLDER and not is_parameter else owner
        return max(inherited, self._kept(module, node), Level.HOLDER if is_parameter else Level.DATA)

    def _kept(self, module: Module, node: ast.Attribute) -> Level:
        name, owner = node.attr, self.program.owner(module, node)

        def compute() -> Level:
            properties = [one for one in self.program.methods[name] if "property" in decorator_names(one[1])]
            return max(
                self._all(self.program.stored(module, node)),
                _highest(self._put_into(file, use) for file, use in self.program.attributes(name, owner)),
                _highest(self._returned(Definition(*method)) for method in properties),
            )

        is_a_tensors_own = name in self.knowledge["detaching"] and owner is None
        return Level.DATA if is_a_tensors_own else self._once((name, owner), compute)

    def _binding(self, module: Module, binding: Binding) -> Level:
        def compute() -> Level:
            return max(self._bound(module, binding), self._changes(module, binding))

        return self._once(binding, compute)

    def _bound(self, module: Module, binding: Binding) -> Level:
        match binding.origin, binding.node:
            case Origin.VALUE, node:
                if parts := self.program.unpacked(module, node, binding.path):
                    return self._all(parts)
                is_slice = binding.path and tags(self.inference.kinds(module, node)) - {"unknown"} == {"tensor"}
                return (
                    self._computed(module, node, self._level(module, node)) if is_slice else self._level(module, node)
                )
            case _, ast.AnnAssign(value=value):
                return self._level(module, value) if value else Level.DATA
            case _, ast.AugAssign(target, _, value) as node:
                operands = max(self._level(module, target), self._level(module, value))
                is_list = "list" in tags(self.inference.kinds(module, target))
                return operands if is_list else self._computed(module, node, operands)
            case _, ast.arg() as parameter:
                return self._parameter(module, parameter)
            case _, ast.withitem(manager):
                return self._level(module, manager)
            case Origin.DEFINITION | Origin.IMPORT, _:
                return Level.DATA
        return Level.HISTORY

    def _builds_a_module(self, module: Module, node: ast.AST) -> bool:
        owner = self.inference.classes.around(module, node)
        return bool(owner and owner.is_module and getattr(module.function(node), "name", "") == "__init__")

    def _parameter(self, module: Module, parameter: ast.arg) -> Level:
        function = module.function(parameter)
        assert function is not None
        if parameter is receiver_of(module, function):
            owner = self.inference.classes.around(module, function)
            return Level.HOLDER if owner and owner.is_module else Level.DATA
        passed = self.program.arguments(module, parameter)
        # Layers are often built through a variable, as in `block(width)`. They get sizes and other layers that way.
        unseen = Level.DATA if None not in passed or self._builds_a_module(module, parameter) else Level.HISTORY
        return max(unseen, self._all(filter(None, passed)))

    def _changes(self, module: Module, binding: Binding) -> Level:
        return self._once(("changes", binding), lambda: _highest(self._put_into(module, use) for use in binding.uses))

    def _put_into(self, module: Module, use: ast.AST) -> Level:
        """What this use of a container or a tensor adds to it, under its own name or another."""
        node, outer = use, module.parents[use]
        while isinstance(outer, ast.Subscript) and outer.value is node:
            if isinstance(outer.ctx, ast.Store):
                level = self._level(module, stored_value(module, outer))
                is_tensor = "tensor" in tags(self.inference.kinds(module, use))
                return self._computed(module, use, level) if is_tensor else level
            node, outer = outer, module.parents[outer]
        if isinstance(outer, ast.Attribute) and (call := module.call_of(outer)):
            if outer.attr in self.knowledge["adding_methods"] and isinstance(module.parents[call], ast.Expr):
                return self._given(module, call)
            if outer.attr.endswith("_") and self.inference.table.member(TENSOR, outer.attr):
                return self._computed(module, use, self._given(module, call))
        if isinstance(outer, ast.Assign) and (alias := module.scopes.stored.get(outer.targets[0])):
            return self._changes(module, alias)
        taker = module.call_taking(node)
        if taker and tags(self.inference.kinds(module, use)) & {"list", "dict"}:
            callees = [kind.ref for kind in self.inference.kinds(module, taker.func) if kind.tag == "function"]
            parameters = [(file, arg) for file, function in callees for arg in function.args.args]
            taking = [(f, arg) for f, arg in parameters if (module, node) in self.program.arguments(f, arg)]
            return _highest(self._changes(file, file.scopes.stored[arg]) for file, arg in taking)
        return Level.DATA

    def _given(self, module: Module, call: ast.Call) -> Level:
        return self._all((module, value) for value in [*call.args, *(keyword.value for keyword in call.keywords)])

    def _returned(self, definition: Definition) -> Level:
        def compute() -> Level:
            module, function = definition
            yields = [n.value for n in ast.walk(function) if isinstance(n, ast.Yield | ast.YieldFrom) and n.value]
            return self._all((module, value) for value in returned_values(definition) + yields)

        return self._once(("returns", definition.node), compute)

    def _call(self, module: Module, call: ast.Call) -> Level:
        target = self.names.target(module, call.func)
        if isinstance(target, External):
            return self._external(module, call, target.name)
        if isinstance(call.func, ast.Name) and target is None:
            return self._external(module, call, call.func.id)
        callees = self.inference.kinds(module, call.func)
        if tags(callees) - {"none"} <= {"class", "function", "api"}:
            return self._defined(module, call, callees)
        if isinstance(call.func, ast.Attribute) and (level := self._method(module, call, call.func)) is not None:
            return level
        takes_tensor = any("tensor" in tags(self.inference.kinds(module, value)) for value in call.args)
        builds = "class" in tags(callees) or self._builds_a_module(module, call)
        if builds and not tags(callees) & {"module", "function"} and not takes_tensor:
            return max(Level.HOLDER, self._given(module, call))  # `block(width)`
        return Level.DATA if gradient_block(self.names, module, call) else Level.HISTORY

    def _defined(self, module: Module, call: ast.Call, callees: Value) -> Level:
        levels = []
        for kind in callees:
            if kind.tag == "api":
                levels.append(self._external(module, call, kind.ref))
            elif kind.tag == "function":
                level = self._returned(kind.ref)
                levels.append(
                    Level.DATA if level is Level.HISTORY and gradient_block(self.names, module, call) else level
                )
            elif kind.tag == "class":
                elements = filter(None, map(kind.ref.method, ("__iter__", "__next__", "__getitem__")))
                levels += [self._given(module, call), *map(self._returned, elements)]
                levels += [Level.HOLDER] * kind.ref.is_module
        return _highest(levels)

    def _method(self, module: Module, call: ast.Call, callee: ast.Attribute) -> Level | None:
        name, owners = callee.attr, tags(self.inference.kinds(module, callee.value))
        if name in self.knowledge["detaching"]:
            return Level.DATA
        owner = self._level(module, callee.value)
        if name in self.knowledge["module_methods"] and "tensor" not in owners and owner is Level.HOLDER:
            return owner
        if name in self.knowledge["container_methods"] and not self.program.methods[name]:
            return max(owner, self._given(module, call))
        if self.program.methods[name] and not owners <= _NO_TENSOR | {"tensor", "other"}:
            own = _highest(self._returned(Definition(*method)) for method in self.program.methods[name])
            return max(own, self._computed(module, call, owner) if name in settings("tensor")["members"] else own)
        if name in settings("tensor")["members"] or owners <= _NO_TENSOR | {"other", "list", "dict"}:
            return self._computed(module, call, max(owner, self._given(module, call)))
        return None

    def _external(self, module: Module, call: ast.Call, name: str) -> Level:
        if self.program.is_data_source(module, call):
            return Level.DATA
        results = self.inference.kinds(module, call)
        if self.names.is_library(name):
            holds = any(kind.tag in ("module", "instance") or kind.ref == "parameter" for kind in results)
            if holds and not name.startswith("torch.distributions."):
                return Level.HOLDER
            if name.endswith("_like") or name in self.knowledge["copying"]:
                return Level.DATA
        given, root = self._given(module, call), name.partition(".")[0]
        if name in self.knowledge["passing"]:
            return given
        if any(tags(self.inference.kinds(module, value)) & {"function"} for value in call.args):
            return Level.HISTORY  # map(embed, batches)
        is_plain = "." not in name or root in sys.stdlib_module_names or root in settings("receivers")["libraries"]
        return (
            self._computed(module, call, given) if is_plain or self.names.is_library(name) else max(given, Level.HOLDER)
        )
