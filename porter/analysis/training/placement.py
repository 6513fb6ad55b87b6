"""Where a step's forward function and its `value_and_grad` are defined, so that no loop does it again and again."""

import ast
from collections.abc import Iterator

from porter.analysis.names.bindings import Function
from porter.analysis.names.modules import Module
from porter.analysis.training.program import ImportedFiles, Place

LoopNode = ast.For | ast.While


def blocks_around(module: Module, node: ast.AST) -> Iterator[ast.AST]:
    """Innermost first, within the node's function."""
    for outer in module.ancestors(node):
        if isinstance(outer, Function):
            return
        yield outer


def loops_around(module: Module, node: ast.AST) -> list[LoopNode]:
    """Innermost first. A function reads its scope's variables as it runs, so it may be defined above all of them."""
    return [outer for outer in blocks_around(module, node) if isinstance(outer, LoopNode)]


def loop_with_one_optimizer(program: ImportedFiles, step: ast.stmt, optimizer: ast.expr) -> LoopNode | None:
    """The outermost loop above which the optimizer's parameters can be read."""
    found = None
    for outer in blocks_around(program.module, step):
        if not isinstance(outer, LoopNode | ast.With):  # under a condition, there may be no optimizer otherwise
            break
        if isinstance(outer, LoopNode):
            if _may_skip_step(outer, step) or _may_change_in(program, outer, optimizer):
                break
            found = outer
    return found


def _may_skip_step(loop: LoopNode, step: ast.stmt) -> bool:
    """As in `if optimizer is None: continue`, where the loop also serves for evaluation."""
    return any(isinstance(node, ast.Continue) and node.lineno < step.lineno for node in ast.walk(loop))


def _may_change_in(program: ImportedFiles, loop: LoopNode, optimizer: ast.expr) -> bool:
    around_loop = set(program.module.ancestors(loop))
    for file, value in _assignments(program, optimizer):
        if loop in file.ancestors(value):
            return True
        function = file.function(value)
        runs_before = function is None or function in around_loop or getattr(function, "name", "") == "__init__"
        if not runs_before:
            return True
    return False


def _assignments(program: ImportedFiles, expression: ast.expr) -> Iterator[Place]:
    """To any name or attribute in it."""
    for node in ast.walk(expression):
        for file, binding in program.bindings(program.module, node):
            yield file, binding.node
        if isinstance(node, ast.Attribute):
            yield from program.stored(program.module, node)
