"""The questions that rows ask in their `when`, and that the rule for layers asks of each call."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from porter.analysis.names.bindings import EACH, unnarrowed
from porter.analysis.names.modules import Module
from porter.analysis.numbers.emptiness import Emptiness, Seeding
from porter.analysis.numbers.flow import Site, is_loader, unpacked
from porter.analysis.numbers.hazards import DoublePrecision, MinusInfinity, Risk
from porter.analysis.numbers.uses import is_roughly_used
from porter.analysis.values import kinds
from porter.analysis.values.inference import Inference
from porter.mapping import settings

_MAX_ASSIGNMENTS = 3  # between a loader's loop and the use of its batch


def has_elements(inference: Inference, module: Module, node: ast.AST) -> bool:
    """No code of the project can make it empty, or nothing suggests that it is even a tensor.

    Code outside the project is taken to pass elements, except for losses, which are often of a selection.
    """
    risk = inference.shared(Emptiness).risk(module, node)
    if risk in (Risk.NONE, Risk.SHOWN):
        return risk is Risk.NONE
    if risk is Risk.OUTSIDE and not re.search(settings("numbers")["empty"]["loss_names"], ast.unparse(node)):
        return True
    return not inference.kinds(module, node).shows(kinds.Tensor) or _is_compared_with_a_batch(module, node)


def _is_compared_with_a_batch(module: Module, node: ast.AST) -> bool:
    """`predicted.eq(labels)` has the elements of a loader's `labels`, which broadcast against no empty tensor."""
    match _without_casts(node):
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]) | ast.Call(ast.Attribute(left, "eq" | "ne"), [right]):
            return _is_a_batch(module, left) or _is_a_batch(module, right)
        case ast.Call(ast.Attribute(_, "eq" | "ne"), [left, right]):
            return _is_a_batch(module, left) or _is_a_batch(module, right)
    return False


def _without_casts(node: ast.AST) -> ast.AST:
    """And whatever else keeps the number of elements."""
    kept_by = settings("numbers")["empty"]["count_kept_by"]
    match node:
        case ast.Call(ast.Attribute(value, name)) | ast.Attribute(value, name) if name in kept_by:
            return _without_casts(value)
    return node


def _is_a_batch(module: Module, node: ast.AST, depth: int = 0) -> bool:
    name = _without_casts(node)
    bindings = unnarrowed(module.scopes.reaching.get(name, ())) if isinstance(name, ast.Name) else []
    if not bindings or depth > _MAX_ASSIGNMENTS:
        return False
    return all(
        is_loader(one.node) if EACH in one.path else _is_a_batch(module, unpacked(one.node, one.path), depth + 1)
        for one in bindings
    )


def seems_empty(inference: Inference, module: Module, node: ast.AST) -> bool:
    """There is a sign that it may be empty."""
    return inference.shared(Emptiness).risk(module, node) is Risk.SHOWN


def seems_seeded(inference: Inference, module: Module, node: ast.AST) -> bool:
    """There is a sign that the list holds a tensor such as `torch.tensor([])`."""
    return inference.shared(Seeding).risk(module, node) is Risk.SHOWN


def has_finite_mean(inference: Inference, module: Module, node: ast.AST) -> bool:
    """Or else nothing tells apart MindSpore's mean of no elements, an infinity, from PyTorch's NaN."""
    risk = inference.shared(Emptiness).risk(module, node)
    if risk in (Risk.OUTSIDE, Risk.UNKNOWN):
        return module.attributes_by_name.keys().isdisjoint(settings("numbers")["tell_nan_from_infinity"])
    return risk is Risk.NONE


def is_unmasked(inference: Inference, module: Module, node: ast.AST) -> bool:
    """It is proved to hold no -inf."""
    return inference.shared(MinusInfinity).trails.follow(Site(module, node)).risk is Risk.NONE


def may_be_double(inference: Inference, module: Module, node: ast.AST) -> bool:
    """It comes from float64, or from out of sight in a file that uses float64."""
    return inference.shared(DoublePrecision).risk(module, node) is Risk.SHOWN


def roughly_used(inference: Inference, module: Module, node: ast.AST) -> bool:
    """Of the result of the call that takes this argument or receiver."""
    outer = module.parents[node]
    call = module.call_of(outer) if isinstance(outer, ast.Attribute) else module.call_taking(node)
    if call is None or isinstance(module.parents[call], ast.Expr):  # in place, where its readers are not known
        return False
    return is_roughly_used(inference, module, call)


PROOFS: dict[str, Callable[[Inference, Module, ast.AST], bool]] = {
    proof.__name__: proof
    for proof in (has_elements, seems_empty, seems_seeded, has_finite_mean, is_unmasked, may_be_double, roughly_used)
}
