"""Steps that use the same parameters each time, with an optimizer that the program does nothing else with."""

import ast
from collections.abc import Iterator

from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import descendants, last_name
from porter.analysis.training.program import ImportedFiles, Place
from porter.analysis.training.steps import Step
from porter.analysis.values import kinds
from porter.mapping.schema import TENSOR

_CHOOSING = (ast.If, ast.IfExp, ast.BoolOp, ast.For, ast.While, ast.Try, ast.Match, ast.comprehension, ast.Lambda)
_CHOOSING_BY_NAME = ("getattr", "setattr", "eval", "ModuleList", "ModuleDict", "add_module", "append", "double", "half")


def runs_straight(program: ImportedFiles, step: Step) -> bool:
    """Neither the forward pass nor the classes and functions that it calls have a choice of which layers to run."""
    code: list[Place] = [(program.module, statement) for statement in step.forward.statements]
    for file, part in code:  # which grows on the way
        for node in descendants(part):
            if _may_choose(program, file, node):
                return False
            if isinstance(node, ast.Call):
                called = _definitions(program.inference.kinds(file, node.func))
                code += [place for place in dict.fromkeys(called) if place not in code]
    return True


def _definitions(value: kinds.Value) -> Iterator[Place]:
    yield from (function.definition for function in value.of(kinds.OwnFunction))
    yield from ((cls.module, cls.node) for own in value.of(kinds.Own) for cls in own.cls.lineage)
    for container in value.of(kinds.StockLayer):
        yield from _definitions(container.held or kinds.NOTHING)


def _may_choose(program: ImportedFiles, file: Module, node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return program.inference.kinds(file, node.value).shows(kinds.Layer)
    if not isinstance(node, ast.Call):
        return isinstance(node, _CHOOSING)
    return last_name(node.func) in _CHOOSING_BY_NAME or not _is_in_sight(program, file, node.func)


def _is_in_sight(program: ImportedFiles, file: Module, callee: ast.expr) -> bool:
    """PyTorch's, Python's or the project's own."""
    names = program.names
    if api := names.api(file, callee):
        return api.startswith("torch.") and not api.startswith("torch.hub")
    if isinstance(callee, ast.Name) and names.target(file, callee) is None:
        return True
    value = program.inference.kinds(file, callee)
    if any(layer.held and not layer.held.surely(kinds.StockLayer, kinds.Own) for layer in value.of(kinds.StockLayer)):
        return False
    if value.surely(kinds.StockLayer, kinds.Own, kinds.OwnFunction):
        return True
    if value.shows(kinds.Layer):
        built = [program.inference.kinds(*place) for place in program.builders(file, callee) or ()]
        return kinds.union(built).surely(kinds.StockLayer, kinds.OwnLayer)
    name = last_name(callee)
    return isinstance(callee, ast.Attribute) and (name == "__init__" or bool(names.table.member(TENSOR, name)))


def replaces_a_layer(program: ImportedFiles) -> bool:
    """`model.head = …` can leave two parameters with one name, which MindSpore's optimizers refuse."""
    for file in program.files:
        for node in file.scopes.attributes:
            if isinstance(node.ctx, ast.Store) and last_name(node.value) != "self":
                if program.inference.kinds(file, node.value).shows(kinds.Layer):
                    return True
    return False


def uses_of_object(program: ImportedFiles, value: ast.expr) -> Iterator[ast.expr]:
    """Where the value ends up, through variables of functions and the parameters of this file's plain functions.

    The value itself is among them where it goes anywhere else.
    """
    module = program.module
    pending, seen = [value], set()
    while pending:
        node = pending.pop()
        holder = _holder(program, node)
        if holder is None:
            yield node
        elif holder not in seen:
            seen.add(holder)
            pending += module.scopes.stored[holder].uses


def _holder(program: ImportedFiles, node: ast.expr) -> ast.Name | ast.arg | None:
    module = program.module
    match module.parents[node]:
        case ast.Assign([ast.Name() as target]) if target in module.scopes.stored:
            return target
    call = module.call_taking(node)
    if call is None or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    match list(program.inference.kinds(module, call.func)):
        case [kinds.OwnFunction((file, ast.FunctionDef(decorator_list=[]) as function))] if file is module:
            if isinstance(call.func, ast.Name):
                return _parameter_for(call, node, function)
    return None


def _parameter_for(call: ast.Call, argument: ast.expr, function: ast.FunctionDef) -> ast.arg | None:
    parameters = [*function.args.posonlyargs, *function.args.args]
    by_position = dict(zip(call.args, parameters, strict=False))
    by_name = {one.value: taker for one in call.keywords for taker in parameters if taker.arg == one.arg}
    return by_position.get(argument) or by_name.get(argument)
