"""One step back along the flow of a value: from a name, a `self` attribute or a call to the expressions behind it."""

import ast

from porter.analysis.names.bindings import Binding, Origin, unnarrowed
from porter.analysis.names.classes import decorator_names, receiver_of
from porter.analysis.names.modules import Module
from porter.analysis.names.reach import MAX_BINDINGS
from porter.analysis.names.targets import Local
from porter.analysis.values import kinds
from porter.analysis.values.callers import Found, Place, default_of
from porter.analysis.values.calls import returned_values
from porter.analysis.values.solver import Solver

# A list of tensors counts as its items. `is_complete_here` says that the value can be nothing else.
Origins = Found[Place]


def origins(solver: Solver, module: Module, node: ast.expr) -> Origins | None:
    """None where the expression makes a value of its own."""
    target = solver.names.target(module, node)
    if isinstance(target, Local) and len(target.bindings) <= MAX_BINDINGS:
        found: Origins = Found()
        for binding in unnarrowed(target.bindings):
            found.add(_of_binding(solver, target.module, binding))
        return found
    match node:
        case ast.IfExp(_, body, otherwise):
            return Found([Place(module, body), Place(module, otherwise)])
        case ast.Attribute(ast.Name("self")):
            return _of_own_attribute(solver, module, node)
        case ast.Call(callee) if not solver.names.api(module, callee):
            return _of_call(solver, module, callee)
    return None


def _of_binding(solver: Solver, module: Module, binding: Binding) -> Origins:
    match binding.node:
        case ast.arg() as parameter:
            return _of_parameter(solver, module, parameter)
        case ast.AnnAssign(value=ast.expr() as value):
            return Found([Place(module, value)])
        case ast.AugAssign(target):  # in place, so the tensor stays what it was; a number may not
            return Found([Place(module, target)], solver.kinds(module, target).surely(kinds.Tensor))
        case ast.Tuple(items) if binding.unpacked_among == len(items):
            return Found([Place(module, items[binding.path[0]])])
        case ast.expr() as value if binding.origin is Origin.VALUE:
            if binding.path:  # an item has the dtype of what it is taken from, but not its rank
                return Found([Place(module, ast.Starred(value))], is_complete_here=False)
            may_grow = isinstance(value, ast.List) and len(binding.uses) > 1
            return Found([Place(module, value)], is_complete_here=not may_grow)
    return Found(is_complete_here=False)


def _of_parameter(solver: Solver, module: Module, parameter: ast.arg) -> Origins:
    function = module.function(parameter)
    assert function is not None
    if parameter is receiver_of(module, function):
        return Found(is_complete_here=False)
    passed = solver.callers.arguments(module, parameter)
    default = default_of(function, parameter)
    values = [*passed.values, Place(module, default)] if default else passed.values
    return Found(values, passed.is_complete)


def _of_own_attribute(solver: Solver, module: Module, node: ast.Attribute) -> Origins:
    found: Origins = Found(is_complete_here=False)  # other code may assign to it too
    cls = solver.classes.around(module, node)
    for ancestor in cls.lineage if cls else ():
        file = ancestor.module
        for use in ancestor.self_stores.get(node.attr, ()):
            if isinstance(store := file.parents[use], ast.Assign):
                found.values.append(Place(file, store.value))
        found.values += [Place(file, value) for _, value in ancestor.registered.get(node.attr, ())]
    return found


def _of_call(solver: Solver, module: Module, callee: ast.expr) -> Origins | None:
    if isinstance(callee, ast.Attribute) and solver.table.member("torch.Tensor", callee.attr):
        return None
    callees = solver.kinds(module, callee)
    definitions = [function.definition for function in callees.of(kinds.OwnFunction)]
    definitions += filter(None, (layer.cls.method("forward") for layer in callees.of(kinds.OwnLayer)))
    if not definitions:
        return None
    definitions.sort(key=lambda definition: (definition.module.path, definition.node.lineno))
    values = [Place(definition.module, value) for definition in definitions for value in returned_values(definition)]
    is_plain = isinstance(callee, ast.Name) and not any(decorator_names(function) for _, function in definitions)
    return Found(values, is_plain and callees.surely(kinds.OwnFunction))
