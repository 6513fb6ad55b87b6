"""`train()` and `eval()` become `set_train` on a receiver of unknown class that is plainly a model.

That is one which the code also calls or asks for its parameters, or one named as a model where no class of the project
has such a method. A wrong guess raises, since only a Cell has `set_train`.
"""

import ast
import re

from porter.analysis.names.classes import ClassInfo
from porter.analysis.names.mentions import MAX_FILES, Mention
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.mapping import Row, settings
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import member_row

_OF_MODELS_ALONE = ("parameters", "named_parameters", "modules", "training")


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "train")
def port_train(port: Port, call: ast.Call) -> bool:
    callee = call.func
    if not isinstance(callee, ast.Attribute) or call.keywords or not (row := _undecided_row(port, callee)):
        return False
    is_model = port.kinds(callee.value).shows(kinds.Layer) or _is_used_as_model(port, callee.value)
    if not is_model and (call.args or not _is_named_as_model(port, callee)):
        return False
    port.count(call, row.name)
    port.rename(callee, "set_train")
    return True


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "eval")
def port_eval(port: Port, call: ast.Call) -> None:
    match call:
        case ast.Call(ast.Attribute(value) as callee, [], []) if row := _undecided_row(port, callee):
            is_model = _is_used_as_model(port, value) and not _a_layer_may_define(port, "eval")
            if is_model or _is_named_as_model(port, callee):
                port.count(call, row.name)
                port.replace(call, f"{port.atom(value)}.set_train(False)")


def _undecided_row(port: Port, callee: ast.Attribute) -> Row | None:
    """None where the receiver is settled already, or may be an object that has the method too."""
    if port.is_rewritten(callee):
        return None
    row, receiver = member_row(port, callee)
    others = port.kinds(callee.value).only(kinds.Instance, kinds.Named)
    is_rivalled = any(not _lacks(other, callee.attr) for other in others)
    return row if receiver is Receiver.EITHER and not is_rivalled else None


def _lacks(kind: kinds.Kind, method: str) -> bool:
    if isinstance(kind, kinds.StockInstance):  # such as an optimizer
        return True
    return isinstance(kind, kinds.OwnInstance) and not (kind.cls.defines(method) or kind.cls.has_unseen_base)


def _is_used_as_model(port: Port, value: ast.expr) -> bool:
    uses = port.receivers.same_value(value)
    return any(port.module.call_of(use) or last_name(port.parents[use]) in _OF_MODELS_ALONE for use in uses)


def _is_named_as_model(port: Port, callee: ast.Attribute) -> bool:
    if not re.search(settings("receivers")["module_words"], last_name(callee.value)):
        return False
    owners = _classes_with(port, callee.attr)
    return owners is not None and not any(_takes_no_argument(cls.own_methods[callee.attr]) for cls in owners)


def _takes_no_argument(method: ast.FunctionDef) -> bool:
    """Besides `self`."""
    return len(method.args.posonlyargs) + len(method.args.args) - len(method.args.defaults) <= 1


def _a_layer_may_define(port: Port, method: str) -> bool:
    owners = _classes_with(port, method)
    if owners is None:
        return True
    return any(cls.is_module or cls.has_unseen_base or "__call__" in cls.own_methods for cls in owners)


def _classes_with(port: Port, method: str) -> list[ClassInfo] | None:
    """None where too many files define one."""
    paths = port.names.files_that_mention(Mention.METHOD.of(method))
    if len(paths) > MAX_FILES:
        return None
    plain = settings("receivers")["plain_eval_in"] if method == "eval" else ()
    files = filter(None, [port.names.load(path) for path in paths if path.parts[0] not in plain])
    return [cls for file in files for cls in port.inference.classes.defined_in(file) if method in cls.own_methods]
