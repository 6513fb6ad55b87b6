"""Makes copies and pickles of models work.

MindSpore's `copy.deepcopy` shares the memory of buffers and plain tensors, and its copies of a Dropout draw the same
masks, so it becomes `ms_compat.deepcopy`, except for a configuration. Its operators cannot be pickled, so a model that
goes to `pickle`, `dill`, `cloudpickle` or `joblib` passes through `ms_compat.picklable`.
"""

import ast
import re
from itertools import chain

from porter.analysis.names.classes import ClassInfo
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_MAX_DEPTH = 4  # of objects inside each other, which may form a circle


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == "copy.deepcopy")
def port_copy(port: Port, call: ast.Call) -> bool:
    if not (port.uses_torch and call.args):
        return False
    if port.kinds(call.args[0]).never(kinds.Layer, kinds.Tensor, kinds.Container, kinds.Instance):
        return False
    if _is_settings(port, call.args[0]):
        return False
    port.replace(call.func, marked("ms_compat.deepcopy"))
    return True


def _is_settings(port: Port, node: ast.expr) -> bool:
    """`config`, or the `self.__dict__` of a class so named, where nothing shows a tensor or a layer in it."""
    value = port.kinds(node)
    with_items = value | value.only(kinds.Container).item()
    if with_items.shows(kinds.Tensor) or _shows_layers(port, value):
        return False
    name = last_name(node)
    if ast.unparse(node) == "self.__dict__" and (owner := port.inference.classes.around(port.module, node)):
        name = "" if owner.is_module else owner.node.name
    return re.search(settings("layers")["configuration_names"], name) is not None


def _shows_layers(port: Port, value: kinds.Value, depth: int = 0) -> bool:
    if value.shows(kinds.Layer) or depth > _MAX_DEPTH:
        return True
    if any(_may_keep_layers(port, own.cls, depth) for own in value.of(kinds.OwnInstance)):
        return True
    return any(_shows_layers(port, kind.held, depth + 1) for kind in value.of(kinds.Container) if kind.held)


def _may_keep_layers(port: Port, cls: ClassInfo, depth: int) -> bool:
    """False only for a plain class, such as a vocabulary, whose attributes are all known to be no layers."""
    if cls.stock_base or cls.has_unseen_base:
        return True
    for known in cls.lineage:
        for store in chain.from_iterable(known.self_stores.values()):
            stored = port.inference.kinds(known.module, store)
            if not stored.is_proved or _shows_layers(port, stored, depth + 1):
                return True
    return False


def _may_hold_layers(port: Port, node: ast.expr) -> bool:
    value = port.kinds(node)
    bindings = port.module.scopes.reaching.get(node, ()) if isinstance(node, ast.Name) else ()
    is_parameter = any(isinstance(binding.node, ast.arg) for binding in bindings)
    return _shows_layers(port, value) or (is_parameter and value.may_be(kinds.Layer))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.external in settings("layers")["picklers"])
def port_pickling(port: Port, call: ast.Call) -> None:
    if port.uses_torch and call.args and _may_hold_layers(port, call.args[0]):
        port.replace(call.args[0], port.helper("picklable", port.text(call.args[0])))
