"""Which values a function changes in place, as far as its code shows."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from porter.analysis.names.bindings import Binding, Origin
from porter.analysis.names.classes import Definition
from porter.analysis.source.syntax import descendants, last_name
from porter.analysis.storage.destinations import parameters_of, passed_operands
from porter.analysis.storage.lineage import lineage
from porter.analysis.storage.ownership import Ownership
from porter.analysis.storage.sharing import operands_of
from porter.analysis.storage.variables import bindings_at
from porter.analysis.values import kinds


def _writers_in(scope: ast.AST) -> list[ast.AST]:
    """The nodes that may have `_targets`."""
    return [node for node in descendants(scope) if type(node) in (ast.Call, ast.Subscript, ast.AugAssign)]


def _targets(node: ast.AST) -> Iterator[ast.expr]:
    match node:
        case ast.AugAssign(target) | ast.Subscript(target, _, ast.Store()):
            yield target
        case ast.Call(callee, arguments, keywords):
            name = last_name(callee)
            if name.endswith("_") and not name.endswith("__") and isinstance(callee, ast.Attribute):
                yield from arguments[:1] if last_name(callee.value) in ("init", "torch") else [callee.value]
            if any(keyword.arg == "inplace" for keyword in keywords):
                yield from arguments[:1]
            yield from (keyword.value for keyword in keywords if keyword.arg == "out")


def _changed_arguments(call: ast.Call, function: Definition) -> Iterator[ast.expr]:
    targets = [target for node in _writers_in(function.node) for target in _targets(node)]
    names = {node.id for target in targets for node in descendants(target) if isinstance(node, ast.Name)}
    for parameter in parameters_of(function):
        if parameter.arg in names:
            yield from passed_operands(function, call, parameter)


def _all_targets(ownership: Ownership, scope: ast.AST) -> Iterator[ast.expr]:
    for node in _writers_in(scope):
        yield from _targets(node)
        if isinstance(node, ast.Call) and operands_of(node):
            for function in ownership.sharing.effect(ownership.module, node).runs:
                yield from _changed_arguments(node, function)


def _sources(ownership: Ownership, node: ast.expr) -> set[object]:
    """The expressions and bindings whose memory the value may use."""
    found: set[object] = set()
    for step in lineage(ownership, node):
        found.add(step)
        if isinstance(step, ast.Name):
            found.update(bindings_at(ownership.module, step))
    return found


@lru_cache(maxsize=1)  # the rules go through one function after the other
def _written_in(ownership: Ownership, scope: ast.AST) -> set[object]:
    module = ownership.module
    targets = _all_targets(ownership, scope)
    tensors = (one for one in targets if ownership.inference.kinds(module, one).may_be(kinds.Tensor))
    return {source for target in tensors for source in _sources(ownership, target)}


def meets_a_write(ownership: Ownership, node: ast.expr) -> bool:
    """Does the function around it write to this value, to a view of it, or to its base?"""
    scope = ownership.module.function(node) or ownership.module.tree
    written = _written_in(ownership, scope)
    return bool(written) and not written.isdisjoint(_sources(ownership, node))


def returns_an_argument(ownership: Ownership, node: ast.expr) -> bool:
    """Does the caller get back what it passed, or a view of that? Its writes to either are out of sight here."""
    if not ownership.destinations.of(ownership.module, node).is_returned:
        return False
    bindings = (source for source in _sources(ownership, node) if isinstance(source, Binding))
    return any(binding.origin is Origin.PARAMETER for binding in bindings)


@lru_cache(maxsize=1)
def _written_as_arrays_in(ownership: Ownership, scope: ast.AST) -> set[object]:
    targets = (target for node in ast.walk(scope) for target in _targets(node))
    return {step for target in targets for step in lineage(ownership, target)}


def is_written_array(ownership: Ownership, call: ast.Call) -> bool:
    """Does the function around `x.numpy()` write to that very array?"""
    return call in _written_as_arrays_in(ownership, ownership.module.function(call) or ownership.module.tree)
