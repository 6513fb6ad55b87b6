"""The kinds of a function's parameter: from its annotation, its default, the calls of it, and its role."""

import ast
import re
from functools import lru_cache

from porter.analysis.names.bindings import Function
from porter.analysis.names.classes import ClassInfo, decorator_names, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.values import kinds
from porter.analysis.values.annotations import annotated_kinds
from porter.analysis.values.callers import default_of
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Value, union
from porter.analysis.values.solver import Solver
from porter.mapping import settings


def parameter_kinds(solver: Solver, module: Module, parameter: ast.arg) -> Value:
    function = module.function(parameter)
    assert function is not None
    if parameter is receiver_of(module, function) and (owner := solver.classes.around(module, function)):
        if "classmethod" in decorator_names(function):
            return kinds.one(kinds.OwnClass(cls=owner))
        return _self_kinds(solver, owner)
    if parameter in (function.args.vararg, function.args.kwarg):
        sort = kinds.Tuple if parameter is function.args.vararg else kinds.Dict
        return kinds.container(sort, _role(solver, module, function, parameter) or UNKNOWN)
    default = default_of(function, parameter)
    found = solver.kinds(module, default) if default else NOTHING
    declared = annotated_kinds(solver, module, parameter.annotation) if parameter.annotation else UNKNOWN
    if declared.surely(kinds.Tensor, kinds.Str, kinds.DtypeObject, kinds.Null):  # callers add nothing
        return declared | (found - UNKNOWN)
    passed = solver.callers.arguments(module, parameter)
    if passed.values:
        found |= union([solver.kinds(*value) for value in passed.values])
    if declared.is_proved:
        return declared | (found - UNKNOWN)
    found |= declared - UNKNOWN
    role = _role(solver, module, function, parameter)
    if role and not found.shows(kinds.Number, kinds.Str, kinds.Sequence):
        return found | role
    if passed.is_complete and not found.shows(kinds.Unknown):
        return found
    if found.without(kinds.Null).is_unknown:
        found |= _suggested_by(parameter.arg)
    return found | UNKNOWN


def _self_kinds(solver: Solver, owner: ClassInfo) -> Value:
    """In a mixin, `self` is one of the classes that it is mixed into."""
    if owner.is_module or owner.stock_base:
        return kinds.instance(owner)
    heirs = solver.callers.heirs(owner)
    if not any(heir.is_module or heir.stock_base for heir in heirs.values):
        return kinds.instance(owner)
    bases = {base for heir in heirs.values for base in heir.bases}
    objects = [kinds.instance(heir) for heir in heirs.values if heir.stock_base or heir not in bases]
    if any(owner.module.call_of(use) for use in owner.module.scopes.stored[owner.node].uses):
        objects.append(kinds.instance(owner))
    return union(objects) | (NOTHING if heirs.is_complete_here else UNKNOWN)


@lru_cache(maxsize=4096)
def _suggested_by(name: str) -> Value:
    for pattern, result in settings("receivers")["parameter_names"].items():
        if re.fullmatch(pattern, name):
            return kinds.RESULTS[result]
    return NOTHING


def _role(solver: Solver, module: Module, function: Function, parameter: ast.arg) -> Value:
    """What PyTorch itself is likely to pass."""
    if getattr(function, "name", "") in ("forward", "backward"):
        owner = solver.classes.around(module, function)
        if owner and (owner.stock_base or _self_kinds(solver, owner).shows(kinds.Layer)):
            return NOTHING if parameter.arg == "ctx" else kinds.LIKELY_TENSOR
    for file, reference in solver.callers.references(module, function).values:
        match file.call_taking(reference):
            case ast.Call(ast.Attribute(receiver, "apply"), [_]):
                is_data = solver.kinds(file, receiver).surely(kinds.Other, kinds.Array)  # pandas has `apply` too
                return NOTHING if is_data else kinds.LAYER | UNKNOWN
    return NOTHING
