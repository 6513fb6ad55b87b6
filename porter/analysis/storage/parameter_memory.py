"""Whether a Parameter may be given new memory, which its older views would not follow."""

import ast
from functools import partial

from porter.analysis.names.bindings import Function, unnarrowed
from porter.analysis.names.mentions import MAX_FILES, Mention
from porter.analysis.names.modules import Module
from porter.analysis.names.regions import block_of
from porter.analysis.source.syntax import last_name
from porter.analysis.storage.destinations import READ
from porter.analysis.storage.ownership import Ownership
from porter.analysis.values import kinds
from porter.mapping import settings

# What a Parameter is usually called where a loop over `parameters()` does not say.
_USUAL_NAMES = ("weight", "bias")
# These reach a Parameter without naming it.
_LISTINGS = ("parameters", "named_parameters", "state_dict")
_MAX_CALLERS = 3  # from a constructor down to the function that initializes


def _is_nearby(ownership: Ownership, *keys: str) -> bool:
    return any(ownership.inference.neighbourhood.has(ownership.module, key) for key in keys)


def _may_be_computed(ownership: Ownership) -> bool:
    names = settings("initializers")["computing_weights"]
    return _is_nearby(ownership, *(how.of(name) for name in names for how in (Mention.ATTRIBUTE, Mention.IMPORT)))


def _may_be_viewed_from_a_list(ownership: Ownership) -> bool:
    """Does code of the project keep something of the tensors that it lists?"""
    names = ownership.inference.names
    keys = list(map(Mention.ATTRIBUTE.of, _LISTINGS))
    lists_here = not ownership.module.attributes_by_name.keys().isdisjoint(_LISTINGS)
    if not (lists_here or _is_nearby(ownership, *keys)):
        return False
    names.searched.update(keys)
    paths = {path for key in keys for path in names.project.mentions.search(key)}
    if len(paths) > MAX_FILES:
        return True
    files = [ownership.module, *filter(None, map(names.load, sorted(paths)))]
    return any(_keeps_from_a_list(ownership, file) for file in files)


def _keeps_from_a_list(ownership: Ownership, module: Module) -> bool:
    calls = [module.call_of(use) for name in _LISTINGS for use in module.attributes_by_name.get(name, ())]
    for call in filter(None, calls):
        destination = ownership.destinations.of(module, call)
        if destination.is_returned or (last_name(call.func) == "state_dict" and not _is_saved(module, call)):
            return True
        uses = [use for variable in destination.names for use in variable.uses]
        if any(ownership.destinations.of(module, use) != READ for use in uses):
            return True
    return False


def _is_saved(module: Module, node: ast.AST) -> bool:
    outer = module.parents[node]
    if isinstance(outer, ast.Dict):
        return _is_saved(module, outer)
    return isinstance(outer, ast.Call) and "save" in last_name(outer.func)


def _is_in(module: Module, node: ast.AST, method: str) -> bool:
    return getattr(module.function(node), "name", "") == method


def _only_builds(ownership: Ownership, module: Module, function: Function | None, depth: int = 0) -> bool:
    """Is it a constructor, or used only by those and on new models? Then nothing else has seen the layers yet."""
    if function is None or depth > _MAX_CALLERS:
        return False
    if getattr(function, "name", "") == "__init__":
        return True
    references = ownership.inference.callers.references(module, function)
    uses = references.values
    if not uses:  # the project never runs it, and others call an initializer on a new model
        name = getattr(function, "name", "")
        return "init" in name and references.is_complete_here and name not in module.scopes.strings
    return all(
        _is_applied_to_new_model(ownership, file, use) or _only_builds(ownership, file, file.function(use), depth + 1)
        for file, use in uses
    )


def _is_applied_to_new_model(ownership: Ownership, module: Module, use: ast.AST) -> bool:
    """`model.apply(HERE)`, in the statement after the one that builds the model."""
    match module.call_taking(use):
        case ast.Call(ast.Attribute(ast.Name() as model, "apply")):
            statement = module.statement(use)
            block = block_of(module, statement)
            match block[: block.index(statement)]:
                case [*_, ast.Assign([ast.Name(name)], built)] if name == model.id:
                    return _is_construction(ownership, module, built)
    return False


def _is_construction(ownership: Ownership, module: Module, node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Attribute(value, "to" | "cuda" | "cpu")):
            return _is_construction(ownership, module, value)
        case ast.Call(callee, arguments):
            kinds_of = partial(ownership.inference.kinds, module)
            has_older_parts = any(kinds_of(argument).shows(kinds.Layer) for argument in arguments)
            return kinds_of(callee).surely(kinds.OwnClass) and not has_older_parts
    return False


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
    if any(module.function(use) is function for use in module.attributes_by_name.get("state_dict", ())):
        return False
    uses = [*_same_parameter(module, parameter), *_listed_in(ownership, function)]
    if _only_builds(ownership, module, function):
        shared = [use for use in module.attributes_by_name.get("data", ()) if isinstance(use.ctx, ast.Store)]
        if any(_may_run_while_building(ownership, use) for use in shared):
            return False
        uses = [use for use in uses if _may_run_while_building(ownership, use)]
    elif _is_nearby(ownership, Mention.STORE.of("data")) or _may_be_viewed_from_a_list(ownership):
        return False
    return not any(_leaves_a_view(ownership, use, function) for use in uses)


def _may_run_while_building(ownership: Ownership, node: ast.AST) -> bool:
    return _may_be_run_by_constructor(ownership, ownership.module, node, 0)


def _may_be_run_by_constructor(ownership: Ownership, module: Module, node: ast.AST, depth: int) -> bool:
    function = module.function(node)
    if function is None:  # only where it is written may code at the top of a file come between
        return depth == 0
    if isinstance(function, ast.Lambda) or function.name in ("__init__", "forward") or depth > _MAX_CALLERS:
        return True
    uses = ownership.inference.callers.references(module, function).values
    return any(
        _is_applied_to_new_model(ownership, file, use) or _may_be_run_by_constructor(ownership, file, use, depth + 1)
        for file, use in uses
    )


def may_be_loaded_anew(ownership: Ownership) -> bool:
    """The same for all of a model's tensors, which a Cell loads into new memory."""
    module = ownership.module
    if _may_be_computed(ownership) or _is_nearby(ownership, *map(Mention.ATTRIBUTE.of, ("data", "register_buffer"))):
        return False
    named = [use for name in _USUAL_NAMES for use in module.attributes_by_name.get(name, ())]
    functions = {module.function(use) for name in _LISTINGS for use in module.attributes_by_name.get(name, ())}
    listed = [use for function in functions for use in _listed_in(ownership, function)]
    return not (named or listed)
