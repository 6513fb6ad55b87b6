"""Makes copies and pickles of models work.

MindSpore's `copy.deepcopy` shares the memory of buffers and plain tensors, and its copies of a Dropout draw the same
masks, so it becomes `ms_compat.deepcopy`. Its operators cannot be pickled, so a model that goes to `pickle`, `dill`,
`cloudpickle` or `joblib` passes through `ms_compat.picklable`.
"""

import ast

from porter.analysis.values import kinds
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == "copy.deepcopy")
def port_copy(port: Port, call: ast.Call) -> bool:
    if not (port.uses_torch and call.args):
        return False
    if port.kinds(call.args[0]).never(kinds.Layer, kinds.Tensor, kinds.Container, kinds.Instance):
        return False
    port.replace(call.func, marked("ms_compat.deepcopy"))
    return True


def _shows_layers(value: kinds.Value) -> bool:
    if value.shows(kinds.Layer, kinds.OwnInstance):
        return True
    return any(_shows_layers(kind.held) for kind in value.of(kinds.Container) if kind.held)


def _may_hold_layers(port: Port, node: ast.expr) -> bool:
    value = port.kinds(node)
    bindings = port.module.scopes.reaching.get(node, ()) if isinstance(node, ast.Name) else ()
    is_parameter = any(isinstance(binding.node, ast.arg) for binding in bindings)
    return _shows_layers(value) or (is_parameter and value.may_be(kinds.Layer))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.external in settings("layers")["picklers"])
def port_pickling(port: Port, call: ast.Call) -> None:
    if port.uses_torch and call.args and _may_hold_layers(port, call.args[0]):
        port.replace(call.args[0], port.helper("picklable", port.text(call.args[0])))
