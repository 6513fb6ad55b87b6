"""How many axes a tensor has, where the source proves it."""

import ast

from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.flow import origins
from porter.analysis.values.solver import Solver
from porter.mapping import settings
from porter.mapping.binding import literal_of

_MAX_STEPS = 60  # expressions that one question looks at, so that a long chain costs no more than a short one


def rank_of(solver: Solver, module: Module, node: ast.expr) -> int | None:
    return _RankSearch(solver).of(module, node)


class _RankSearch:
    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.names = settings("contents")["ranks"]
        self.known: dict[ast.expr, int | None] = {}

    def of(self, module: Module, node: ast.expr) -> int | None:
        if node not in self.known:
            self.known[node] = None  # a loop may change the rank on each pass
            if len(self.known) <= _MAX_STEPS and module.attributes_by_name.keys().isdisjoint(self.names["in_place"]):
                self.known[node] = self._find(module, node)
        return self.known[node]

    def _find(self, module: Module, node: ast.expr) -> int | None:
        if found := origins(self.solver, module, node):
            return self._common([self.of(*place) for place in found.values]) if found.is_complete_here else None
        match node:
            case ast.UnaryOp(_, value) | ast.Attribute(value, "T" | "mT" | "data"):
                return self.of(module, value)
            case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
                return self._broadcast(module, [left, right])
            case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq()], [right]):
                return self._broadcast(module, [left, right])
            case ast.Call(callee, arguments) if self.solver.names.api(module, callee):
                return self._of_call(module, node, arguments)
            case ast.Call(ast.Attribute(receiver), arguments) if self._kinds(module, receiver).likely(kinds.Tensor):
                return self._of_call(module, node, [receiver, *arguments])
        return None

    def _kinds(self, module: Module, node: ast.expr) -> kinds.Value:
        return self.solver.kinds(module, node)

    def _common(self, ranks: list[int | None]) -> int | None:
        return ranks[0] if len(set(ranks)) == 1 else None

    def _broadcast(self, module: Module, operands: list[ast.expr]) -> int | None:
        ranks = [self.of(module, node) for node in operands if not self._kinds(module, node).surely(kinds.Number)]
        return None if None in ranks or not ranks else max(rank for rank in ranks if rank is not None)

    def _of_call(self, module: Module, call: ast.Call, operands: list[ast.expr]) -> int | None:
        name = last_name(call.func)
        if name in self.names["from_sizes"]:
            return self._count_sizes(module, operands)
        if name in self.names["from_later_sizes"]:
            return self._count_sizes(module, operands[1:])
        if name in self.names["fixed"]:
            return int(self.names["fixed"][name])
        if not operands:
            return None
        if name in self.names["reducing"]:
            return 0 if len(operands) == 1 and not call.keywords else None
        if name == "flatten" and len(operands) == 1 and not call.keywords:
            return 1
        if name == "flatten" and len(operands) == 2 and not call.keywords:
            start = literal_of(operands[1])
            return start + 1 if isinstance(start, int) and start >= 0 else None
        if name in self.names["keeping"]:
            return self.of(module, operands[0])
        if name == "unsqueeze" and (rank := self.of(module, operands[0])) is not None:
            return rank + 1
        return None

    def _count_sizes(self, module: Module, sizes: list[ast.expr]) -> int | None:
        """For `f(2, 3)` and `f((2, 3))`."""
        match sizes:
            case [ast.Tuple(items) | ast.List(items)]:
                sizes = items
            case [only] if not self._kinds(module, only).surely(kinds.Int):
                return None
            case []:
                return None
        return None if any(isinstance(size, ast.Starred) for size in sizes) else len(sizes)
