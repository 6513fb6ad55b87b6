"""An error in one of MindSpore's kernels switches the tape off, even if the program catches it.

So a handler that goes on after an error in a model starts with `ms_compat.resume_recording()`.
"""

import ast

from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.mapping import settings
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


def _catches_kernel_errors(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return any(last_name(error) in settings("storage")["kernel_errors"] for error in caught)


def _may_run_kernels(port: Port, block: list[ast.stmt]) -> bool:
    for node in (node for statement in block for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and last_name(node.func) == "backward":
            return True
        if isinstance(node, ast.Call) and port.kinds(node.func).shows(kinds.Layer):
            return True
        if isinstance(node, ast.Call | ast.BinOp) and "backward" in port.module.attributes_by_name:
            if port.kinds(node).shows(kinds.Tensor):
                return True
    return False


@rule(ast.Try, stage=Stage.WRAP)
def resume_recording(port: Port, node: ast.Try) -> None:
    going_on = [handler for handler in node.handlers if not isinstance(handler.body[0], ast.Raise)]
    handlers = list(filter(_catches_kernel_errors, going_on))
    if not (handlers and _may_run_kernels(port, node.body)):
        return
    for handler in handlers:
        first, call = handler.body[0], port.helper("resume_recording")
        if port.first_line(first) == first.lineno != handler.lineno:
            port.insert_above(first, call)
        else:  # `except RuntimeError: continue`
            port.edits.insert(port.source.span(first)[0], f"{call}; ")
