"""`x.detach().cpu().numpy()` becomes `x.numpy()`, since MindSpore reads a tensor that has a gradient too."""

import ast

from porter.analysis.values.receivers import Receiver
from porter.mapping.schema import TENSOR
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.leaving_the_device import HOST_READS
from porter.rewrite.rules.methods import member_row


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "detach" and not seen.external)
def drop_detach(port: Port, call: ast.Call) -> None:
    match call:
        case ast.Call(ast.Attribute(tensor) as callee, [], []) if _is_only_read(port, call):
            if member_row(port, callee)[1] is Receiver.TENSOR:
                port.count(call, f"{TENSOR}.detach")
                port.replace(call, port.code(tensor))


def _is_only_read(port: Port, value: ast.expr) -> bool:
    method = port.parents[value]
    call = port.module.call_of(method)
    if not isinstance(method, ast.Attribute) or call is None:
        return False
    return method.attr in HOST_READS or (method.attr == "cpu" and _is_only_read(port, call))
