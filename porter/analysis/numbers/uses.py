"""Searching forward from a value, for what is done with it."""

from __future__ import annotations

import ast

from porter.analysis.names.modules import Module
from porter.analysis.numbers.flow import operation_of, reads_of
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.inference import Inference
from porter.mapping import settings

_MAX_USES = 100  # bounds the time of one search


def is_roughly_used(inference: Inference, module: Module, result: ast.AST) -> bool:
    """The result is only ever mixed with other tensors, so an error of 1e-4 in it stays that small.

    A logarithm, a root or a comparison could make much more of it, and so could code that is out of sight.
    """
    pending, seen = [result], {result}
    while pending:
        later = _next_values(inference, module, pending.pop())
        if later is None or len(seen) > _MAX_USES:
            return False
        pending += [value for value in later if value not in seen]
        seen.update(later)
    return True


def leaves_harmlessly(inference: Inference, module: Module, node: ast.AST) -> bool:
    """For a result that leaves a layer: no file that defines or builds that layer has a delicate function."""
    cls = inference.classes.around(module, node)
    initializer = cls.method("__init__") if cls else None
    if initializer is None:
        return False
    built = inference.callers.references(*initializer)
    files = dict.fromkeys([module, *(site.module for site in built.values)])
    return built.is_complete_here and not any(map(_may_magnify_errors, files))


def _may_magnify_errors(module: Module) -> bool:
    names = settings("numbers")["rough"]["magnified_by"]
    uses = [use for name in names for use in module.attributes_by_name.get(name, ())]
    has_fractional_power = module.source.has("** 0.") or module.source.has("**0.")
    return has_fractional_power or any(last_name(use.value) != "math" for use in uses)


def _next_values(inference: Inference, module: Module, value: ast.AST) -> list[ast.expr] | None:
    """The expressions that carry the value on; none once it is mixed in. None for a use that may be delicate."""
    user = module.parents[value]
    match user:
        case ast.Assign():
            return reads_of(module, value)
        case ast.Return() if leaves_harmlessly(inference, module, value):
            return []
        case ast.Expr() | ast.BinOp(op=ast.MatMult()):
            return []
        case ast.BinOp(ast.Constant(1), ast.Add(), _) | ast.BinOp(_, ast.Add(), ast.Constant(1)):
            return None  # near -1 only the error is left, and a GELU then multiplies it by its input
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
            return [] if _are_two_tensors(inference, module, left, right) else [user]
        case ast.UnaryOp() | ast.Subscript() | ast.List() | ast.Tuple() | ast.IfExp():
            return [user]
        case ast.Attribute(_, name) if name in settings("numbers")["attributes_without_values"]:
            return []
    call = module.call_of(user) if isinstance(user, ast.Attribute) else module.call_taking(value)
    return _through_call(inference, module, call) if call else None


def _are_two_tensors(inference: Inference, module: Module, left: ast.expr, right: ast.expr) -> bool:
    is_square = ast.dump(left) == ast.dump(right)
    return not is_square and all(inference.kinds(module, side).likely(kinds.Tensor) for side in (left, right))


def _through_call(inference: Inference, module: Module, call: ast.Call) -> list[ast.expr] | None:
    operation = operation_of(inference, module, call)
    if operation is None:
        return None
    names = settings("numbers")["rough"]
    if operation.name in ("add", "sub", "mul") and len(operation.operands) == 2:
        return [] if _are_two_tensors(inference, module, *operation.operands) else [call]
    if operation.name in names["carried_by"]:
        return [call]
    if operation.name in names["mixed_by"] or (operation.is_layer and not operation.name.endswith("Loss")):
        return []
    return None
