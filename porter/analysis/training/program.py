"""A file together with the project's files that it imports: where a value may be set, passed or built.

Attributes and methods are matched by name alone, so every answer errs towards too many places.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from porter.analysis.names.bindings import Binding, Origin, unnarrowed
from porter.analysis.names.classes import ClassInfo, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Local
from porter.analysis.source.file import SourceError
from porter.analysis.source.syntax import last_name
from porter.analysis.training.knowledge import knowledge
from porter.analysis.values import kinds
from porter.analysis.values.callers import default_of
from porter.analysis.values.calls import returned_values
from porter.analysis.values.import_graph import imported_paths
from porter.analysis.values.inference import Inference

Place = tuple[Module, ast.AST]
PlacedCall = tuple[Module, ast.Call]
UNSEEN = None  # in a list of places: a value that cannot be seen whole


def stored_value(module: Module, target: ast.AST) -> ast.AST:
    """What is assigned to a target, or what that is taken out of; the target's statement if there is no telling."""
    statement = module.statement(target)
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if target in targets:
            is_paired = len(values) == len(targets) and not _has_star(targets + values)
            return values[targets.index(target)] if is_paired else statement.value
        case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.For(iter=value):
            return value
        case ast.AnnAssign(value=value):
            return value or ast.Constant(None)
        case ast.Delete():
            return ast.Constant(None)
    return statement


def _has_star(items: Iterable[ast.expr]) -> bool:
    return any(isinstance(item, ast.Starred) for item in items)


