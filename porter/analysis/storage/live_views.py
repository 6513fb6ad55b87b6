"""Evidence that a write has to pass between a view and its base. In a graph it does not, since views are copies."""

import ast

from porter.analysis.storage.lineage import lineage
from porter.analysis.storage.ownership import Ownership
from porter.analysis.storage.variables import bindings_at
from porter.analysis.values import kinds
from porter.mapping.schema import TENSOR

_EXAMINED_USES = 16  # of each binding, which keeps the time linear


def _base_of(ownership: Ownership, node: ast.AST) -> ast.expr | None:
    """The tensor that this expression is a view of."""
    module = ownership.module
    if isinstance(node, ast.Subscript):
        base = ownership.inference.kinds(module, node.value)
        return node.value if base.may_be(kinds.Tensor) and not base.shows(kinds.Container) else None
    if isinstance(node, ast.Attribute):
        row = ownership.inference.table.member(TENSOR, node.attr)
        return node.value if row and row.returns == "view" and not row.is_callable else None
    row = ownership.sharing.row(module, node) if isinstance(node, ast.Call) else None
    if row and row.returns in ("view", "views"):
        return next(iter(ownership.sharing.effect(module, node).shares), None)
    return None


def _is_viewed_before(ownership: Ownership, name: ast.Name) -> bool:
    """As by `rows = x.view(-1, 3)`."""
    module = ownership.module
    for binding in bindings_at(module, name):
        for use in binding.uses[:_EXAMINED_USES]:
            statement = module.statement(use)
            if use.lineno >= name.lineno or not isinstance(statement, ast.Assign):
                continue
            view: ast.expr | None = statement.value
            while view is not None and view is not use:
                view = _base_of(ownership, view)
            if view is use and statement.value is not use:
                return True
    return False


def meets_a_view(ownership: Ownership, target: ast.expr) -> bool:
    """Is it a view of something that is read again, or the base of a view that has a name?"""
    for step in lineage(ownership, target):
        base = _base_of(ownership, step)
        if base is not None and not ownership.is_disposable(base):
            return True
    return isinstance(target, ast.Name) and _is_viewed_before(ownership, target)
