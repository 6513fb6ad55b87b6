"""A file together with the project's files that it imports: where a value may be set, passed or built.

Attributes and methods are matched by name alone, so every answer errs towards too many places.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from porter.analysis.bindings import Binding, Function, Origin, imported_module, unnarrowed
from porter.analysis.classes import receiver_of
from porter.analysis.inference import Inference
from porter.analysis.modules import Module
from porter.analysis.names import Local, Names, Package
from porter.analysis.parameters import default_of, passed_values
from porter.mapping import settings

Place = tuple[Module, ast.AST]


def imported_files(names: Names, module: Module, statements: Iterable[ast.Import | ast.ImportFrom]) -> list[Module]:
    """The project's files that these statements run, directly or not."""
    found: list[Module] = []
    pending = [(module, statement) for statement in statements]
    for importer, statement in pending:
        if isinstance(statement, ast.Import):
            dotted = [alias.name for alias in statement.names]
        else:
            origin = imported_module(statement)
            dotted = [origin, *(origin + "." * bool(statement.module) + alias.name for alias in statement.names)]
        for target in (names.imported(importer, name) for name in dotted):
            places = [target.place, *target.place.parents[:-1]] if isinstance(target, Package) else []
            for file in (names.load(names.project.file_at(place)) for place in places):
                if file and file is not module and file not in found:
                    found.append(file)
                    pending += [(file, inner) for inner in file.scopes.imports]
    return found


def last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def stored_value(module: Module, target: ast.AST) -> ast.AST:
    """What is assigned to a target, or what that is taken out of; the target itself if there is no telling."""
    for outer in module.ancestors(target):
        match outer:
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
        self.files = [module, *imported_files(self.names, module, module.scopes.imports)]

    def attributes(self, name: str) -> list[tuple[Module, ast.Attribute]]:
        return [(file, node) for file in self.files for node in file.attributes_by_name.get(name, ())]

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

    def stored(self, name: str) -> list[Place]:
        """Every value that is assigned to an attribute of this name."""
        found = [(f, stored_value(f, node)) for f, node in self.attributes(name) if isinstance(node.ctx, ast.Store)]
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
                found.append((file, binding.node) if binding.origin is Origin.VALUE and not binding.path else None)
        if isinstance(node, ast.Attribute) and not bindings:
            found += self.stored(node.attr)
        return found or [None]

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
                    found.append((file, value))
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
        seen: set[ast.AST | str] = set()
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
                if isinstance(node, ast.Attribute) and node.attr not in seen and not self.names.target(file, node):
                    seen.add(node.attr)
                    pending += [*self.stored(node.attr), *self._methods_called(node.attr)]

    def _methods_called(self, name: str) -> list[tuple[Module, ast.FunctionDef]]:
        """A class is read whole where it is named, so this is for methods of objects that arrive unnamed."""
        return [] if name in ("forward", "__init__") else self.methods[name]