class ImportedFiles:
    def __init__(self, inference: Inference, module: Module) -> None:
        self.inference = inference
        self.names = inference.names
        self.module = module
        imported = imported_paths(self.names, module, module.scopes.imports)
        self._imported = [path for path in imported if not self._only_loads_data(path)]
        self._calls: dict[str, list[PlacedCall]] = {}

    @cached_property
    def files(self) -> list[Module]:
        """All of them, parsed. One import of a library can bring hundreds."""
        return [self.module, *filter(None, map(self.names.load, self._imported))]

    def _files_with(self, word: str) -> list[Module]:
        """Only those whose text has the word are parsed."""
        paths = [path for path, text in self._texts.items() if word in text]
        return [self.module, *filter(None, map(self.names.load, paths))]

    @cached_property
    def _texts(self) -> dict[PurePosixPath, str]:
        texts = {}
        for path in self._imported:
            with suppress(SourceError):  # reported when that file's own turn comes
                texts[path] = self.names.project.read(path).text
        return texts

    def _holds(self, module: Module) -> bool:
        return module is self.module or module.path in self._imported

    def describe(self, file: Module, node: ast.AST) -> str:
        """A place, for a message."""
        line = f"line {vars(node)['lineno']}"
        return line if file is self.module else f"{line} of {file.path}"

    def calls(self, name: str) -> list[PlacedCall]:
        """By the last part of the callee's name."""
        if name not in self._calls:
            files = self._files_with(name)
            self._calls[name] = [(file, call) for file in files for call in file.calls_by_name.get(name, ())]
        return self._calls[name]

    @cached_property
    def _classes(self) -> list[tuple[Module, ClassInfo]]:
        return [(file, info) for file in self.files for info in self.inference.classes.defined_in(file)]

    @cached_property
    def methods(self) -> dict[str, list[tuple[Module, ast.FunctionDef]]]:
        found = defaultdict(list)
        for file, info in self._classes:
            for name, node in info.own_methods.items():
                found[name].append((file, node))
        return found

    def owner(self, module: Module, node: ast.Attribute) -> ClassInfo | None:
        """The class of `self` in `self.name`."""
        info = self.inference.classes.around(module, node)
        if info and node in info.self_attributes.get(node.attr, ()):
            return info
        return None

    def attributes(self, name: str, owner: ClassInfo | None = None) -> list[tuple[Module, ast.Attribute]]:
        """With an `owner`, without the `self.name` of classes that no object shares with it."""
        found = [(file, node) for file in self._files_with(name) for node in file.attributes_by_name.get(name, ())]
        if owner is None:
            return found
        related: set[object] = {None}  # an attribute of anything but `self` may be this one
        for _, info in self._classes:
            if owner in info.lineage:
                related.update(info.lineage)
        return [(file, node) for file, node in found if self.owner(file, node) in related]

    def stored(self, module: Module, attribute: ast.Attribute) -> list[Place]:
        """Every value that may be assigned to the attribute."""
        uses = self.attributes(attribute.attr, self.owner(module, attribute))
        found = [(file, stored_value(file, node)) for file, node in uses if isinstance(node.ctx, ast.Store)]
        for setter, name_position in (("register_buffer", 0), ("setattr", 1)):
            for file, call in self.calls(setter):
                match call.args[name_position:]:
                    case [ast.Constant(name), value, *_] if name == attribute.attr:
                        found.append((file, value))
        return found

    def bindings(self, module: Module, node: ast.AST) -> list[tuple[Module, Binding]]:
        """What a name may be bound to."""
        target = self.names.target(module, node)
        if not isinstance(target, Local):
            return []
        return [(target.module, binding) for binding in dict.fromkeys(unnarrowed(target.bindings))]

    def arguments(self, module: Module, parameter: ast.arg) -> list[Place | None]:
        """What the calls pass for a parameter. UNSEEN stands for calls that cannot be read, or for no call at all."""
        function = module.function(parameter)
        assert function is not None
        if isinstance(function, ast.Lambda) or parameter in (function.args.vararg, function.args.kwarg):
            return [UNSEEN]
        name = function.name
        if name == "__init__":
            name = getattr(module.parents[function], "name", "")
        passed = self.inference.callers.arguments(module, parameter)
        found: list[Place | None] = [place for place in passed.values if self._holds(place.module)]
        # Other scripts may call an imported helper too, but only a call of this file's functions leads to its steps.
        has_other_callers = len(found) < len(passed.values) or not passed.is_complete_here
        if passed.has_unreadable_call or (module is self.module and has_other_callers):
            found.append(UNSEEN)
        for file, call in self.calls(name):
            if file is not module:
                found += _passed_by(file, call, parameter, _positional_parameters(module, function))
        if not found and not self.calls(name):
            found.append(UNSEEN)
        if default := default_of(function, parameter):
            found.append((module, default))
        return found

    def values(self, module: Module, node: ast.AST) -> list[Place | None]:
        """One step back from a name or an attribute."""
        bindings = self.bindings(module, node)
        found = [place for file, binding in bindings for place in self._values_of_binding(file, binding)]
        if isinstance(node, ast.Attribute) and not bindings:
            found += self.stored(module, node)
        return found or [UNSEEN]

    def _values_of_binding(self, module: Module, binding: Binding) -> list[Place | None]:
        if isinstance(binding.node, ast.arg):
            return self.arguments(module, binding.node)
        if isinstance(binding.node, ast.AnnAssign) and binding.node.value:
            return [(module, binding.node.value)]
        if binding.origin is Origin.VALUE and (parts := self.unpacked(module, binding.node, binding.path)):
            return [*parts]
        return [UNSEEN]

    def unpacked(self, module: Module, node: ast.AST, path: tuple[int, ...]) -> list[Place] | None:
        """The part of a tuple, written out or returned, that an unpacking assignment takes."""
        if not path:
            return [(module, node)]
        found: list[Place] = []
        for file, value in self._returned(module, node) or [(module, node)]:
            if not isinstance(value, ast.Tuple) or _has_star(value.elts) or not 0 <= path[0] < len(value.elts):
                return None
            parts = self.unpacked(file, value.elts[path[0]], path[1:])
            if not parts:
                return None
            found += parts
        return found

    def _returned(self, module: Module, node: ast.AST) -> list[Place]:
        """What a call gives, if it is the only call of a function of the project."""
        if not isinstance(node, ast.Call):
            return []
        match list(self.inference.kinds(module, node.func)):
            case [kinds.OwnFunction(definition)] if not getattr(definition.node, "decorator_list", None):
                if len(self.calls(last_name(node.func))) == 1:
                    return [(definition.module, value) for value in returned_values(definition)]
        return []

    def builders(self, module: Module, node: ast.AST) -> list[PlacedCall] | None:
        """The calls that may have made an object; None if there may be others."""
        found: list[PlacedCall] = []
        places: list[Place] = [(module, node)]
        for file, value in places:  # which grows on the way
            sources = self._sources_of_object(file, value)
            if UNSEEN in sources:
                return None
            if isinstance(value, ast.Call) and not sources:
                found.append((file, value))
            places += [source for source in dict.fromkeys(sources) if source and source not in places]
        return found or None

    def _sources_of_object(self, module: Module, node: ast.AST) -> list[Place | None]:
        """The expressions that give the same object."""
        match node:
            case ast.Name() | ast.Attribute():
                return self.values(module, node)
            case ast.IfExp(_, body, otherwise):
                return [(module, body), (module, otherwise)]
            case ast.Call(ast.Attribute(receiver, method)) if method in knowledge().returning_self:
                return [(module, receiver)]
            case ast.Call():
                return [*self._returned(module, node)]
            case ast.Constant(None):
                return []
        return [UNSEEN]

    def is_data_source(self, module: Module, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        if name := self.names.api(module, node.func):
            return name.startswith(tuple(knowledge().data_packages))
        target = self.names.target(module, node.func)
        return isinstance(target, Local) and self._only_loads_data(target.module.path)

    def _only_loads_data(self, path: PurePosixPath) -> bool:
        """A file of a data package, in a library that is ported along."""
        is_ported_along = path.parts[0] in self.names.project.ported_along
        return is_ported_along and ".".join(path.parts).startswith(tuple(knowledge().data_packages))

    def reached(self, module: Module, nodes: Iterable[ast.AST]) -> Iterator[Place]:
        """Every node of the given code, and of the project's code that it may run or take a value from."""
        pending: list[Place] = [(module, node) for node in nodes]
        seen: set[ast.AST] = set()
        seen_members: set[tuple[str, ClassInfo | None]] = set()
        while pending:
            file, node = pending.pop()
            if node in seen or not node._fields or self.is_data_source(file, node):
                continue
            seen.add(node)
            yield file, node
            pending += [(file, child) for child in ast.iter_child_nodes(node)]
            if not isinstance(node, ast.Name | ast.Attribute) or not isinstance(node.ctx, ast.Load):
                continue
            pending += self._behind_name(file, node)
            if isinstance(node, ast.Attribute) and not self.names.target(file, node):
                member = node.attr, self.owner(file, node)
                if member not in seen_members:
                    seen_members.add(member)
                    pending += self._behind_member(file, node)

    def _behind_name(self, module: Module, node: ast.AST) -> Iterator[Place]:
        for file, binding in self.bindings(module, node):
            yield file, binding.node
            if isinstance(binding.node, ast.arg):
                yield from filter(None, self.arguments(file, binding.node))

    def _behind_member(self, module: Module, node: ast.Attribute) -> Iterator[Place]:
        yield from self.stored(module, node)
        # A class is read whole where it is named. This is for the methods of objects that arrive unnamed.
        if node.attr not in ("forward", "__init__"):
            yield from self.methods[node.attr]


def _positional_parameters(module: Module, function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.arg]:
    """Without `self`."""
    receiver = receiver_of(module, function)
    return [parameter for parameter in [*function.args.posonlyargs, *function.args.args] if parameter is not receiver]


def _passed_by(file: Module, call: ast.Call, parameter: ast.arg, positional: list[ast.arg]) -> list[Place | None]:
    if _has_star(call.args) or any(keyword.arg is None for keyword in call.keywords):
        return [UNSEEN]
    by_position = [value for taker, value in zip(positional, call.args, strict=False) if taker is parameter]
    by_name = [keyword.value for keyword in call.keywords if keyword.arg == parameter.arg]
    return [(file, value) for value in by_name or by_position]
