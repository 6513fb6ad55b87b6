"""Scopes, and which bindings can reach each use of a name."""

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from porter.analysis.names.bindings import (
    EACH,
    REST,
    Binding,
    Comprehension,
    Function,
    Origin,
    Scope,
    unnarrowed,
)
from porter.analysis.names.narrowing import drop_idle_narrowing, narrow
from porter.analysis.names.reach import Bindings, Changes, Reach, merged
from porter.analysis.names.uses import list_uses, resolve_free_names
from porter.analysis.source.file import MAX_DEPTH, Source, SourceError
from porter.analysis.source.fstrings import place_fields
from porter.analysis.source.syntax import children_of, last_name
from porter.mapping.import_statements import imports_of

_MAX_NAME_LENGTH = 80  # a longer string is prose, and names nothing
_LEAVING = (ast.Return, ast.Raise, ast.Continue, ast.Break)


class _OpenLoop(NamedTuple):
    start: int  # a mark of the reach
    jumps: list[Changes]  # what has changed at each `break` and `continue`


def _leaves(block: Sequence[ast.AST]) -> bool:
    return bool(block) and isinstance(block[-1], _LEAVING)


class Scopes:
    """One walk in execution order, which also records each node's parent."""

    def __init__(self, tree: ast.Module, source: Source) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.reaching: dict[ast.Name, Bindings] = {}
        self.stored: dict[ast.AST, Binding] = {}
        self.top = Scope(tree, None)
        self.of: dict[ast.AST, Scope] = {tree: self.top}
        self.imports: list[ast.Import | ast.ImportFrom] = []
        self.calls: list[ast.Call] = []
        self.names: list[ast.Name] = []  # those that are read
        self.attributes: list[ast.Attribute] = []
        self.subscripts: list[ast.Subscript] = []
        self.strings: set[str] = set()
        self._source = source
        self._depth = 0
        self._scope = self.top
        self._reach = Reach()
        self._loops: list[_OpenLoop] = []
        self._free: list[tuple[ast.Name, Scope]] = []
        self._bound: list[Binding] = []
        self._bound_from_inside: list[Binding] = []  # through `global` or `nonlocal`
        self._all(tree.body, tree)
        self.final = self._final_bindings()  # what another file can import
        self._add_bindings_from_inside()
        self.unbound = resolve_free_names(self._free, self.reaching)  # builtins, and what star imports bring
        list_uses(self.reaching)

    def _final_bindings(self) -> dict[str, Bindings]:
        final = {
            name: tuple(unnarrowed(bindings) or self.top.bindings.get(name, ()))
            for name, bindings in self._reach.current.items()
        }
        for binding in self._bound_from_inside:
            if binding.scope is self.top:
                final[binding.name] = (*final.get(binding.name, ()), binding)
        return final

    def _add_bindings_from_inside(self) -> None:
        """Any call may have run a function that assigns to an outer name, so its uses may see all its bindings."""
        shared = {(binding.scope, binding.name) for binding in self._bound_from_inside}
        if not shared:
            return
        for use, bindings in self.reaching.items():
            first = bindings[0]
            if first.origin is not Origin.NARROWED and (first.scope, use.id) in shared:
                self._free.append((use, first.scope))

    def _bind(self, name: str, origin: Origin, node: ast.AST, path: tuple[int, ...] = (), target: str = "") -> Binding:
        scope = self._scope
        while scope.parent and name in scope.outer_names:
            scope = scope.parent.home_of(name) or self.top
        binding = Binding(name, scope, origin, node, path, target, [])
        if type(node) is ast.Name or type(node) is ast.Attribute:
            binding.is_plain = bool(path) or origin is not Origin.VALUE
        elif type(node) is ast.alias:
            binding.is_plain = False
        scope.bindings.setdefault(name, []).append(binding)
        self._reach.set(name, (binding,))
        self._bound.append(binding)
        if scope is not self._scope:
            self._bound_from_inside.append(binding)
        return binding

    def _store(self, target: ast.expr, parent: ast.AST, origin: Origin, node: ast.AST, path: tuple[int, ...]) -> None:
        self.parents[target] = parent
        if type(target) is ast.Attribute:
            self._all((target,), parent)
        elif type(target) is ast.Name:
            self.stored[target] = self._bind(target.id, origin, node, path)
            if len(path) == 1 and isinstance(parent, ast.Tuple) and REST not in _unpacking_steps(parent.elts):
                self.stored[target].unpacked_among = len(parent.elts)
        elif isinstance(target, ast.Tuple | ast.List):
            for item, step in zip(target.elts, _unpacking_steps(target.elts), strict=True):
                self._store(item, target, origin, node, (*path, step))
        elif isinstance(target, ast.Starred):
            self._store(target.value, target, origin, node, path)
        else:
            self._visit(target, parent)

    def _all(self, nodes: Iterable[ast.AST | None], parent: ast.AST) -> None:
        """The commonest nodes are dealt with here, since a call for each would double the time."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise SourceError(f"it is nested more than {MAX_DEPTH} levels deep", getattr(parent, "lineno", 1))
        parents = self.parents
        for node in nodes:
            if node is None:
                continue
            parents[node] = parent
            if type(node) is ast.keyword:
                parents[node.value] = node
                node = node.value
            if type(node) is ast.Attribute and type(node.value) is ast.Name:
                self.attributes.append(node)
                parents[node.value] = node
                node = node.value
            if type(node) is ast.Name:
                if bindings := self._reach.current.get(node.id):
                    self.reaching[node] = bindings
                else:
                    self._free.append((node, self._scope))
                self.names.append(node)
            elif type(node) is ast.Constant:
                if type(node.value) is str and len(node.value) < _MAX_NAME_LENGTH:
                    self.strings.add(node.value)
            elif type(node) is ast.Attribute:
                self.attributes.append(node)
                self._all((node.value,), node)
            elif type(node) is ast.Call:
                self.calls.append(node)
                self._all([node.func, *node.args, *node.keywords], node)
            elif type(node) is ast.Subscript:
                self.subscripts.append(node)
                self._all((node.value, node.slice), node)
            elif handler := _HANDLERS.get(type(node)):
                handler(self, node)
            else:
                self._all(children_of(node), node)
        self._depth -= 1

    def _visit(self, node: ast.AST, parent: ast.AST) -> None:
        self._all((node,), parent)

    def _narrow(self, test: ast.expr, *, holds: bool) -> None:
        narrow(self._reach, self._scope, test, holds=holds)

    def _fstring(self, node: ast.JoinedStr) -> None:
        if not isinstance(self.parents[node], ast.FormattedValue):
            place_fields(node, self._source)
        self._all(node.values, node)

    def _assign(self, node: ast.Assign | ast.NamedExpr) -> None:
        self._all((node.value,), node)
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
        for alias, imported in zip(node.names, imports_of(node), strict=True):
            self.parents[alias] = node
            if alias.name != "*":
                self.stored[alias] = self._bind(imported.bound, Origin.IMPORT, alias, target=imported.target)

    def _enter(self, node: ast.AST) -> Scope:
        """Gives the scope to go back to."""
        outer = self._scope
        self._scope = self.of[node] = Scope(node, outer)
        return outer

    def _function(self, node: Function) -> None:
        first_name, first_attribute = len(self.names), len(self.attributes)
        parameters = self._signature(node)
        outer, outer_reach, outer_loops = self._enter(node), self._reach, self._loops
        self._reach, self._loops = Reach(), []
        self._scope.receiver = _receiver(node) if type(outer.node) is ast.ClassDef else None
        for parameter in parameters:
            self.stored[parameter] = self._bind(parameter.arg, Origin.PARAMETER, parameter)
        self._all([node.body] if isinstance(node, ast.Lambda) else node.body, node)
        self._scope.names = range(first_name, len(self.names))
        self._scope.attributes = range(first_attribute, len(self.attributes))
        self._scope, self._reach, self._loops = outer, outer_reach, outer_loops

    def _signature(self, node: Function) -> list[ast.arg]:
        """Walk what runs where the function is defined. Gives its parameters."""
        spec = node.args
        self.parents[spec] = node
        self._all([*spec.defaults, *spec.kw_defaults], spec)
        parameters = [*spec.posonlyargs, *spec.args, *spec.kwonlyargs, *filter(None, [spec.vararg, spec.kwarg])]
        for parameter in parameters:
            self.parents[parameter] = spec
            if parameter.annotation:
                self._all((parameter.annotation,), parameter)
        if not isinstance(node, ast.Lambda):
            self._all([*node.decorator_list, node.returns], node)
            self.stored[node] = self._bind(node.name, Origin.DEFINITION, node)
        return parameters

    def _class(self, node: ast.ClassDef) -> None:
        self._all([*node.decorator_list, *node.bases, *node.keywords], node)
        outer, start = self._enter(node), self._reach.mark()
        self._all(node.body, node)
        self._scope = outer
        self._reach.rewind(start)
        self.stored[node] = self._bind(node.name, Origin.DEFINITION, node)

    def _comprehension(self, node: Comprehension) -> None:
        outer, start = self._enter(node), self._reach.mark()
        for generator in node.generators:
            self.parents[generator] = node
            self._visit(generator.iter, generator)
            self._store(generator.target, generator, Origin.VALUE, generator.iter, (EACH,))
            for test in generator.ifs:
                self._visit(test, generator)
                self._narrow(test, holds=True)
        self._all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt], node)
        self._scope = outer
        self._reach.rewind(start)

    def _if(self, node: ast.If | ast.IfExp) -> None:
        self._visit(node.test, node)
        start, paths = self._reach.mark(), []
        for holds, arm in ((True, node.body), (False, node.orelse)):
            block: Sequence[ast.AST] = arm if isinstance(arm, list) else [arm]
            self._narrow(node.test, holds=holds)
            self._all(block, node)
            changes = self._reach.rewind(start)
            if not _leaves(block):
                paths.append(changes)
        if any(paths):
            if len(paths) > 1:
                drop_idle_narrowing(self._reach, paths)
            self._reach.join(paths)

    def _assert(self, node: ast.Assert) -> None:
        self._all([node.test, node.msg], node)
        self._narrow(node.test, holds=True)

    def _boolean(self, node: ast.BoolOp) -> None:
        start = self._reach.mark()
        for operand in node.values:
            self._visit(operand, node)
            self._narrow(operand, holds=isinstance(node.op, ast.And))
        if changes := self._reach.rewind(start):
            paths = [{}, changes]
            drop_idle_narrowing(self._reach, paths)
            self._reach.join(paths)

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        if not isinstance(node, ast.While):
            self._visit(node.iter, node)
        loop = _OpenLoop(self._reach.mark(), [])
        first_use, first_binding = len(self.names), len(self._bound)
        if isinstance(node, ast.While):
            self._visit(node.test, node)
        else:
            self._store(node.target, node, Origin.VALUE, node.iter, (EACH,))
        self._loops.append(loop)
        self._all(node.body, node)
        self._loops.pop()
        paths = [{}, *loop.jumps, self._reach.rewind(loop.start)]
        drop_idle_narrowing(self._reach, paths)
        self._reach.join(paths)
        self._carry_over(self.names[first_use:], set(self._bound[first_binding:]), loop.start)
        after_passes = self._reach.mark()
        self._all(node.orelse, node)
        self._reach.join([{}, self._reach.rewind(after_passes)])  # a `break` skips the `else`

    def _carry_over(self, uses: list[ast.Name], inside: set[Binding], start: int) -> None:
        """What one pass of a loop leaves reaches the uses that saw the value from before the loop."""
        left = self._reach.changes_since(start)
        for use in uses:
            if use.id not in left or use not in self.reaching:
                continue
            found = self.reaching[use]
            if inside.issuperset(unnarrowed(found)):
                continue
            carried = tuple(binding for binding in unnarrowed(left[use.id]) if binding in inside)
            if left[use.id] and not carried:
                continue
            if together := merged([found, carried]):
                self.reaching[use] = together
            else:
                self._free.append((use, self.reaching.pop(use)[0].scope))

    def _jump(self, node: ast.Break | ast.Continue) -> None:
        if self._loops:
            loop = self._loops[-1]
            loop.jumps.append(self._reach.changes_since(loop.start))

    def _try(self, node: ast.Try) -> None:
        start, first_binding = self._reach.mark(), len(self._bound)
        self._all(node.body, node)
        interrupted = self._any_of(self._bound[first_binding:])
        self._all(node.orelse, node)
        paths = [self._reach.rewind(start)]
        for handler in node.handlers:
            self._reach.join([{}, interrupted])
            if handler.name:
                self._bind(handler.name, Origin.OTHER, handler)
            self._visit(handler, node)
            changes = self._reach.rewind(start)
            if not _leaves(handler.body):
                paths.append(changes)
        self._reach.join(paths)
        self._all(node.finalbody, node)

    def _any_of(self, bindings: list[Binding]) -> Changes:
        """An error may come after any of these."""
        by_name: dict[str, list[Bindings]] = {}
        for binding in bindings:
            if binding.scope is self._scope:
                by_name.setdefault(binding.name, []).append((binding,))
        return {name: merged(alternatives) for name, alternatives in by_name.items()}

    def _with_item(self, node: ast.withitem) -> None:
        self._visit(node.context_expr, node)
        if node.optional_vars:
            self._store(node.optional_vars, node, Origin.OTHER, node, ())

    def _match(self, node: ast.Match) -> None:
        self._visit(node.subject, node)
        start = self._reach.mark()
        paths: list[Changes] = []
        for case in node.cases:
            self._visit(case, node)
            paths.append(self._reach.rewind(start))
        self._reach.join([*paths, {}])

    def _capture(self, node: ast.MatchAs | ast.MatchStar) -> None:
        self._all(children_of(node), node)
        if node.name:
            self._bind(node.name, Origin.OTHER, node)

    def _return(self, node: ast.Return) -> None:
        self._scope.returns.append(node)
        self._all([node.value], node)

    def _yield(self, node: ast.Yield | ast.YieldFrom) -> None:
        self._scope.yields.append(node)
        self._all([node.value], node)

    def _declaration(self, node: ast.Global | ast.Nonlocal) -> None:
        self._scope.outer_names.update(node.names)


def _receiver(method: Function) -> ast.arg | None:
    parameters = method.args.posonlyargs or method.args.args
    is_static = "staticmethod" in map(last_name, getattr(method, "decorator_list", ()))
    return parameters[0] if parameters and not is_static else None


def _unpacking_steps(targets: list[ast.expr]) -> list[int]:
    for star, target in enumerate(targets):
        if isinstance(target, ast.Starred):
            return [*range(star), REST, *[EACH] * (len(targets) - star - 1)]
    return list(range(len(targets)))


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
    ast.Assert: Scopes._assert,
    ast.BoolOp: Scopes._boolean,
    **dict.fromkeys((ast.For, ast.AsyncFor, ast.While), Scopes._loop),
    **dict.fromkeys((ast.Break, ast.Continue), Scopes._jump),
    ast.Try: Scopes._try,
    ast.Return: Scopes._return,
    **dict.fromkeys((ast.Yield, ast.YieldFrom), Scopes._yield),
    ast.withitem: Scopes._with_item,
    ast.Match: Scopes._match,
    **dict.fromkeys((ast.MatchAs, ast.MatchStar), Scopes._capture),
    **dict.fromkeys((ast.Global, ast.Nonlocal), Scopes._declaration),
}
