"""`torch.no_grad()` goes where MindSpore records nothing anyway.

That is in a script that never starts the tape, outside its layers and the forward passes of its training steps.
"""

import ast

from porter.analysis.names.mentions import Sign
from porter.analysis.source.syntax import descendants, last_name
from porter.analysis.training.knowledge import knowledge
from porter.analysis.training.process import ProcessFiles
from porter.analysis.training.steps import Step
from porter.analysis.values import kinds
from porter.rewrite.fitting import comments_in
from porter.rewrite.placeholders import TRUE
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule


@rule(ast.Module, stage=Stage.TIDY)
def drop_no_grad(port: Port, tree: ast.Module) -> None:
    """Last of all, once it is known which form the steps got."""
    if port.skipped.statements or not any(use.api in knowledge().without_gradients for use in port.uses):
        return
    if not _never_tapes(port):
        return
    recorded = _may_be_recorded(port)
    for node in descendants(tree):
        if isinstance(node, ast.With | ast.FunctionDef) and node not in recorded and _is_idle_in(port, node):
            _drop_from(port, node)


def _may_be_recorded(port: Port) -> set[ast.AST]:
    """What the forward passes of the steps reach; and the layers, which whoever imports them may differentiate."""
    steps = [plan for plan in port.steps.plans.values() if isinstance(plan, Step)]
    starts: list[ast.AST] = [statement for step in steps for statement in step.forward.statements]
    starts += [cls.node for cls in port.inference.classes.defined_in(port.module) if cls.is_module]
    return {node for _, node in port.steps.program.reached(port.module, starts)} if starts else set()


def _never_tapes(port: Port) -> bool:
    if "record_gradients" in port.edits.result():
        return False
    process = ProcessFiles(port.names, port.module)
    if process.files is None or process.shows(Sign.GRADIENT_MODES):
        return False
    return not process.others_differentiate()


def _switches_off(port: Port, manager: ast.expr) -> bool:
    if isinstance(manager, ast.Call) and not (manager.args or manager.keywords):
        manager = manager.func
    row = port.row(manager)
    return row is not None and row.name in knowledge().without_gradients


def _is_idle_in(port: Port, block: ast.With | ast.FunctionDef) -> bool:
    managers = [item.context_expr for item in block.items] if isinstance(block, ast.With) else block.decorator_list
    if len(managers) != 1 or not _switches_off(port, managers[0]):
        return False
    return not any(_needs_the_mode(port, node) for node in descendants(block))


def _needs_the_mode(port: Port, node: ast.AST) -> bool:
    """The helpers that write in place look at the mode where a parameter takes part."""
    if last_name(node) in ("backward", "requires_grad", "parameters", "named_parameters"):
        return True
    return isinstance(node, ast.Name | ast.Attribute) and port.kinds(node).shows(kinds.Parameter)


def _drop_from(port: Port, block: ast.With | ast.FunctionDef) -> None:
    if isinstance(block, ast.FunctionDef):
        decorator = block.decorator_list[0]
        line = port.source.line(decorator.lineno)
        if decorator.lineno == decorator.end_lineno and "#" not in line:
            starts = port.source.line_starts
            port.edits.replace(starts[decorator.lineno - 1], starts[decorator.lineno], "")
        return
    (item,) = block.items
    head = port.source.line(block.lineno)
    has_plain_head = head.partition("#")[0].rstrip().endswith("():") and not item.optional_vars
    if has_plain_head:  # tidying then moves the block out of this `if`
        port.insert_above(block, *comments_in(head).elements())
        port.edits.replace(port.source.span(block)[0], port.source.span(item.context_expr)[1], f"if {TRUE}")
