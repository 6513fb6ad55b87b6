"""In a file that names torchvision's `tv_tensors`, `clone` and `detach` keep a mask's or a box's class, as there.

A transform would pass over a plain tensor, or take it for an image.
"""

import ast

from porter.analysis.values.receivers import Receiver
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import dispatcher, member_row

_FUNCTIONS = {"clone": "ms.Tensor.copy", "detach": "ops.stop_gradient"}


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name in _FUNCTIONS and not seen.external)
def port_copy(port: Port, call: ast.Call) -> None:
    method = call.func
    if not isinstance(method, ast.Attribute) or call.args or call.keywords:
        return
    if not any(port.source.has(word) for word in settings("libraries")["tensor_subclasses"]):
        return
    row, receiver = member_row(port, method)
    if row is None:
        return
    port.count(call, row.name)
    function = dispatcher(port, method.attr) if receiver is Receiver.EITHER else marked(_FUNCTIONS[method.attr])
    port.replace(call, port.helper("keeping_class", function, port.atom(method.value)))
