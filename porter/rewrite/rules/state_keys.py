"""Gives `model.state_dict()` PyTorch's keys and layouts, so that they fit `named_parameters()` and PyTorch's files.

The call stays as it is where its result goes straight to `load_state_dict` or `torch.save`, which keeps MindSpore's
names in saved files. Code that loads a file, or is a loading hook, and spells out keys that MindSpore names differently
is marked.
"""

import ast
import re

from porter.analysis.source.syntax import descendants, last_name
from porter.analysis.storage.destinations import parameters_of, passed_operands
from porter.analysis.values import kinds
from porter.findings import Reason
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.arguments import describe
from porter.rewrite.calls import passed_on
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.targets import is_for_ascend, may_be_renamed

_LISTING_NAMES = ("named_parameters", "named_buffers")
_MAX_HOPS = 3  # from variable to variable; a longer way counts as not seen


def _reads_saved_keys(port: Port) -> bool:
    """May the file match the keys of what it saves and loads against PyTorch's names?"""
    attributes = port.module.attributes_by_name
    loads = any(port.api(node) == "torch.load" for node in attributes.get("load", ()))
    return loads and any(name in attributes for name in _LISTING_NAMES)


def _is_only_stored(port: Port, node: ast.expr, hops: int = 0) -> bool:
    """Does the value go to a file or into a model, with no code looking at its keys?"""
    parent = port.parents[node]
    if isinstance(parent, ast.Dict | ast.Tuple | ast.List | ast.IfExp):
        return _is_only_stored(port, parent, hops)
    if taker := port.module.call_taking(node):
        if last_name(taker.func) in ("deepcopy", "dict") and isinstance(taker.func, ast.Attribute | ast.Name):
            return _is_only_stored(port, taker, hops)
        if reads := _reads_in_callee(port, taker, node):
            return hops < _MAX_HOPS and all(_is_only_stored(port, use, hops + 1) for use in reads)
        is_saved = port.api(taker.func) == "torch.save" and not _reads_saved_keys(port)
        return is_saved or last_name(taker.func) == "load_state_dict"
    match parent:
        case ast.Assign([ast.Name() as target]) if hops < _MAX_HOPS:
            uses = port.module.scopes.stored[target].uses
            return bool(uses) and all(_is_only_stored(port, use, hops + 1) for use in uses)
    return False


def _reads_in_callee(port: Port, call: ast.Call, argument: ast.expr) -> list[ast.Name]:
    """For a function of this file's, such as `save_checkpoint(state)`."""
    match list(port.kinds(call.func)):
        case [kinds.OwnFunction(function)] if function.module is port.module:
            takers = [one for one in parameters_of(function) if argument in passed_operands(function, call, one)]
            return [use for taker in takers for use in port.module.scopes.stored[taker].uses]
    return []


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "state_dict")
def port_state_dict(port: Port, call: ast.Call) -> None:
    if not (port.uses_torch and isinstance(call.func, ast.Attribute)):
        return
    owner = call.func.value
    value = port.kinds(owner)
    is_surely_other = value.never(kinds.Layer) or (value.shows(kinds.Instance) and not value.shows(kinds.Layer))
    if is_surely_other or port.api(call.func) or _is_only_stored(port, call):
        return
    if value.shows(kinds.Layer):
        port.count(call, "torch.nn.Module.state_dict")
    port.replace(call, passed_on(port, call, marked("ms_compat.state_dict"), describe(port, owner)))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.external == "torch.load")
def mark_keys_beside_load(port: Port, call: ast.Call) -> None:
    _mark_spelled_keys(port, port.module.function(call))


@rule(ast.FunctionDef, stage=Stage.PREPARE)
def mark_keys_in_loading_hook(port: Port, function: ast.FunctionDef) -> None:
    if function.name == "_load_from_state_dict":
        _mark_spelled_keys(port, function)


def _mark_spelled_keys(port: Port, scope: ast.AST | None) -> None:
    if is_for_ascend(port) and not may_be_renamed(port, "weight"):
        return
    renamed = re.compile(settings("cell")["renamed_keys"])
    for node in descendants(scope or port.module.tree):
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)) or " " in node.value:
            continue
        if renamed.search(node.value) and port.module.function(node) is scope:
            names = "gamma, beta, moving_mean, moving_variance, embedding_table"
            port.mark(node, Reason.STATE_DICT_KEYS, f"a file that a port saved has MindSpore's names ({names})")
