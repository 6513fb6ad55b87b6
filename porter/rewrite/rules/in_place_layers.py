"""`nn.ReLU(inplace=True)` stays a plain layer, unless something else reads the tensor that it changes."""

import ast

from porter.analysis.storage.aliasing import in_place_flag
from porter.rewrite.port import Port


def port_layer(port: Port, call: ast.Call) -> None:
    if port.uses_torch and call in port.aliasing.observed_layers:
        row = port.row(call.func)
        flag = in_place_flag(row, call) if row else next(k.value for k in call.keywords if k.arg == "inplace")
        condition = [] if flag is None or isinstance(flag, ast.Constant) else [port.source.segment(flag)]
        port.replace(call, port.helper("in_place_layer", port.text(call), *condition))


RULES = {ast.Call: port_layer}
