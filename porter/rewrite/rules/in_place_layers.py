"""`nn.ReLU(inplace=True)` becomes the plain layer where porter sees that nothing else reads its input.

Elsewhere, as where another file applies the layer, `ms_compat.in_place_layer` makes it write its result back.
"""

import ast

from porter.analysis.storage.activations import flag_of, in_place_layers
from porter.analysis.values import kinds
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.graph_spellings import is_graph_code
from porter.rewrite.rules.in_place import guard_target


@rule(ast.Call, stage=Stage.WRAP, before=["training_mode"])
def port_layer(port: Port, call: ast.Call) -> None:
    if not (port.api(call.func) or any(keyword.arg == "inplace" for keyword in call.keywords)):
        return
    flag = flag_of(port.ownership, call)
    if flag is None or not in_place_layers(port.ownership).is_observed(call):
        return
    condition = [] if isinstance(flag, ast.Constant) else [port.source.segment(flag)]
    port.replace(call, port.helper("in_place_layer", port.text(call), *condition))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: not seen.external)
def guard_input(port: Port, call: ast.Call) -> None:
    if len(call.args) != 1 or not port.source.has("inplace") or not is_graph_code(port, call):
        return
    if not in_place_layers(port.ownership).changes_argument(call):
        return
    given = call.args[0]
    is_container = any(layer.first for layer in port.kinds(call.func).of(kinds.Layer))
    if is_container and isinstance(given, ast.Name) and not port.ownership.variables.is_last_use(port.module, given):
        port.replace(given, port.helper("changed_by_first_layer", port.text(given)))  # a graph would skip its hook
    else:
        guard_target(port, given)
