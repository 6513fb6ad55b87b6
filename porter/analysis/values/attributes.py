"""The kinds of `value.name`."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import TYPE_CHECKING

from porter.analysis.names.classes import ClassInfo, decorator_names
from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import descendants
from porter.analysis.values import kinds
from porter.analysis.values.annotations import annotated_kinds
from porter.analysis.values.calls import returned_kinds, row_result
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Kind, Value, union
from porter.mapping import settings
from porter.mapping.schema import TENSOR

if TYPE_CHECKING:
    from porter.analysis.values.inference import Inference

_REGISTERED = {"register_buffer": kinds.BUFFER, "register_parameter": kinds.PARAMETER}


def attribute_kinds(inference: Inference, module: Module, node: ast.Attribute) -> Value:
    return union(_member(inference, module, kind, node.attr) for kind in inference.kinds(module, node.value))


def _member(inference: Inference, module: Module, kind: Kind, name: str) -> Value:
    knowledge = settings("receivers")
    if isinstance(kind.ref, ClassInfo) and kind.ref.defines(name):
        return class_attribute(inference, kind.ref, name)
    if kind.tag == "tuple" and kind.ref and name in kind.ref:
        return kinds.contents(kind, kind.ref.index(name))
    if kind.tag == "tensor":
        row = inference.table.member(TENSOR, name)
        return row_result(inference, row) if row and not row.is_callable else UNKNOWN
    if kind.tag == "module":
        if kind.origin and (entry := _entry(inference, module, kind.origin, name)):
            return entry
        if name == "module":  # a DataParallel has the kind of the model inside it
            return Value({kind})
        return union(kinds.RESULTS[result] for result in knowledge["layer_attributes"].get(name, "unknown").split())
    if kind.tag == "none":
        return NOTHING
    if kind.tag == "array" and name in ("T", "real", "imag"):
        return kinds.ARRAY
    guess = knowledge["any_attributes"].get(name)
    return (kinds.RESULTS[guess] | UNKNOWN) if guess else kinds.OTHER if kind.tag == "other" else UNKNOWN


def _entry(inference: Inference, module: Module, built: ast.Call, name: str) -> Value:
    """The child that a ModuleDict or Sequential was given under this name."""
    if built not in module.parents or not inference.names.api(module, built.func):
        return NOTHING
    for node in descendants(built):
        match node:
            case ast.keyword(arg=key, value=value) | ast.Tuple([ast.Constant(key), value]) if key == name:
                return inference.kinds(module, value)
            case ast.Dict(keys, values):
                for label, value in zip(keys, values, strict=True):
                    if isinstance(label, ast.Constant) and label.value == name:
                        return inference.kinds(module, value)
    return NOTHING


def class_attribute(inference: Inference, info: ClassInfo, name: str) -> Value:
    def compute() -> Value:
        method = info.method(name)
        if method and decorator_names(method.node) & {"property", "cached_property"}:
            return returned_kinds(inference, method)
        if method:
            return kinds.of("function", method)
        return union(_stored(inference, known, name) for known in info.lineage)

    return inference.once((info, name), compute)


def _stored(inference: Inference, info: ClassInfo, name: str) -> Value:
    module = info.module
    found = [inference.binding(module, binding) for binding in module.scopes.of[info.node].bindings.get(name, ())]
    found += [_REGISTERED.get(how) or inference.kinds(module, value) for how, value in info.registered.get(name, ())]
    uses = info.self_attributes.get(name, [])
    found += [assigned_kinds(inference, module, use) for use in uses if isinstance(use.ctx, ast.Store)]
    if kinds.tags(union(found)) & {"int", "float"}:  # a running total becomes a tensor when one is added
        added = (
            outer.value
            for use in uses
            if isinstance(outer := module.parents[use], ast.AugAssign) and outer.target is use
        )
        found += [kinds.LIKELY_TENSOR for value in added if "tensor" in kinds.tags(inference.kinds(module, value))]
    return with_additions(inference, module, union(found), uses)


def assigned_kinds(inference: Inference, module: Module, target: ast.expr) -> Value:
    match module.parents[target]:
        case ast.Assign(value=value):
            return inference.kinds(module, value)
        case ast.AnnAssign(annotation=annotation, value=value):
            return annotated_kinds(inference, module, annotation) | (
                inference.kinds(module, value) if value else NOTHING
            )
        case ast.Tuple(items) as outer:
            return kinds.elements(assigned_kinds(inference, module, outer), items.index(target))
        case ast.AugAssign():
            return NOTHING
    return UNKNOWN


def with_additions(inference: Inference, module: Module, value: Value, uses: Iterable[ast.expr]) -> Value:
    """Widen what a container holds by what its uses put into it."""
    if not any(kind.items and kind.tag in ("list", "dict", "module") for kind in value):
        return value
    added = [found for use in uses if (found := _addition(inference, module, use))]
    if not added:
        return value

    def widened(kind: Kind) -> Kind:
        if not kind.items or kind.tag == "tuple":
            return kind
        first = kind.items[1:] or ([added[0]] if not kind.items[0] and kind.tag != "dict" else [])
        return kinds.make(kind.tag, kind.ref, (union([kind.items[0], *added]), *first), kind.origin)

    return Value(map(widened, value))


def _addition(inference: Inference, module: Module, use: ast.expr) -> Value:
    parent = module.parents[use]
    call = module.call_of(parent)
    if isinstance(parent, ast.Attribute) and call and call.args:
        if parent.attr in ("append", "insert", "add_module"):
            return inference.kinds(module, call.args[-1])
        if parent.attr in ("extend", "update"):
            return union(map(kinds.contents, inference.kinds(module, call.args[0])))
    if isinstance(parent, ast.Subscript) and parent.value is use and isinstance(parent.ctx, ast.Store):
        return assigned_kinds(inference, module, parent)
    if isinstance(parent, ast.AugAssign) and parent.target is use and isinstance(use, ast.Attribute):
        return kinds.elements(inference.kinds(module, parent.value))
    return NOTHING
