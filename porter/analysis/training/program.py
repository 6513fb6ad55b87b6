"""A file together with the project's files that it imports: where a value may be set, passed or built.

Attributes and methods are matched by name alone, so every answer errs towards too many places.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from porter.analysis.names.bindings import Binding, Function, Origin, unnarrowed
from porter.analysis.names.classes import ClassInfo, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Local
from porter.analysis.source.syntax import last_name
from porter.analysis.values.calls import returned_values
from porter.analysis.values.import_graph import imported_paths
from porter.analysis.values.inference import Inference
from porter.analysis.values.kinds import Kind
from porter.analysis.values.parameters import default_of, passed_values
from porter.mapping import settings

Place = tuple[Module, ast.AST]


def stored_value(module: Module, target: ast.AST) -> ast.AST:
    """What is assigned to a target, or what that is taken out of; the target itself if there is no telling."""
    for outer in module.ancestors(target):
        match outer:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if target in targets:
                is_paired = not any(isinstance(item, ast.Starred) for item in targets + values)
                return values[targets.index(target)] if is_paired and len(values) == len(targets) else outer.value
            case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.For(iter=value):
                return value
            case ast.AnnAssign(value=value):
                return value or ast.Constant(None)
            case ast.Delete():
                return ast.Constant(None)
            case ast.stmt():
                break
    return module.statement(target)


class Program:
    def __init__(self, inference: Inference, module: Module) -> None:
        self.inference = inference
        self.names = inference.names
        self.files = [
            module,
            *filter(None, map(self.names.load, imported_paths(self.names, module, module.scopes.imports))),
        ]

    def owner(self, module: Module, node: ast.Attribute) -> ClassInfo | None:
        """The class of `self` in `self.name`."""
        info = self.inference.classes.around(module, node)
        return info if info and node in info.self_attributes.get(node.attr, ()) else None

    def attributes(self, name: str, owner: ClassInfo | None = None) -> list[tuple[Module, ast.Attribute]]:
        """With an `owner`, without the `self.name` of classes that no object shares with it."""
        found = [(file, node) for file in self.files for node in file.attributes_by_name.get(name, ())]
        if owner is None:
            return found
        classes = [info for file in self.files for info in self.inference.classes.defined_in(file)]
        related = {None, *(known for info in classes if owner in info.lineage for known in info.lineage)}
        return [place for place in found if self.owner(*place) in related]

    @cached_property
    def calls(self) -> dict[str, list[tuple[Module, ast.Call]]]:
        found = defaultdict(list)
        for file in self.files:
            for call in file.scopes.calls:
                found[last_name(call.func)].append((file, call))
        return found

    @cached_property
    def methods(self) -> dict[str, list[tuple[Module, ast.FunctionDef]]]:
        found = defaultdict(list)
        for file in self.files:
            for info in self.inference.classes.defined_in(file):
                for name, node in info.own_methods.items():
                    found[name].append((file, node))
        return found

    def stored(self, module: Module, attribute: ast.Attribute) -> list[Place]:
        """Every value that may be assigned to the attribute."""
        name = attribute.attr
        uses = self.attributes(name, self.owner(module, attribute))
        found = [(file, stored_value(file, node)) for file, node in uses if isinstance(node.ctx, ast.Store)]
        for file, call in [*self.calls["register_buffer"], *self.calls["setattr"]]:
            match call.args[last_name(call.func) == "setattr" :]:
                case [ast.Constant(key), value, *_] if key == name:
                    found.append((file, value))
        return found

    def bindings(self, module: Module, node: ast.AST) -> list[tuple[Module, Binding]]:
        """What a name may be bound to, counting other functions' `global`, and paths that `continue` cuts short."""
        target = self.names.target(module, node)
        if not isinstance(target, Local):
            return []
        file, found = target.module, unnarrowed(target.bindings)
        scope = found[0].scope
        owner = scope.node if isinstance(scope.node, Function) else None
        rivals = scope.bindings.get(found[0].name, [])
        found += [other for other in rivals if file.function(other.node) not in (owner, other.node)]
        for loop in (outer for outer in module.ancestors(node) if isinstance(outer, ast.For | ast.While)):
            inside = [other for other in rivals if loop in file.ancestors(other.node)]
            if not set(found) <= set(inside) and any(isinstance(inner, ast.Continue) for inner in ast.walk(loop)):
                found += inside
        return [(file, binding) for binding in dict.fromkeys(found)]

    def arguments(self, module: Module, parameter: ast.arg) -> list[Place | None]:
        """What the calls pass for a parameter. None stands for calls that cannot be read, or for no call at all."""
        function = module.function(parameter)
        assert function is not None
        if isinstance(function, ast.Lambda) or parameter in (function.args.vararg, function.args.kwarg):
            return [None]
        found = [(module, value) if value else None for value in passed_values(self.inference, module, parameter)]
        name = getattr(module.parents[function], "name", "") if function.name == "__init__" else function.name
        positional = [*function.args.posonlyargs, *function.args.args][receiver_of(module, function) is not None :]
        for file, call in (entry for entry in self.calls[name] if entry[0] is not module):
            given = dict(zip((one.arg for one in positional), call.args, strict=False))
            given |= {keyword.arg or "**": keyword.value for keyword in call.keywords}
            if any(isinstance(item, ast.Starred) for item in call.args) or "**" in given:
                found.append(None)
            elif parameter.arg in given:
                found.append((file, given[parameter.arg]))
        default = default_of(function, parameter)
        is_called = bool(found or self.calls[name])
        return [*found, *([(module, default)] if default else []), *([] if is_called else [None])]

    def values(self, module: Module, node: ast.AST) -> list[Place | None]:
        """One step back from a name or an attribute. None stands for a value that cannot be seen whole."""
        found: list[Place | None] = []
        bindings = self.bindings(module, node)
        for file, binding in bindings:
            if isinstance(binding.node, ast.arg):
                found += self.arguments(file, binding.node)
            elif isinstance(binding.node, ast.AnnAssign) and binding.node.value:
                found.append((file, binding.node.value))
            else:
                found += (binding.origin is Origin.VALUE and self.unpacked(file, binding.node, binding.path)) or [None]
        if isinstance(node, ast.Attribute) and not bindings:
            found += self.stored(module, node)
        return found or [None]

    def unpacked(self, module: Module, node: ast.AST, path: tuple[int, ...]) -> list[Place] | None:
        """The part of a tuple, written out or returned, that an unpacking assignment takes."""
        if not path:
            return [(module, node)]
        found: list[Place] = []
        for file, value in self._returned(module, node) or [(module, node)]:
            items = value.elts if isinstance(value, ast.Tuple) else []
            is_plain = 0 <= path[0] < len(items) and not any(isinstance(item, ast.Starred) for item in items)
            if not (part := is_plain and self.unpacked(file, items[path[0]], path[1:])):
                return None
            found += part
        return found

    def _returned(self, module: Module, node: ast.AST) -> list[Place]:
        """What a call gives, if it is the only call of a function of the project."""
        if not isinstance(node, ast.Call) or len(self.calls[last_name(node.func)]) != 1:
            return []
        match list(self.inference.kinds(module, node.func)):
            case [Kind("function", definition)] if not getattr(definition.node, "decorator_list", None):
                return [(definition.module, value) for value in returned_values(definition)]
        return []

    def builders(self, module: Module, node: ast.AST) -> list[tuple[Module, ast.Call]] | None:
        """The calls that may have made an object; None if there may be others."""
        found, pending = [], [(module, node)]
        for file, value in pending:
            steps: list[Place | None] = []
            match value:
                case ast.Name() | ast.Attribute():
                    steps = self.values(file, value)
                case ast.IfExp(_, body, otherwise):
                    steps = [(file, body), (file, otherwise)]
                case ast.Call(ast.Attribute(inner, "to" | "cuda" | "cpu" | "train" | "eval" | "float" | "double")):
                    steps = [(file, inner)]
                case ast.Call():
                    steps = [*self._returned(file, value)]
                    found += [] if steps else [(file, value)]
                case ast.Constant(None):
                    pass
                case _:
                    return None
            if None in steps:
                return None
            pending += [step for step in dict.fromkeys(steps) if step and step not in pending]
        return found or None

    def is_data_source(self, module: Module, node: ast.AST) -> bool:
        name = self.names.api(module, node.func) if isinstance(node, ast.Call) else None
        return bool(name and name.startswith(tuple(settings("training")["data_packages"])))

    def reached(self, module: Module, nodes: Iterable[ast.AST]) -> Iterator[Place]:
        """Every node of the given code, and of the project's code that it may run or take a value from."""
        pending: list[Place] = [(module, node) for node in nodes]
        seen: set[object] = set()
        while pending:
            file, node = pending.pop()
            if node in seen or not node._fields or self.is_data_source(file, node):
                continue
            seen.add(node)
            yield file, node
            pending += [(file, child) for child in ast.iter_child_nodes(node)]
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                for home, binding in self.bindings(file, node):
                    passed = self.arguments(home, binding.node) if isinstance(binding.node, ast.arg) else []
                    pending += [(home, binding.node), *filter(None, passed)]
                if isinstance(node, ast.Attribute) and not self.names.target(file, node):
                    if (key := (node.attr, self.owner(file, node))) not in seen:
                        seen.add(key)
                        pending += [*self.stored(file, node), *self._methods_called(node.attr)]

    def _methods_called(self, name: str) -> list[tuple[Module, ast.FunctionDef]]:
        """A class is read whole where it is named, so this is for methods of objects that arrive unnamed."""
        return [] if name in ("forward", "__init__") else self.methods[name]
