"""The kinds of `value.name`."""

import ast

from porter.analysis.names.classes import ClassInfo, decorator_names
from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import descendants, last_name
from porter.analysis.values import kinds
from porter.analysis.values.calls import returned_kinds, row_result
from porter.analysis.values.command_line import guessed_option_kinds, option_kinds
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Kind, Value, one, union
from porter.analysis.values.solver import Solver
from porter.analysis.values.stores import assigned_kinds, with_additions
from porter.mapping import settings
from porter.mapping.schema import TENSOR

_REGISTERED = {"register_buffer": kinds.BUFFER, "register_parameter": kinds.PARAMETER}
_PROPERTIES = frozenset({"property", "cached_property"})


def attribute_kinds(solver: Solver, module: Module, node: ast.Attribute) -> Value:
    owner = solver.kinds(module, node.value)
    found = union([_member(solver, module, kind, node.attr) for kind in owner])
    if owner.is_unknown and last_name(node.value) in settings("receivers")["option_holders"]:
        return found | guessed_option_kinds(solver, node.attr)
    return found


def _member(solver: Solver, module: Module, kind: Kind, name: str) -> Value:
    match kind:
        case kinds.Own() if kind.cls.defines(name):
            return solver.memo.once((kind.cls, name), _class_member, solver, (kind.cls, name))
        case kinds.Tensor():
            row = solver.table.member(TENSOR, name)
            return row_result(row) if row and not row.is_callable else UNKNOWN
        case kinds.Layer():
            return _layer_member(solver, module, kind, name)
        case kinds.FixedTuple() if name in kind.fields:
            return kind.item(kind.fields.index(name))
        case kinds.ParsedOptions():
            return option_kinds(solver, kind.home, name)
        case kinds.Array() if name in ("T", "real", "imag"):
            return kinds.ARRAY
        case kinds.Null():
            return NOTHING
    if guess := settings("receivers")["any_attributes"].get(name):
        return kinds.RESULTS[guess] | UNKNOWN
    return kinds.OTHER if isinstance(kind, kinds.Other) else UNKNOWN


def _layer_member(solver: Solver, module: Module, layer: kinds.Layer, name: str) -> Value:
    if layer.origin and (child := _named_child(solver, module, layer.origin, name)):
        return child
    if name == "module":  # a DataParallel has the kind of the model inside it
        return one(layer)
    words = settings("receivers")["layer_attributes"].get(name, "unknown")
    return union([kinds.RESULTS[word] for word in words.split()])


def _named_child(solver: Solver, module: Module, built: ast.Call, name: str) -> Value:
    """The child that a ModuleDict or Sequential was given under this name."""
    if built not in module.parents or solver.names.api(module, built.func) not in settings("receivers")["containers"]:
        return NOTHING
    for node in descendants(built):
        match node:
            case ast.keyword(arg=key, value=value) | ast.Tuple([ast.Constant(key), value]) if key == name:
                return solver.kinds(module, value)
            case ast.Dict(keys, values):
                for label, value in zip(keys, values, strict=True):
                    if isinstance(label, ast.Constant) and label.value == name:
                        return solver.kinds(module, value)
    return NOTHING


def _class_member(solver: Solver, member: tuple[ClassInfo, str]) -> Value:
    cls, name = member
    method = cls.method(name)
    if method is None:
        return union([_stored_by(solver, ancestor, name) for ancestor in cls.lineage])
    if decorator_names(method.node) & _PROPERTIES:
        return returned_kinds(solver, method)
    return one(kinds.OwnFunction(method))


def _stored_by(solver: Solver, cls: ClassInfo, name: str) -> Value:
    """What one class's own code puts under the name."""
    module = cls.module
    uses = cls.self_attributes.get(name, [])
    in_body = [solver.binding(module, binding) for binding in module.scopes.of[cls.node].bindings.get(name, ())]
    registered = [_REGISTERED.get(how) or solver.kinds(module, value) for how, value in cls.registered.get(name, ())]
    assigned = [assigned_kinds(solver, module, use) for use in uses if isinstance(use.ctx, ast.Store)]
    found = union([*in_body, *registered, *assigned])
    if found.shows(kinds.Number):
        found |= union([_running_total(solver, module, use) for use in uses])
    return with_additions(solver, module, found, uses)


def _running_total(solver: Solver, module: Module, use: ast.Attribute) -> Value:
    """What `self.total += value` may turn a number into."""
    parent = module.parents[use]
    if not isinstance(parent, ast.AugAssign) or parent.target is not use:
        return NOTHING
    added = solver.kinds(module, parent.value)
    found = added.only(kinds.Float, kinds.Array, kinds.Unknown)
    if isinstance(parent.op, ast.Div):
        found |= kinds.FLOAT
    return found | kinds.LIKELY_TENSOR if added.shows(kinds.Tensor) else found
