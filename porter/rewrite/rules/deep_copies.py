"""`copy.deepcopy`: MindSpore's copy shares the memory of buffers and plain tensors."""

import ast

from porter.mapping.code import marked
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port


@when(lambda seen: seen.external == "copy.deepcopy")
def port_copy(port: Port, call: ast.Call) -> None:
    may_hold_tensors = {"module", "tensor", "unknown", "dict", "list", "instance"}
    if port.uses_torch and len(call.args) == 1 and port.tags(call.args[0]) & may_hold_tensors:
        port.replace(call.func, marked("ms_compat.deepcopy"))


RULES = {ast.Call: port_copy}
