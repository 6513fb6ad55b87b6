"""A run of statements as the body of a function: what it takes in, and what it must give back."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from porter.analysis.names.bindings import Scope
from porter.analysis.names.modules import Module

_UNMOVABLE = (
    *(ast.Return, ast.Break, ast.Continue, ast.Global, ast.Nonlocal, ast.Delete, ast.Try, ast.Match, ast.NamedExpr),
    *(ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.AsyncFor, ast.AsyncWith),
    *(ast.Yield, ast.YieldFrom, ast.Await),
)
_FRAME_READERS = ("super", "locals", "globals", "vars", "eval", "exec")


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (inner for node in nodes for inner in ast.walk(node))


def block_of(module: Module, statement: ast.AST) -> list[ast.stmt]:
    fields = ast.iter_fields(module.parents[statement])
    return next(value for _, value in fields if isinstance(value, list) and statement in value)


def _targets(nodes: Iterable[ast.AST | None]) -> set[str]:
    found = walk(filter(None, nodes))
    return {node.id for node in found if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def surely_assigned(statements: Iterable[ast.stmt]) -> set[str]:
    found: set[str] = set()
    for statement in statements:
        match statement:
            case ast.Assign(targets):
                found |= _targets(targets)
            case ast.AugAssign(target) | ast.AnnAssign(target, _, ast.expr()):
                found |= _targets([target])
            case ast.If(_, body, otherwise):
                found |= surely_assigned(body) & surely_assigned(otherwise)
            case ast.With(items, body):
                found |= _targets(item.optional_vars for item in items) | surely_assigned(body)
    return found


class Region:
    def __init__(self, module: Module, statements: Sequence[ast.stmt]) -> None:
        self.module = module
        self.statements = statements
        self.nodes = set(walk(statements))
        self.scope: Scope = module.scopes.of[module.function(statements[0]) or module.tree]
        names = sorted((n for n in self.nodes if isinstance(n, ast.Name)), key=lambda n: (n.lineno, n.col_offset))
        stored = (module.scopes.stored.get(name) for name in names)
        self.assigned = list(dict.fromkeys(one.name for one in stored if one and self._is_shared(one.scope)))
        self._reads = [name for name in names if name in module.scopes.reaching]

    def _is_shared(self, scope: Scope) -> bool:
        return scope.node not in self.nodes

    def bound_before(self, node: ast.AST, within: bool = False) -> set[str]:
        """The names that surely have a value when the node runs; with `within`, from the region's own statements."""
        found: set[str] = set()
        for inner in [node, *self.module.ancestors(node)]:
            outer = self.module.parents.get(inner)
            if inner is self.scope.node or (within and inner not in self.nodes):
                break
            if isinstance(inner, ast.stmt):
                block = block_of(self.module, inner)
                found |= surely_assigned(s for s in block[: block.index(inner)] if s in self.nodes or not within)
                if isinstance(outer, ast.For) and block is outer.body and (outer in self.nodes or not within):
                    found |= _targets([outer.target])
                if isinstance(outer, ast.With) and (outer in self.nodes or not within):
                    found |= _targets(item.optional_vars for item in outer.items)
        arguments = {name for name, bound in self.scope.bindings.items() if isinstance(bound[0].node, ast.arg)}
        return found if within else found | arguments

    @cached_property
    def inputs(self) -> list[ast.Name]:
        """The reads that may see a value from before the region."""
        return [
            name
            for name in self._reads
            if any(self._is_shared(binding.scope) for binding in self.module.scopes.reaching[name])
            and name.id not in self.bound_before(name, within=True)
        ]

    @cached_property
    def outputs(self) -> list[str]:
        """The names that the region assigns and that later code, or its own next run, may read."""
        read_again = {name.id for name in self.inputs}
        return [name for name in self.assigned if name in read_again or self._uses_outside(name)]

    def _uses_outside(self, name: str) -> list[ast.Name]:
        uses = (use for binding in self.scope.bindings.get(name, ()) for use in binding.uses)
        return [use for use in uses if use not in self.nodes]

    def obstacle(self) -> str | None:
        """Why the statements would mean something else inside a function."""
        for node in sorted(self.nodes, key=lambda node: getattr(node, "lineno", 0)):
            if isinstance(node, _UNMOVABLE) or (isinstance(node, ast.Name) and node.id in _FRAME_READERS):
                return f"line {node.lineno} cannot move into a function"
        owner = self.module.function(self.statements[0])
        for name in self.assigned:
            elsewhere = any(self.module.function(use) is not owner for use in self._uses_outside(name))
            if name in self.scope.outer_names or elsewhere:
                return f"`{name}` is shared with another function"
        taken = {name.id for name in self.inputs} & set(self.assigned)
        unsure = (taken - self.bound_before(self.statements[0])) | (
            set(self.outputs) - taken - surely_assigned(self.statements)
        )
        return f"`{min(unsure)}` does not have a value on every path" if unsure else None
