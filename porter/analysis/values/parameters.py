"""The kinds of a function's parameter: from its annotation, its default, the calls in its file, and its role."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from porter.analysis.names.bindings import Function
from porter.analysis.names.classes import ClassInfo, decorator_names, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.values import kinds
from porter.analysis.values.annotations import annotated_kinds, instance
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Value, tags, union
from porter.mapping import settings

if TYPE_CHECKING:
    from porter.analysis.values.inference import Inference


def default_of(function: Function, parameter: ast.arg) -> ast.expr | None:
    spec = function.args
    if parameter in spec.kwonlyargs:
        return spec.kw_defaults[spec.kwonlyargs.index(parameter)]
    positional = [*spec.posonlyargs, *spec.args]
    from_end = len(positional) - positional.index(parameter) if parameter in positional else 0
    return spec.defaults[-from_end] if 0 < from_end <= len(spec.defaults) else None


def references(inference: Inference, module: Module, function: Function) -> list[ast.expr]:
    """The expressions in its own file that may stand for the function."""
    if function not in inference.references:
        inference.references[function] = _references(inference, module, function)
    return inference.references[function]


def _references(inference: Inference, module: Module, function: Function) -> list[ast.expr]:
    if isinstance(function, ast.Lambda):
        return [function]
    owner = module.parents[function]
    if not isinstance(owner, ast.ClassDef):
        return list(module.scopes.stored[function].uses)
    if function.name != "__init__":
        return [] if function.name == "forward" else list(module.attributes_by_name.get(function.name, ()))
    found: list[ast.expr] = []
    for info in inference.classes.defined_in(module):
        own, inherited = info.method("__init__"), info.method("__init__", inherited_only=True)
        if own and own.node is function:
            found += [use for use in module.scopes.stored[info.node].uses if _may_construct(module, use)]
        elif own and inherited and inherited.node is function:
            calls = module.attributes_by_name.get("__init__", ())
            found += [use for use in calls if module.function(use) is own.node and isinstance(use.value, ast.Call)]
    return found


def _may_construct(module: Module, use: ast.Name) -> bool:
    call = module.call_taking(use)
    if call and isinstance(call.func, ast.Name) and call.func.id in ("super", "isinstance", "issubclass"):
        return False
    return not isinstance(module.parents[use], ast.Attribute | ast.ClassDef | ast.arg)


def passed_values(inference: Inference, module: Module, parameter: ast.arg) -> Iterator[ast.expr | None]:
    """What each call in the file passes for a parameter. None stands for a call that cannot be read."""
    function = module.function(parameter)
    assert function is not None
    positional = [*function.args.posonlyargs, *function.args.args][receiver_of(module, function) is not None :]
    index = positional.index(parameter) if parameter in positional else None
    for reference in references(inference, module, function):
        call = module.call_of(reference)
        named = {keyword.arg: keyword.value for keyword in call.keywords} if call else {}
        if parameter.arg in named:
            yield named[parameter.arg]
        elif call is None or any(isinstance(item, ast.Starred) for item in call.args):
            yield None
        elif index is not None and index < len(call.args):
            yield call.args[index]
        elif None in named:
            yield None


def parameter_kinds(inference: Inference, module: Module, parameter: ast.arg) -> Value:
    function = module.function(parameter)
    assert function is not None
    owner = inference.classes.around(module, function)
    if owner and parameter is receiver_of(module, function):
        return kinds.of("class", owner) if "classmethod" in decorator_names(function) else instance(owner)
    role = _role(inference, module, function, parameter, owner)
    if parameter in (function.args.vararg, function.args.kwarg):
        return kinds.container("tuple" if parameter is function.args.vararg else "dict", role or UNKNOWN)
    default = default_of(function, parameter)
    found = inference.kinds(module, default) if default else NOTHING
    passed = [inference.kinds(module, v) if v else UNKNOWN for v in passed_values(inference, module, parameter)]
    found |= union(passed)
    declared = annotated_kinds(inference, module, parameter.annotation) if parameter.annotation else UNKNOWN
    if "unknown" not in tags(declared):
        return declared | (found - UNKNOWN)
    found |= declared - UNKNOWN
    if role and not tags(found) & {"int", "float", "bool", "str", "tuple", "list"}:
        return found | role
    if found - kinds.NONE - UNKNOWN == NOTHING:
        found |= _by_name(parameter.arg)
    # Other files may call it too, unless it is local to a function.
    return found if passed and module.function(function) else found | UNKNOWN


@lru_cache(maxsize=4096)
def _by_name(name: str) -> Value:
    """What a parameter's name suggests. It never stands without doubt."""
    for pattern, result in settings("receivers")["parameter_names"].items():
        if re.fullmatch(pattern, name):
            return kinds.RESULTS[result]
    return NOTHING


def _role(
    inference: Inference, module: Module, function: Function, parameter: ast.arg, owner: ClassInfo | None
) -> Value:
    name = getattr(function, "name", "")
    if owner and name in ("forward", "backward") and (owner.is_module or owner.stock_base):
        return kinds.LIKELY_TENSOR if parameter.arg != "ctx" else NOTHING
    for reference in references(inference, module, function) if "apply" in module.attributes_by_name else ():
        call = module.call_taking(reference)
        if call and isinstance(call.func, ast.Attribute) and call.func.attr == "apply" and len(call.args) == 1:
            is_foreign = tags(inference.kinds(module, call.func.value)) <= {"other", "array"}
            return NOTHING if is_foreign else kinds.MODULE | UNKNOWN
    return NOTHING
