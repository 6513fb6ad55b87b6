"""Which values are optimizers, and what they were built from."""

import ast

from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import last_name
from porter.analysis.training.program import ImportedFiles, PlacedCall
from porter.analysis.values import kinds


def is_stock_optimizer(kind: kinds.Kind) -> bool:
    """One of torch.optim's classes, or an instance of it."""
    match kind:
        case kinds.Stock(api=name) | kinds.Api(name):
            return _is_in_optim(name)
    return False


def is_optimizer(kind: kinds.Kind) -> bool:
    """Also one of the project's own."""
    if isinstance(kind, kinds.Own):
        base = kind.cls.stock_base
        return base is not None and _is_in_optim(base.name)
    return is_stock_optimizer(kind)


def _is_in_optim(name: str) -> bool:
    return name.rpartition(".")[0] == "torch.optim"


def may_be_optimizer(program: ImportedFiles, file: Module, node: ast.expr) -> bool:
    known = program.inference.kinds(file, node).without(kinds.Unknown, kinds.Null)
    if known:
        return any(map(is_optimizer, known))
    return "opt" in last_name(node).lower()


def stock_builders(program: ImportedFiles, optimizer: ast.expr) -> list[PlacedCall]:
    """The calls that may have made it. Empty unless each of them gives a stock optimizer."""
    builders = program.builders(program.module, optimizer) or []
    made = [kind for file, call in builders for kind in program.inference.kinds(file, call)]
    return builders if made and all(map(is_stock_optimizer, made)) else []


def model_of_parameters(call: ast.Call) -> ast.expr | None:
    """The `model` of `call(model.parameters(), ...)`."""
    match call.args:
        case [ast.Call(ast.Attribute(model, "parameters"), [], []), *_]:
            return model
    return None


def optimizes_whole(program: ImportedFiles, optimizer: ast.expr, model: ast.expr) -> bool:
    """Was the optimizer built from this very model's `parameters()`, with no layer replaced since?"""
    builders = stock_builders(program, optimizer)
    if len(builders) != 1:
        return False
    file, built = builders[0]
    optimized = model_of_parameters(built)
    if optimized is None:
        return False
    origins = program.builders(file, optimized) or []
    if len(origins) != 1 or origins != program.builders(program.module, model):
        return False
    stores = (node for node in file.scopes.attributes if isinstance(node.ctx, ast.Store))
    changed_later = (node.value for node in stores if node.lineno > built.lineno)
    return not any(program.inference.kinds(file, owner).shows(kinds.Layer) for owner in changed_later)
