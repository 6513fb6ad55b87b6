"""Scopes, and which bindings can reach each use of a name."""

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from porter.analysis.names.bindings import (
    EACH,
    REST,
    Binding,
    Comprehension,
    Function,
    Origin,
    Scope,
    imported_module,
    unnarrowed,
)
from porter.analysis.source.file import MAX_DEPTH, Source, SourceError
from porter.analysis.source.fstrings import place_fields
from porter.analysis.source.syntax import children_of

Reach = dict[str, tuple[Binding, ...]]


def _merged(branches: Sequence[Reach]) -> Reach:
    result = dict(branches[0])
    for branch in branches[1:]:
        for name, bindings in branch.items():
            known = result.get(name, ())
            if known is not bindings:
                result[name] = tuple(dict.fromkeys(known + bindings))
    return result


class Scopes:
    """One walk in execution order, which also records each node's parent."""

    def __init__(self, tree: ast.Module, source: Source) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.reaching: dict[ast.Name, tuple[Binding, ...]] = {}
        self.stored: dict[ast.AST, Binding] = {}
        self.top = self._scope = Scope(tree, None)
        self.of: dict[ast.AST, Scope] = {tree: self.top}
        self.imports: list[ast.Import | ast.ImportFrom] = []
        self.calls: list[ast.Call] = []
        self.names: list[ast.Name] = []  # those that are read
        self.attributes: list[ast.Attribute] = []
        self.unbound: list[ast.Name] = []  # builtins, and what star imports bring
        self.strings: set[str] = set()
        self._source = source
        self._depth = 0
        self._reach: Reach = {}
        self._free: list[tuple[ast.Name, Scope]] = []
        self._bound: list[Binding] = []
        self._all(tree.body, tree)
        self.final = self._reach
        for name, scope in self._free:
            self._resolve_free(name, scope)
        for name, bindings in self.reaching.items():
            for binding in unnarrowed(bindings):
                binding.uses.append(name)

    def _resolve_free(self, name: ast.Name, start: Scope) -> None:
        scope: Scope | None = start
        while scope is not None:
            if name.id in scope.bindings and not isinstance(scope.node, ast.ClassDef):
                self.reaching[name] = tuple(scope.bindings[name.id])
                return
            scope = scope.parent
        self.unbound.append(name)

    def _bind(self, name: str, origin: Origin, node: ast.AST, path: tuple[int, ...] = (), target: str = "") -> Binding:
        scope = self._scope
        while scope.parent and name in scope.outer_names:
            scope = scope.parent
            while scope.parent and (name not in scope.bindings or isinstance(scope.node, ast.ClassDef)):
                scope = scope.parent
        binding = Binding(name, scope, origin, node, path, target)
        scope.bindings.setdefault(name, []).append(binding)
        self._reach[name] = (binding,)
        self._bound.append(binding)
        return binding

    def _store(self, target: ast.expr, parent: ast.AST, origin: Origin, node: ast.AST, path: tuple[int, ...]) -> None:
        self.parents[target] = parent
        if isinstance(target, ast.Name):
            self.stored[target] = self._bind(target.id, origin, node, path)
        elif isinstance(target, ast.Tuple | ast.List):
            after_star = False
            for index, item in enumerate(target.elts):
                after_star |= isinstance(item, ast.Starred)
                step = REST if isinstance(item, ast.Starred) else EACH if after_star else index
                self._store(item, target, origin, node, (*path, step))
        elif isinstance(target, ast.Starred):
            self._store(target.value, target, origin, node, path)
        else:
            self._visit(target, parent)

    def _all(self, nodes: Iterable[Any], parent: ast.AST) -> None:
        """The commonest nodes are dealt with here, since a call for each would double the time."""
        parents = self.parents
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise SourceError(f"it is nested more than {MAX_DEPTH} levels deep", getattr(parent, "lineno", 1))
        for node in nodes:
            if node is None:
                continue
            parents[node] = parent
            kind = type(node)
            if kind is ast.Name:
                if node.id in self._reach:
                    self.reaching[node] = self._reach[node.id]
                else:
                    self._free.append((node, self._scope))
                self.names.append(node)
            elif kind is ast.Constant:
                if type(node.value) is str and len(node.value) < 80:
                    self.strings.add(node.value)
            elif kind is ast.Attribute:
                self.attributes.append(node)
                self._all((node.value,), node)
            elif kind is ast.Call:
                self.calls.append(node)
                self._all([node.func, *node.args, *node.keywords], node)
            elif kind in _HANDLERS:
                _HANDLERS[kind](self, node)
            else:
                self._all(children_of(node), node)
        self._depth -= 1

    def _visit(self, node: ast.AST, parent: ast.AST) -> None:
        self._all((node,), parent)

    def _fstring(self, node: ast.JoinedStr) -> None:
        if not isinstance(self.parents[node], ast.FormattedValue):
            place_fields(node, self._source)
        self._all(node.values, node)

    def _assign(self, node: ast.Assign | ast.NamedExpr) -> None:
        self._visit(node.value, node)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            self._store(target, node, Origin.VALUE, node.value, ())

    def _annotated(self, node: ast.AnnAssign) -> None:
        self._all([node.annotation, node.value], node)
        self._store(node.target, node, Origin.ANNOTATED, node, ())

    def _augmented(self, node: ast.AugAssign) -> None:
        self._all([node.target, node.value], node)
        if isinstance(node.target, ast.Name):
            self.stored[node.target] = self._bind(node.target.id, Origin.AUGMENTED, node)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.imports.append(node)
        for alias in node.names:
            self.parents[alias] = node
            if alias.name == "*":
                continue
            if isinstance(node, ast.ImportFrom):
                name, target = alias.name, f"{imported_module(node)}{'.' * bool(node.module)}{alias.name}"
            else:
                name = alias.name.partition(".")[0]
                target = alias.name if alias.asname else name
            self.stored[alias] = self._bind(alias.asname or name, Origin.IMPORT, alias, target=target)

    def _enter(self, node: ast.AST, reach: Reach) -> tuple[Scope, Reach]:
        outer = self._scope, self._reach
        self._scope, self._reach = self.of.setdefault(node, Scope(node, self._scope)), reach
        return outer

    def _function(self, node: Function) -> None:
        spec, first_name, first_attribute = node.args, len(self.names), len(self.attributes)
        self.parents[spec] = node
        parameters = [*spec.posonlyargs, *spec.args, *spec.kwonlyargs, *filter(None, [spec.vararg, spec.kwarg])]
        self._all([*spec.defaults, *spec.kw_defaults], spec)
        for parameter in parameters:
            self.parents[parameter] = spec
            if parameter.annotation:
                self._all([parameter.annotation], parameter)
        if not isinstance(node, ast.Lambda):
            self._all([*node.decorator_list, node.returns], node)
            self.stored[node] = self._bind(node.name, Origin.DEFINITION, node)
        outer = self._enter(node, {})
        for parameter in parameters:
            self.stored[parameter] = self._bind(parameter.arg, Origin.PARAMETER, parameter)
        self._all([node.body] if isinstance(node, ast.Lambda) else node.body, node)
        self._scope.names = range(first_name, len(self.names))
        self._scope.attributes = range(first_attribute, len(self.attributes))
        self._scope, self._reach = outer

    def _class(self, node: ast.ClassDef) -> None:
        self._all([*node.decorator_list, *node.bases, *node.keywords], node)
        outer = self._enter(node, dict(self._reach))
        self._all(node.body, node)
        self._scope, self._reach = outer
        self.stored[node] = self._bind(node.name, Origin.DEFINITION, node)

    def _comprehension(self, node: Comprehension) -> None:
        outer = self._enter(node, dict(self._reach))
        for generator in node.generators:
            self.parents[generator] = node
            self._visit(generator.iter, generator)
            self._store(generator.target, generator, Origin.VALUE, generator.iter, (EACH,))
            for test in generator.ifs:
                self._visit(test, generator)
                self._narrow(test, holds=True)
        self._all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt], node)
        self._scope, self._reach = outer

    def _narrow(self, test: ast.expr, *, holds: bool) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self._narrow(operand, holds=not holds)
            case ast.BoolOp(operator, operands) if isinstance(operator, ast.And) is holds:
                for operand in operands:
                    self._narrow(operand, holds=holds)
            case ast.BoolOp(_, operands):
                self._branches(lambda operand: self._narrow(operand, holds=holds), operands)
            case ast.Call(ast.Name("isinstance"), [ast.Name(name), kind]) if holds:
                self._narrow_name(name, kind)
            case ast.Compare(ast.Call(ast.Name("type"), [ast.Name(name)]), [ast.Eq() | ast.Is() | ast.In()], [kind]):
                if holds:
                    self._narrow_name(name, kind)

    def _narrow_name(self, name: str, kind: ast.expr) -> None:
        if name in self._reach:
            earlier = tuple(unnarrowed(self._reach[name]))
            self._reach[name] = (Binding(name, self._scope, Origin.NARROWED, kind, earlier=earlier),)

    def _branches(self, run: Callable[[Any], bool | None], options: Iterable[object]) -> None:
        """Run each option from the same start. One that returns True has left, so nothing follows from it."""
        start, ends = self._reach, []
        for option in options:
            self._reach = dict(start)
            if not run(option):
                ends.append(self._reach)
        self._reach = _merged(ends) if ends else start

    def _if(self, node: ast.If | ast.IfExp) -> None:
        def run(holds: bool) -> bool:
            self._narrow(node.test, holds=holds)
            body = node.body if holds else node.orelse
            self._all(body if isinstance(body, list) else [body], node)
            return isinstance(body, list) and bool(body) and isinstance(body[-1], ast.Return | ast.Raise)

        self._visit(node.test, node)
        self._branches(run, [True, False])

    def _boolean(self, node: ast.BoolOp) -> None:
        before = dict(self._reach)
        for operand in node.values:
            self._visit(operand, node)
            self._narrow(operand, holds=isinstance(node.op, ast.And))
        self._reach = self._reach | before

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        if not isinstance(node, ast.While):
            self._visit(node.iter, node)
        before, first_use, first_binding = dict(self._reach), len(self.names), len(self._bound)
        if isinstance(node, ast.While):
            self._visit(node.test, node)
        else:
            self._store(node.target, node, Origin.VALUE, node.iter, (EACH,))
        self._all(node.body, node)
        inside = set(self._bound[first_binding:])
        for use in self.names[first_use:]:  # what a pass leaves reaches the uses that saw the value from before
            found = self.reaching.get(use, ())
            if any(binding not in inside for binding in unnarrowed(found)):
                carried = tuple(binding for binding in self._reach.get(use.id, ()) if binding in inside)
                self.reaching[use] = tuple(dict.fromkeys(found + carried))
        self._reach = _merged([before, self._reach])
        self._all(node.orelse, node)

    def _try(self, node: ast.Try) -> None:
        def run(handler: ast.ExceptHandler | None) -> bool:
            if handler is None:
                self._all(node.orelse, node)
                return False
            self._reach = _merged([before, self._reach])
            if handler.name:
                self._bind(handler.name, Origin.OTHER, handler)
            self._visit(handler, node)
            return isinstance(handler.body[-1], ast.Return | ast.Raise)

        before = dict(self._reach)
        self._all(node.body, node)
        self._branches(run, [None, *node.handlers])
        self._all(node.finalbody, node)

    def _with_item(self, node: ast.withitem) -> None:
        self._visit(node.context_expr, node)
        if node.optional_vars:
            self._store(node.optional_vars, node, Origin.OTHER, node, ())

    def _match(self, node: ast.Match) -> None:
        self._visit(node.subject, node)
        self._branches(lambda case: self._all([case], node), [*node.cases, None])

    def _capture(self, node: ast.MatchAs | ast.MatchStar) -> None:
        self._all(children_of(node), node)
        if node.name:
            self._bind(node.name, Origin.OTHER, node)

    def _return(self, node: ast.Return) -> None:
        self._scope.returns.append(node)
        self._all([node.value], node)

    def _declaration(self, node: ast.Global | ast.Nonlocal) -> None:
        self._scope.outer_names.update(node.names)


_HANDLERS: dict[type, Callable[[Scopes, Any], None]] = {
    ast.JoinedStr: Scopes._fstring,
    **dict.fromkeys((ast.Assign, ast.NamedExpr), Scopes._assign),
    ast.AnnAssign: Scopes._annotated,
    ast.AugAssign: Scopes._augmented,
    **dict.fromkeys((ast.Import, ast.ImportFrom), Scopes._import),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda), Scopes._function),
    ast.ClassDef: Scopes._class,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), Scopes._comprehension),
    **dict.fromkeys((ast.If, ast.IfExp), Scopes._if),
    ast.BoolOp: Scopes._boolean,
    **dict.fromkeys((ast.For, ast.AsyncFor, ast.While), Scopes._loop),
    ast.Try: Scopes._try,
    ast.Return: Scopes._return,
    ast.withitem: Scopes._with_item,
    ast.Match: Scopes._match,
    **dict.fromkeys((ast.MatchAs, ast.MatchStar), Scopes._capture),
    **dict.fromkeys((ast.Global, ast.Nonlocal), Scopes._declaration),
}
