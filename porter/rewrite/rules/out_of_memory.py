"""Lets `except torch.cuda.OutOfMemoryError` catch only a lack of memory.

MindSpore raises a plain RuntimeError for it, so the handler tells it from the others by its message.
"""

import ast

from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.usage import items_of


@rule(ast.ExceptHandler, stage=Stage.WRAP)
def port_handler(port: Port, handler: ast.ExceptHandler) -> None:
    for caught in items_of(handler.type) if handler.type else ():
        row = port.row(caught)
        if row and row.name == "torch.cuda.OutOfMemoryError":
            port.replace(caught, port.helper("if_out_of_memory"))
