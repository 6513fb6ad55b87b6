"""`nn.Parameter(torch.empty(0))` is marked, since MindSpore's checkpoint loader takes that shape for a number's."""

import ast

from porter.analysis.values.contents import contents_of
from porter.findings import Reason
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_MESSAGE = "ms.load_checkpoint cannot read a tensor of shape (0,), so load this model's weights with ms_compat.load"


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.is_api and seen.name == "Parameter")
def mark_empty_parameter(port: Port, call: ast.Call) -> None:
    match call.args:
        case [ast.Call() as data, *_] if contents_of(port.inference, port.module, data).is_seed:
            port.mark(call, Reason.MAY_DIFFER, _MESSAGE)
