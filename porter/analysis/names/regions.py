"""A run of statements as the body of a function: what it takes in, and what it must give back."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from porter.analysis.names.bindings import Scope
from porter.analysis.names.modules import Module

# What would leave the new function, bind a name inside it, or change what sort of function it is.
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_BINDERS = (
    ast.Global,
    ast.Nonlocal,
    ast.Delete,
    ast.Try,
    ast.Match,
    ast.NamedExpr,
    ast.Import,
    ast.ImportFrom,
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
)
_SUSPENSIONS = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)
_FRAME_READERS = ("super", "locals", "globals", "vars", "eval", "exec")


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from ast.walk(node)


def block_of(module: Module, statement: ast.AST) -> list[ast.stmt]:
    """The list of statements that it stands in."""
    fields = ast.iter_fields(module.parents[statement])
    return next(value for _, value in fields if isinstance(value, list) and statement in value)


def _names_assigned(targets: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in walk(targets) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _names_after_as(statement: ast.With) -> set[str]:
    return _names_assigned(item.optional_vars for item in statement.items if item.optional_vars)


def _assigned_on_entry(outer: ast.AST, block: list[ast.stmt]) -> set[str]:
    """What the head of a compound statement binds for one of its blocks."""
    if isinstance(outer, ast.For) and block is outer.body:
        return _names_assigned([outer.target])
    if isinstance(outer, ast.With):
        return _names_after_as(outer)
    return set()


def surely_assigned(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that have a value after these statements, on every path. A loop may not run at all."""
    found: set[str] = set()
    for statement in statements:
        match statement:
            case ast.Assign(targets):
                found |= _names_assigned(targets)
            case ast.AugAssign(target) | ast.AnnAssign(target, value=ast.expr()):
                found |= _names_assigned([target])
            case ast.If(_, body, otherwise):
                found |= surely_assigned(body) & surely_assigned(otherwise)
            case ast.With(_, body):
                found |= _names_after_as(statement) | surely_assigned(body)
    return found


def _is_unmovable(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id in _FRAME_READERS
    return isinstance(node, (*_JUMPS, *_BINDERS, *_SUSPENSIONS))


class Region:
    def __init__(self, module: Module, statements: Sequence[ast.stmt]) -> None:
        self.module = module
        self.statements = statements
        self.nodes = set(walk(statements))
        self._function = module.function(statements[0])
        self.scope: Scope = module.scopes.of[self._function or module.tree]
        names = [node for node in self.nodes if isinstance(node, ast.Name)]
        self._names = sorted(names, key=lambda name: (name.lineno, name.col_offset))

    @cached_property
    def assigned(self) -> list[str]:
        """The variables of the code around it that it assigns to, in their order."""
        stored = self.module.scopes.stored
        bindings = [stored[name] for name in self._names if name in stored]
        return list(dict.fromkeys(binding.name for binding in bindings if self._is_outside(binding.scope)))

    @cached_property
    def inputs(self) -> list[ast.Name]:
        """The reads that may see a value from before the region."""
        return [name for name in self._names if self._may_read_earlier_value(name)]

    @cached_property
    def outputs(self) -> list[str]:
        """The names that the region assigns and that later code, or its own next run, may read."""
        read_again = {name.id for name in self.inputs}
        return [name for name in self.assigned if name in read_again or self._uses_outside(name)]

    def bound_before(self, node: ast.AST) -> set[str]:
        """The names that surely have a value when the node runs."""
        parameters = {name for name, bound in self.scope.bindings.items() if isinstance(bound[0].node, ast.arg)}
        return parameters | self._assigned_before(node, counts=lambda statement: True)

    def obstacle(self) -> str | None:
        """Why the statements would mean something else inside a function."""
        unmovable = [getattr(node, "lineno", 0) for node in self.nodes if _is_unmovable(node)]
        if unmovable:
            return f"line {min(unmovable)} cannot move into a function"
        for name in self.assigned:
            if self._is_shared_with_another_function(name):
                return f"`{name}` is shared with another function"
        if unsure := self._without_sure_value():
            return f"`{min(unsure)}` does not have a value on every path"
        return None

    def _is_outside(self, scope: Scope) -> bool:
        """As opposed to that of a comprehension or a lambda in the region."""
        return scope.node not in self.nodes

    def _may_read_earlier_value(self, name: ast.Name) -> bool:
        bindings = self.module.scopes.reaching.get(name, ())
        if not any(self._is_outside(binding.scope) for binding in bindings):
            return False
        return name.id not in self._assigned_before(name, counts=self.nodes.__contains__)

    def _assigned_before(self, node: ast.AST, counts: Callable[[ast.AST], bool]) -> set[str]:
        """By the statements that count, in the node's own block and in those around it."""
        found: set[str] = set()
        for inner in (node, *self.module.ancestors(node)):
            if inner is self.scope.node or not counts(inner):
                break
            if not isinstance(inner, ast.stmt):
                continue
            block = block_of(self.module, inner)
            found |= surely_assigned(filter(counts, block[: block.index(inner)]))
            outer = self.module.parents[inner]
            if counts(outer):
                found |= _assigned_on_entry(outer, block)
        return found

    def _uses_outside(self, name: str) -> list[ast.Name]:
        bindings = self.scope.bindings.get(name, ())
        return [use for binding in bindings for use in binding.uses if use not in self.nodes]

    def _is_shared_with_another_function(self, name: str) -> bool:
        if name in self.scope.outer_names:
            return True
        return any(self.module.function(use) is not self._function for use in self._uses_outside(name))

    def _without_sure_value(self) -> set[str]:
        """The names that might have no value where they are passed in, or where they are returned."""
        passed_in = {name.id for name in self.inputs}.intersection(self.assigned)
        only_returned = set(self.outputs) - passed_in
        unsure_at_start = passed_in - self.bound_before(self.statements[0])
        unsure_at_end = only_returned - surely_assigned(self.statements)
        return unsure_at_start | unsure_at_end
