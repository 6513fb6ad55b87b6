"""Code beside the training steps that reads or changes gradients. `value_and_grad` would leave none for it."""

import ast
from collections.abc import Container, Iterator

from porter.analysis.names.modules import Module
from porter.analysis.training.knowledge import knowledge
from porter.analysis.training.optimizers import may_be_optimizer
from porter.analysis.training.program import ImportedFiles
from porter.analysis.values import kinds


def observers(program: ImportedFiles, planned: Container[ast.AST]) -> Iterator[str]:
    """A sentence for each. `planned` are the steps' own calls."""
    yield from _uses_of_gradients(program, planned)
    for file in program.files:
        for statement in file.scopes.imports:
            for alias in statement.names:
                if alias.asname and alias.name in knowledge().observers:
                    yield f"{program.describe(file, statement)} imports `{alias.name}`"
        for node, tensor, flag in _requests_for_gradients(file):
            if not _is_switched_off(flag) and not _is_trainable(program, file, tensor):
                yield f"{program.describe(file, node)} asks for the gradient of a tensor that is no parameter"
    for file, call in program.calls("step"):
        if call not in planned and isinstance(call.func, ast.Attribute):
            if may_be_optimizer(program, file, call.func.value):
                yield f"{program.describe(file, call)} takes another optimizer step"


def _uses_of_gradients(program: ImportedFiles, planned: Container[ast.AST]) -> Iterator[str]:
    for name in knowledge().observers:
        for file, attribute in program.attributes(name):
            if file.call_of(attribute) not in planned:
                yield f"{program.describe(file, attribute)} uses `{name}`"
        for file, call in program.calls(name):
            if call not in planned and program.names.api(file, call.func):
                yield f"{program.describe(file, call)} uses `{name}`"


def _requests_for_gradients(file: Module) -> Iterator[tuple[ast.AST, ast.AST, ast.AST | None]]:
    """Each place that sets `requires_grad`, with the tensor and the value that it is set to."""
    for call in file.scopes.calls:
        flags = [keyword.value for keyword in call.keywords if keyword.arg == "requires_grad"]
        if isinstance(call.func, ast.Attribute) and call.func.attr == "requires_grad_":
            yield call, call.func.value, next(iter(call.args + flags), None)
        elif flags:
            wrapper = file.call_taking(call)  # as in Parameter(torch.ones(3, requires_grad=True))
            yield call, wrapper or call, flags[0]
    for attribute in file.attributes_by_name.get("requires_grad", ()):
        if isinstance(attribute.ctx, ast.Store):
            yield attribute, attribute.value, getattr(file.parents[attribute], "value", None)


def _is_switched_off(flag: ast.AST | None) -> bool:
    return isinstance(flag, ast.Constant) and not flag.value


def _is_trainable(program: ImportedFiles, file: Module, node: ast.AST) -> bool:
    return program.inference.kinds(file, node).likely(kinds.Layer, kinds.Parameter)
