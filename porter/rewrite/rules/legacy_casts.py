"""A cast to a legacy tensor class names the dtype: `x.type(torch.FloatTensor)` becomes `x.to(ms.float32)`."""

import ast

from porter.analysis.values.receivers import Receiver
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import member_row


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "type", after=["written_views"])
def port_cast(port: Port, call: ast.Call) -> None:
    if not isinstance(call.func, ast.Attribute) or len(call.args) != 1 or call.keywords:
        return
    tensor_class = port.row(call.args[0])
    dtype = settings("tensor")["legacy_types"].get(tensor_class.name) if tensor_class else None
    row, receiver = member_row(port, call.func)
    if dtype and row and receiver is Receiver.TENSOR:
        port.count(call, row.name)
        port.replace(call.args[0], marked(dtype))
        port.rename(call.func, "to")
