"""The project's classes: their bases across files, their methods, and what they store on `self`."""

import ast
import builtins
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from porter.analysis.names.bindings import Function, Origin, unnarrowed
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Local, Names
from porter.analysis.source.syntax import last_name
from porter.mapping import Row, settings

_MAX_ALIASES = 8  # `Base = Other` steps; the bound ends a circle of them


class Definition(NamedTuple):
    module: Module
    node: Function


def decorator_names(node: Function) -> set[str]:
    decorators = [] if isinstance(node, ast.Lambda) else node.decorator_list
    return set(map(last_name, decorators))


def receiver_of(module: Module, method: Function) -> ast.arg | None:
    """The `self` or `cls` parameter, if the function is a method that has one."""
    return module.scopes.of[method].receiver


class _Members(NamedTuple):
    """What a class's own text shows. It serves every port."""

    methods: dict[str, ast.FunctionDef]
    self_attributes: dict[str, list[ast.Attribute]]  # every `self.name` in those methods
    self_stores: dict[str, list[ast.Attribute]]  # those that are assigned to


def _members_of(module: Module, node: ast.ClassDef) -> _Members:
    key = _Members, node
    if key not in module.facts:
        first_bound = {name: found[0].node for name, found in module.scopes.of[node].bindings.items()}
        methods = {name: bound for name, bound in first_bound.items() if isinstance(bound, ast.FunctionDef)}
        attributes, stores = defaultdict(list), defaultdict(list)
        for attribute in _attributes_of_self(module, node):
            attributes[attribute.attr].append(attribute)
            if type(attribute.ctx) is ast.Store:
                stores[attribute.attr].append(attribute)
        module.facts[key] = _Members(methods, dict(attributes), dict(stores))
    members: _Members = module.facts[key]
    return members


def _attributes_of_self(module: Module, node: ast.ClassDef) -> list[ast.Attribute]:
    scopes = module.scopes
    defined = [binding.node for bindings in scopes.of[node].bindings.values() for binding in bindings]
    receivers = [receiver_of(module, method) for method in defined if isinstance(method, ast.FunctionDef)]
    users = [module.parents[use] for receiver in receivers if receiver for use in scopes.stored[receiver].uses]
    return [user for user in users if type(user) is ast.Attribute]


class ClassInfo:
    def __init__(self, classes: "Classes", module: Module, node: ast.ClassDef) -> None:
        self.module = module
        self.node = node
        self._classes = classes
        self.own_methods, self.self_attributes, self.self_stores = _members_of(module, node)

    @cached_property
    def bases(self) -> "list[ClassInfo | str | None]":
        """Each a class of the project, a dotted name, or None where it cannot be told."""
        return [self._classes.named(self.module, base) for base in self.node.bases]

    @cached_property
    def lineage(self) -> "list[ClassInfo]":
        """The class, then its ancestors in the project."""
        found = [self]
        for known in found:
            found += [base for base in known.bases if isinstance(base, ClassInfo) and base not in found]
        return found

    @cached_property
    def stock_base(self) -> Row | None:
        """The row of the PyTorch class that it derives from; a layer's goes before nn.Module's."""
        names = [base for known in self.lineage for base in known.bases if isinstance(base, str)]
        rows = [row for row in map(self._classes.names.table.get, names) if row]
        return min(rows, key=lambda row: (not row.is_layer, row.name == "torch.nn.Module"), default=None)

    @cached_property
    def is_module(self) -> bool:
        if self.stock_base:
            return self.stock_base.is_layer
        return bool(self.method("forward")) and self.has_unseen_base

    @cached_property
    def has_unseen_base(self) -> bool:
        """One that is neither the project's, nor PyTorch's, nor as plain as `object`."""
        plain = settings("receivers")["plain_bases"]
        for base in (base for known in self.lineage for base in known.bases):
            if base is None:
                return True
            if isinstance(base, str) and base not in plain and not self._classes.names.table.get(base):
                return True
        return False

    def method(self, name: str, *, inherited_only: bool = False) -> Definition | None:
        for known in self.lineage[inherited_only:]:
            if name in known.own_methods:
                return Definition(known.module, known.own_methods[name])
        return None

    @cached_property
    def self_uses(self) -> frozenset[ast.Attribute]:
        return frozenset(use for uses in self.self_attributes.values() for use in uses)

    @cached_property
    def registered(self) -> dict[str, list[tuple[str, ast.expr]]]:
        """Attributes made by a call with a literal name: each with the method used and the value."""
        found = defaultdict(list)
        for method in ("register_buffer", "register_parameter", "add_module", "register_module"):
            for attribute in self.self_attributes.get(method, ()):
                call = self.module.call_of(attribute)
                match call and [*call.args, *(keyword.value for keyword in call.keywords)]:
                    case [ast.Constant(str(name)), ast.expr() as value, *_]:
                        found[name].append((method, value))
        if self.module.source.has("Buffer"):
            for name, uses in self.self_stores.items():
                found[name] += [("register_buffer", tensor) for tensor in map(self._new_buffer, uses) if tensor]
        return {name: entries for name, entries in found.items() if entries}

    def _new_buffer(self, target: ast.Attribute) -> ast.expr | None:
        """The tensor in `self.name = nn.Buffer(tensor)`."""
        match self.module.parents[target]:
            case ast.Assign(_, ast.Call(callee, [value, *_])) if last_name(callee) == "Buffer":
                return value if self._classes.names.api(self.module, callee) else None
        return None

    @cached_property
    def own_names(self) -> frozenset[str]:
        return frozenset([*self.module.scopes.of[self.node].bindings, *self.registered, *self.self_stores])

    def defines(self, name: str) -> bool:
        return name in self.own_names or any(name in known.own_names for known in self.lineage[1:])


class Classes:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.known: dict[ast.ClassDef, ClassInfo] = {}

    def info(self, module: Module, node: ast.ClassDef) -> ClassInfo:
        if node not in self.known:
            self.known[node] = ClassInfo(self, module, node)
        return self.known[node]

    def defined_in(self, module: Module) -> list[ClassInfo]:
        return [self.info(module, node) for node in module.classes]

    def around(self, module: Module, node: ast.AST) -> ClassInfo | None:
        found = module.enclosing(node, (ast.ClassDef,))
        return self.info(module, found) if found else None

    def named(self, module: Module, node: ast.AST, depth: int = 0) -> ClassInfo | str | None:
        if isinstance(node, ast.Subscript):  # Generic[T]
            node = node.value
        target = self.names.target(module, node)
        if isinstance(target, External):
            return target.name
        if not isinstance(target, Local):
            return node.id if isinstance(node, ast.Name) and node.id in vars(builtins) else None
        binding = unnarrowed(target.bindings)[-1]
        if isinstance(binding.node, ast.ClassDef):
            return self.info(target.module, binding.node)
        is_alias = binding.origin is Origin.VALUE and not binding.path and depth < _MAX_ALIASES
        return self.named(target.module, binding.node, depth + 1) if is_alias else None
