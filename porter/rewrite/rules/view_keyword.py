"""`x.view(size=…)` loses its keyword, which MindSpore calls `shape`."""

import ast

from porter.analysis.values.receivers import Receiver
from porter.mapping.code import TERNARY
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import member_row


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.name == "view" and not seen.external)
def drop_keyword(port: Port, call: ast.Call) -> None:
    match call:
        case ast.Call(ast.Attribute() as callee, [], [ast.keyword("size") as keyword]):
            if member_row(port, callee)[1] in (Receiver.TENSOR, Receiver.EITHER):
                port.edits.replace(*port.source.span(keyword), port.code(keyword.value).within(TERNARY))
