"""`copy.deepcopy`: MindSpore's copy shares the memory of buffers and plain tensors."""

import ast

from porter.analysis.names import External
from porter.mapping.code import marked
from porter.rewrite.port import Port


def port_copy(port: Port, call: ast.Call) -> None:
    if (
        port.uses_torch
        and len(call.args) == 1
        and port.names.target(port.module, call.func) == External("copy.deepcopy")
    ) and port.tags(call.args[0]) & {"module", "tensor", "unknown", "dict", "list", "instance"}:
        port.replace(call.func, marked("ms_compat.deepcopy"))


RULES = {ast.Call: port_copy}
