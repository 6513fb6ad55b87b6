"""Whether a Parameter may be given new memory, which its older views would not follow."""

import ast

from porter.analysis.names.bindings import Function, unnarrowed
from porter.analysis.names.mentions import Mention
from porter.analysis.names.modules import Module
from porter.analysis.storage.ownership import Ownership
from porter.mapping import settings

# What a Parameter is usually called where a loop over `parameters()` does not say.
_USUAL_NAMES = ("weight", "bias")
# These reach a Parameter without naming it.
_LISTINGS = ("parameters", "named_parameters", "state_dict")


def _is_nearby(ownership: Ownership, *keys: str) -> bool:
    return any(ownership.inference.neighbourhood.has(ownership.module, key) for key in keys)


def _may_be_computed(ownership: Ownership) -> bool:
    names = settings("initializers")["computing_weights"]
    return _is_nearby(ownership, *(how.of(name) for name in names for how in (Mention.ATTRIBUTE, Mention.IMPORT)))


def _may_be_listed(ownership: Ownership) -> bool:
    if not ownership.module.attributes_by_name.keys().isdisjoint(_LISTINGS):
        return True
    return _is_nearby(ownership, *map(Mention.ATTRIBUTE.of, _LISTINGS))


def _is_in(module: Module, node: ast.AST, method: str) -> bool:
    return getattr(module.function(node), "name", "") == method


def _only_builds(ownership: Ownership, function: Function | None) -> bool:
    """Is it a constructor, or used by constructors alone? Then nothing outside has seen the new layers yet."""
    if function is None:
        return False
    if getattr(function, "name", "") == "__init__":
        return True
    uses = ownership.inference.callers.references(ownership.module, function).values
    return bool(uses) and all(_is_in(module, use, "__init__") for module, use in uses)


def _same_parameter(module: Module, parameter: ast.expr) -> list[ast.expr]:
    """The expressions of this file that may stand for it."""
    if isinstance(parameter, ast.Attribute):
        return list(module.attributes_by_name[parameter.attr])
    assert isinstance(parameter, ast.Name)
    uses = [use for binding in unnarrowed(module.scopes.reaching.get(parameter, ())) for use in binding.uses]
    return [*uses, *(use for name in _USUAL_NAMES for use in module.attributes_by_name.get(name, ()))]


def _listed_in(ownership: Ownership, function: Function | None) -> list[ast.Name]:
    """The uses of `p` in the function's loops such as `for p in self.parameters()`."""
    module = ownership.module
    listings = [use for name in _LISTINGS for use in module.attributes_by_name.get(name, ())]
    calls = [module.call_of(use) for use in listings if module.function(use) is function]
    variables = [name for call in calls if call for name in ownership.destinations.of(module, call).names]
    return [use for variable in variables for use in variable.uses]


def _leaves_a_view(ownership: Ownership, use: ast.expr, function: Function | None) -> bool:
    """May something that shares the memory still be there when `function` runs?"""
    module = ownership.module
    if not isinstance(getattr(use, "ctx", None), ast.Load):
        return False
    match module.parents[use]:
        case ast.Assign([ast.Attribute()]):  # `head.weight = table.weight` is one Parameter under two names
            return False
    destination = ownership.destinations.of(module, use)
    if _is_in(module, use, "forward"):  # what it computes with is gone when it returns
        return destination.is_kept and _is_stored_on_object(module, use)
    is_named_here = bool(destination.names) and module.function(use) in (function, None)
    return destination.is_kept or destination.is_returned or is_named_here


def _is_stored_on_object(module: Module, use: ast.expr) -> bool:
    statement = module.statement(use)
    return isinstance(statement, ast.Assign) and not all(isinstance(one, ast.Name) for one in statement.targets)


def may_get_new_memory(ownership: Ownership, parameter: ast.Name | ast.Attribute) -> bool:
    """The project shows no view of it that outlives a write here, and no way for it to be a computed weight."""
    module = ownership.module
    function = module.function(parameter)
    if _is_in(module, parameter, "forward") or _may_be_computed(ownership):
        return False
    if _is_nearby(ownership, Mention.STORE.of("data")):
        return False
    if _may_be_listed(ownership) and not _only_builds(ownership, function):
        return False
    if any(module.function(use) is function for use in module.attributes_by_name.get("state_dict", ())):
        return False
    uses = [*_same_parameter(module, parameter), *_listed_in(ownership, function)]
    return not any(_leaves_a_view(ownership, use, function) for use in uses)
