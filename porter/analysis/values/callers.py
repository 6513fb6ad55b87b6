"""Who calls a function, builds a class or derives from it, in whichever file of the project."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Generic, NamedTuple, TypeVar

from porter.analysis.names.bindings import Function
from porter.analysis.names.classes import Classes, ClassInfo, decorator_names, receiver_of
from porter.analysis.names.mentions import MAX_FILES, USES_TORCH, Mention
from porter.analysis.names.modules import Module
from porter.analysis.names.neighbourhood import import_key
from porter.analysis.names.targets import Local
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds

Item = TypeVar("Item")
Definable = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# How much of other files one port reads in search of callers. Callers have callers of their own, and without a bound
# each file of a large library would analyse most of the others.
_MAX_CHARACTERS_READ = 200_000
_CLASS_TESTS = ("super", "isinstance", "issubclass")
_PLAIN_DECORATORS = frozenset({"staticmethod", "classmethod"})


class Place(NamedTuple):
    module: Module
    node: ast.expr


@dataclass
class Found(Generic[Item]):
    values: list[Item] = field(default_factory=list)
    is_complete_here: bool = True  # the project has no others

    def add(self, other: "Found[Item]") -> None:
        self.values += other.values
        self.is_complete_here &= other.is_complete_here


@dataclass
class Passed(Found[Place]):
    """What the calls pass for one parameter. Its default is not among them."""

    is_complete: bool = False  # nor is code outside the project meant to call it
    has_unreadable_call: bool = False  # one with `*` or `**`, or the function is handed on


class _Call(NamedTuple):
    """What one reference to a function passes to it."""

    arguments: dict[str, Place]  # by parameter
    is_handed_on: bool  # it is not called here, or only given to `partial`
    has_spread: bool  # a `*` or `**` may fill the other parameters


def default_of(function: Function, parameter: ast.arg) -> ast.expr | None:
    spec = function.args
    if parameter in spec.kwonlyargs:
        return spec.kw_defaults[spec.kwonlyargs.index(parameter)]
    positional = spec.posonlyargs + spec.args
    if parameter not in positional:
        return None
    from_the_end = len(positional) - positional.index(parameter)
    return spec.defaults[-from_the_end] if from_the_end <= len(spec.defaults) else None


class Callers:
    def __init__(self, classes: Classes, kinds_of: Callable[[Module, ast.AST], kinds.Value]) -> None:
        self._classes = classes
        self._names = classes.names
        self._kinds_of = kinds_of
        self._references: dict[Function, Found[Place]] = {}
        self._calls: dict[Function, list[_Call]] = {}
        self._heirs: dict[ClassInfo, Found[ClassInfo]] = {}
        self._read: set[PurePosixPath] = set()
        self._characters_read = 0

    def arguments(self, module: Module, parameter: ast.arg) -> Passed:
        function = module.function(parameter)
        assert function is not None
        references = self.references(module, function)
        if not references.values:
            return Passed(is_complete_here=references.is_complete_here)
        if function not in self._calls:
            self._calls[function] = [self._read_call(reference, module, function) for reference in references.values]
        passed = Passed()
        for call in self._calls[function]:
            value = call.arguments.get(parameter.arg)
            if value:
                passed.values.append(value)
            if call.is_handed_on or (call.has_spread and not value):
                passed.has_unreadable_call = True
        passed.is_complete_here = references.is_complete_here and not passed.has_unreadable_call
        passed.is_complete = passed.is_complete_here and self._is_internal(module, function)
        return passed

    def _read_call(self, reference: Place, home: Module, function: Function) -> _Call:
        module, callee = reference
        call = module.call_of(callee)
        is_handed_on = call is None
        given = call.args if call else []
        if call is None:
            call = module.call_taking(callee)
            if call is None or last_name(call.func) != "partial" or call.args[:1] != [callee]:
                return _Call({}, is_handed_on, has_spread=False)
            given = call.args[1:]
        arguments = {}
        has_spread = any(keyword.arg is None for keyword in call.keywords)
        for parameter, argument in zip(self._positional(reference, home, function), given, strict=False):
            if isinstance(argument, ast.Starred):
                has_spread = True
                break
            arguments[parameter.arg] = Place(module, argument)
        arguments |= {keyword.arg: Place(module, keyword.value) for keyword in call.keywords if keyword.arg}
        return _Call(arguments, is_handed_on, has_spread)

    def _positional(self, reference: Place, home: Module, function: Function) -> list[ast.arg]:
        """The parameters that a call's positional arguments go to."""
        parameters = [*function.args.posonlyargs, *function.args.args]
        if receiver_of(home, function) is None:
            return parameters
        module, callee = reference
        if isinstance(callee, ast.Attribute) and "classmethod" not in decorator_names(function):
            if isinstance(self._classes.named(module, callee.value), ClassInfo):  # Base.method(self, x)
                return parameters
        return parameters[1:]

    def _is_internal(self, module: Module, function: Function) -> bool:
        """Is the project's own code all that may call it with PyTorch's objects?"""
        name = getattr(function, "name", "")
        if decorator_names(function) - _PLAIN_DECORATORS or name in module.scopes.strings or name.startswith("__"):
            return False
        owner = module.parents[function]
        if isinstance(owner, ast.ClassDef):
            if self._classes.info(module, owner).has_unseen_base:
                return False
        elif module.function(function):
            return True
        return name.startswith("_") or not self._names.project.mentions.has(module.path, USES_TORCH)

    def references(self, module: Module, function: Function) -> Found[Place]:
        """The expressions that may stand for the function. For `__init__`, those that stand for its class."""
        if function not in self._references:
            self._references[function] = Found(is_complete_here=False)  # finding a method's callers may ask again
            self._references[function] = self._find_references(module, function)
        return self._references[function]

    def _find_references(self, module: Module, function: Function) -> Found[Place]:
        if isinstance(function, ast.Lambda):
            return Found([Place(module, function)])
        owner = module.parents[function]
        if not isinstance(owner, ast.ClassDef):
            return self._uses_of(module, function)
        info = self._classes.info(module, owner)
        if function.name == "__init__":
            return self._constructions(info, function)
        if function.name == "forward" or function.name.startswith("__"):  # reached without being named
            return Found(is_complete_here=False)
        return self._method_uses(info, function.name)

    def _is_imported(self, home: Module) -> bool:
        """If no file imports it, whatever others call by one of its names is a namesake."""
        return home.path.stem == "__init__" or self._names.any_file_mentions(import_key(self._names, home.path))

    def _may_be_imported(self, home: Module, name: str) -> bool:
        """Some file must take the name from its home, by name or with a star. Else all that import it are namesakes."""
        if home.path.stem == "__init__" or home.exports(name):
            return True
        return self._names.any_file_mentions(Mention.IMPORT.of(name), import_key(self._names, home.path))

    def _files(self, home: Module, *keys: str) -> Found[Module]:
        """The other files that have all of these keys."""
        paths = self._names.files_that_mention(*keys)
        if len(paths) > MAX_FILES:
            return Found(is_complete_here=False)
        return self._load(home, paths)

    def _load(self, home: Module, paths: Iterable[PurePosixPath]) -> Found[Module]:
        """Those of the files that this port can afford, other than `home`."""
        load = self._names.consulted.get if self._is_aside(home) else self._read_caller
        modules = [load(path) for path in paths if path != home.path]
        return Found([module for module in modules if module], is_complete_here=all(modules))

    def _is_aside(self, home: Module) -> bool:
        """The port only uses this file, and what other users pass to it does not come back here.

        In a large tree they are not looked up, or each model would analyse all others that share a layer with it.
        """
        ported = next(iter(self._names.consulted), home.path)
        return self._names.project.is_large and home.path != ported and home.path not in self._read

    def _read_caller(self, path: PurePosixPath) -> Module | None:
        if path in self._read:
            return self._names.load(path)
        module = self._names.load(path) if self._characters_read < _MAX_CHARACTERS_READ else None
        if module:
            self._read.add(path)
            self._characters_read += len(module.source.text)
        return module

    def _uses_of(self, home: Module, definition: Definable) -> Found[Place]:
        """Of a function or a class, by its name."""
        binding = home.scopes.stored[definition]
        found = Found([Place(home, use) for use in binding.uses])
        if binding.scope is not home.scopes.top or not self._is_imported(home):
            return found
        name = definition.name
        files = self._files(home, Mention.IMPORT.of(name)) if self._may_be_imported(home, name) else Found()
        if self._names.any_file_mentions(Mention.ATTRIBUTE.of(name)):
            for place in (home.path, *home.path.parents):
                files.add(self._files(home, Mention.ATTRIBUTE.of(name), import_key(self._names, place)))
        found.is_complete_here = files.is_complete_here
        for module in dict.fromkeys(files.values):
            found.add(self._uses_in(module, definition))
        return found

    def _uses_in(self, module: Module, definition: Definable) -> Found[Place]:
        name, scopes = definition.name, module.scopes
        aliases = module.imports_by_name.get(name, ())
        candidates: list[ast.expr] = [use for alias in aliases for use in scopes.stored[alias].uses]
        candidates += module.attributes_by_name.get(name, ())
        if module.star_imports:
            candidates += [use for use in scopes.unbound if use.id == name]
        uses = [Place(module, node) for node in candidates if self._stands_for(module, node, definition)]
        is_renamed = any(alias.asname not in (None, name) for alias in aliases)  # and so may go on unrecognised
        return Found(uses, is_complete_here=not is_renamed)

    def _stands_for(self, module: Module, node: ast.expr, definition: Definable) -> bool:
        target = self._names.target(module, node)
        return isinstance(target, Local) and any(binding.node is definition for binding in target.bindings)

    def _constructions(self, info: ClassInfo, initializer: Function) -> Found[Place]:
        heirs = self.heirs(info)
        found: Found[Place] = Found(is_complete_here=heirs.is_complete_here)
        for heir in (info, *heirs.values):
            own, inherited = heir.method("__init__"), heir.method("__init__", inherited_only=True)
            if own and own.node is initializer:
                uses = self._uses_of(heir.module, heir.node)
                found.add(Found([use for use in uses.values if _may_construct(use)], uses.is_complete_here))
            elif own and inherited and inherited.node is initializer:
                calls = own.module.attributes_by_name.get("__init__", ())
                found.values += [Place(own.module, use) for use in calls if own.module.function(use) is own.node]
        return found

    def _method_uses(self, info: ClassInfo, name: str) -> Found[Place]:
        """In its own file, whatever has the name counts. Elsewhere the receiver must show the class."""
        home = info.module
        found = Found([Place(home, use) for use in home.attributes_by_name.get(name, ())])
        files = self._files(home, Mention.ATTRIBUTE.of(name))
        if not files.is_complete_here:  # a common name
            files.add(self._files(home, Mention.ATTRIBUTE.of(name), Mention.IMPORT.of(info.node.name)))
        heirs = self.heirs(info)
        found.is_complete_here = files.is_complete_here and heirs.is_complete_here
        family = [known for relative in (info, *heirs.values) for known in relative.lineage]
        others = dict.fromkeys([*files.values, *(relative.module for relative in family)])
        others.pop(home)
        for module in others:
            for use in module.attributes_by_name.get(name, ()):
                receiver = self._kinds_of(module, use.value)
                if any(own.cls in family for own in receiver.of(kinds.Own)):
                    found.values.append(Place(module, use))
                elif not receiver.is_proved:
                    found.is_complete_here = False
        return found

    def heirs(self, info: ClassInfo) -> Found[ClassInfo]:
        """The classes that derive from it, directly or not."""
        if info not in self._heirs:
            found: Found[ClassInfo] = Found()
            pending = [info]
            while pending:
                direct = self.direct_heirs(pending.pop())
                fresh = [heir for heir in direct.values if heir not in found.values and heir is not info]
                found.add(Found(fresh, direct.is_complete_here))
                pending += fresh
            self._heirs[info] = found
        return self._heirs[info]

    def direct_heirs(self, info: ClassInfo) -> Found[ClassInfo]:
        name = info.node.name
        paths = self._names.files_that_mention(Mention.BASE.of(name)) if self._is_imported(info.module) else ()
        is_complete = len(paths) <= MAX_FILES
        # The first two of very many heirs show what sort of class it serves.
        files = self._load(info.module, paths if is_complete else paths[:2])
        candidates = [
            self._classes.info(module, node)
            for module in (info.module, *files.values)
            for node in module.classes_by_base.get(name, ())
        ]
        return Found([heir for heir in candidates if info in heir.bases], is_complete and files.is_complete_here)


def _may_construct(use: Place) -> bool:
    module, node = use
    call = module.call_taking(node)
    if call and isinstance(call.func, ast.Name) and call.func.id in _CLASS_TESTS:
        return False
    return not isinstance(module.parents[node], ast.Attribute | ast.ClassDef | ast.arg)
