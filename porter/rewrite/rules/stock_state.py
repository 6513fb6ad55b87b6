"""`state_dict`, `load_state_dict`, `train` and `eval` need no helper where the receiver or the argument settles them.

An optimizer, a scheduler or a loss scaler has PyTorch's methods. A Cell takes another Cell's state dict as it is.
Whatever the code also calls, or asks for its parameters, is a model, and `train()` or `eval()` on it is `set_train`.
"""

import ast
import re

from porter.analysis.names.mentions import MAX_FILES, Mention
from porter.analysis.source.syntax import last_name
from porter.analysis.storage.parameter_memory import may_be_loaded_anew
from porter.analysis.training.knowledge import knowledge
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.mapping.schema import MODULE
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import member_row

_STATE_METHODS = ("state_dict", "load_state_dict")
_OF_MODELS_ALONE = ("parameters", "named_parameters", "modules", "training")


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name in _STATE_METHODS, before=["state_keys"])
def keep_state_of_optimizer(port: Port, call: ast.Call) -> bool:
    """A wrong guess raises at loading, since a Cell checks the keys."""
    if not isinstance(call.func, ast.Attribute) or call.keywords or len(call.args) > 1 or port.api(call.func):
        return False
    owner = call.func.value
    name = last_name(owner)
    is_named_so = any(re.search(words, name) for words in (knowledge().optimizer_names, knowledge().companion_names))
    return is_named_so and not port.kinds(owner).shows(kinds.Layer)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "load_state_dict")
def keep_loading_from_a_cell(port: Port, call: ast.Call) -> bool:
    """`target.load_state_dict(model.state_dict())`, whose keys are MindSpore's on both sides."""
    match port.parents[call]:
        case ast.Expr(ast.Call(ast.Attribute(target), [ast.Call(ast.Attribute(source, "state_dict"), [], [])], [])):
            if not _are_of_one_class(port.kinds(target), port.kinds(source)) or "ms_compat" in port.text(call.args[0]):
                return False
            overrides = map(Mention.METHOD.of, (*_STATE_METHODS, "_load_from_state_dict"))
            if any(map(port.names.any_file_mentions, overrides)) or not may_be_loaded_anew(port.ownership):
                return False
            port.count(call, f"{MODULE}.load_state_dict")
            return True
    return False


def _are_of_one_class(first: kinds.Value, second: kinds.Value) -> bool:
    both = first | second
    return both.surely(kinds.OwnLayer) and len({layer.cls for layer in both.of(kinds.OwnLayer)}) == 1


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "train")
def port_train_of_a_model(port: Port, call: ast.Call) -> bool:
    """In a project whose trainers have a `train` too. A wrong guess raises, since only a Cell has `set_train`."""
    callee = call.func
    if not isinstance(callee, ast.Attribute) or port.is_rewritten(callee) or call.keywords:
        return False
    row, receiver = member_row(port, callee)
    if row is None or receiver is not Receiver.EITHER or port.kinds(callee.value).shows(kinds.Instance, kinds.Named):
        return False
    if not (port.kinds(callee.value).shows(kinds.Layer) or _is_used_as_model(port, callee.value)):
        return False
    port.count(call, row.name)
    port.rename(callee, "set_train")
    return True


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "eval")
def port_eval_of_a_model(port: Port, call: ast.Call) -> None:
    match call:
        case ast.Call(ast.Attribute(value) as callee, [], []) if not port.is_rewritten(callee):
            row, receiver = member_row(port, callee)
            if row is None or receiver is not Receiver.EITHER or port.kinds(value).shows(kinds.Instance, kinds.Named):
                return
            if _is_used_as_model(port, value) and not _a_layer_may_define(port, "eval"):
                port.count(call, row.name)
                port.replace(call, f"{port.atom(value)}.set_train(False)")


def _a_layer_may_define(port: Port, method: str) -> bool:
    key = Mention.METHOD.of(method)
    port.names.searched.add(key)
    paths = port.names.project.mentions.search(key)
    if len(paths) > MAX_FILES:
        return True
    files = filter(None, map(port.names.load, paths))
    owners = [cls for file in files for cls in port.inference.classes.defined_in(file) if method in cls.own_methods]
    return any(cls.is_module or cls.has_unseen_base or "__call__" in cls.own_methods for cls in owners)


def _is_used_as_model(port: Port, value: ast.expr) -> bool:
    uses = port.receivers.same_value(value)
    return any(port.module.call_of(use) or last_name(port.parents[use]) in _OF_MODELS_ALONE for use in uses)
