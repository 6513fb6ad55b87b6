"""What assignments and calls such as `append` put into an attribute or a container."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from porter.analysis.names.modules import Module
from porter.analysis.values import kinds
from porter.analysis.values.annotations import annotated_kinds
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Kind, Value, union
from porter.analysis.values.solver import Solver

_GROWING = (kinds.List, kinds.Dict, kinds.Layer)


def assigned_kinds(solver: Solver, module: Module, target: ast.expr) -> Value:
    parent = module.parents[target]
    if type(parent) is ast.Assign:
        return solver.kinds(module, parent.value)
    match parent:
        case ast.AnnAssign(annotation=annotation, value=value):
            declared = annotated_kinds(solver, module, annotation)
            return declared | solver.kinds(module, value) if value else declared
        case ast.Tuple(items) as outer if not any(isinstance(item, ast.Starred) for item in items):
            return assigned_kinds(solver, module, outer).element(items.index(target))
        case ast.AugAssign():
            return NOTHING
    return UNKNOWN


def with_additions(solver: Solver, module: Module, value: Value, uses: Iterable[ast.expr]) -> Value:
    """Widen what a container holds by what its uses put into it."""
    if not value.shows(*_GROWING) or not any(map(_can_grow, value)):
        return value
    added = [found for use in uses if (found := _addition(solver, module, use))]
    return Value([_widened(kind, added) for kind in value]) if added else value


def _can_grow(kind: Kind) -> bool:
    return isinstance(kind, _GROWING) and kind.held is not None


def _widened(kind: Kind, added: list[Value]) -> Kind:
    if not isinstance(kind, _GROWING) or kind.held is None:
        return kind
    starts_empty = not kind.held and not isinstance(kind, kinds.Dict)
    first = kind.first or (added[0] if starts_empty else NOTHING)
    return replace(kind, held=kinds.shallow(union([kind.held, *added])), first=kinds.shallow(first))


def _addition(solver: Solver, module: Module, use: ast.expr) -> Value:
    parent = module.parents[use]
    if isinstance(parent, ast.Attribute) and (call := module.call_of(parent)) and call.args:
        if parent.attr in ("append", "insert", "add_module", "setdefault"):
            return solver.kinds(module, call.args[-1])
        if parent.attr in ("extend", "update"):
            return solver.kinds(module, call.args[0]).item()
    if isinstance(parent, ast.Subscript) and parent.value is use and isinstance(parent.ctx, ast.Store):
        return assigned_kinds(solver, module, parent)
    if isinstance(parent, ast.AugAssign) and parent.target is use and isinstance(use, ast.Attribute):
        return solver.kinds(module, parent.value).element()
    return NOTHING
