"""A file with a backward pass on the tape, or that looks at the graph, starts with `ms_compat.record_gradients()`.

The call stands below the opening imports, or above the first of them that may run a forward pass.
"""

import ast
import re

from porter.analysis.training.knowledge import knowledge
from porter.analysis.training.tape import imports_backward_pass_late, may_compute_on_import
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_Import = ast.Import | ast.ImportFrom


@rule(ast.Module, stage=Stage.WRAP, after=["training_steps"])
def start_tape(port: Port, tree: ast.Module) -> None:
    if not _needs_tape(port):
        return
    call = port.helper("record_gradients") + "  # for the backward passes"
    position = _position(port, tree)
    line = port.first_line(tree.body[position])
    if position == 0:
        port.insert_lines(line, "", (call,))
        return
    below_previous = (tree.body[position - 1].end_lineno or 0) + 1
    port.insert_lines(min(line, below_previous), "", ("", call))


def _needs_tape(port: Port) -> bool:
    if any(loop.form == "tape" for loop in port.loops) or _looks_at_graph(port):
        return True
    return port.uses_torch and imports_backward_pass_late(port.names, port.module)


def _looks_at_graph(port: Port) -> bool:
    """Off the tape, no result has a `grad_fn` or requires a gradient."""
    used = {use.api for use in port.uses}
    if not used.isdisjoint(knowledge().sees_tape):
        return True
    if "torch.Tensor.requires_grad" not in used:
        return False
    leaves = filter(_makes_leaf, port.module.scopes.calls)
    return any(not port.inference.classes.around(port.module, call) for call in leaves)


def _makes_leaf(call: ast.Call) -> bool:
    flags = (keyword.value for keyword in call.keywords if keyword.arg == "requires_grad")
    return any(isinstance(flag, ast.Constant) and flag.value is True for flag in flags)


def _position(port: Port, tree: ast.Module) -> int:
    """Among the file's statements."""
    end = _first_import(port, tree)
    while end < len(tree.body) - 1 and isinstance(tree.body[end], _Import):
        end += 1
    for position, statement in enumerate(tree.body[:end]):
        if isinstance(statement, _Import) and may_compute_on_import(port.steps, statement):
            return position
    return end


def _first_import(port: Port, tree: ast.Module) -> int:
    """That of torch if there is one, since a script may have to set its path or the environment before."""
    for position, statement in enumerate(tree.body):
        if isinstance(statement, _Import) and re.search(r"\btorch", port.source.segment(statement)):
            return position
    return 0 if ast.get_docstring(tree) is None else 1
