"""The kinds that a type annotation, or the class in an isinstance test, promises."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from porter.analysis.names.classes import ClassInfo
from porter.analysis.names.modules import Module
from porter.analysis.values import kinds
from porter.analysis.values.kinds import UNKNOWN, Kind, Value, union
from porter.mapping import settings

if TYPE_CHECKING:
    from porter.analysis.values.inference import Inference


def instance(info: ClassInfo, origin: ast.Call | None = None) -> Value:
    return Value({kinds.make("module", info, origin=origin) if info.is_module else kinds.make("instance", info)})


def _instance_of(inference: Inference, kind: Kind) -> Value:
    if kind.tag == "class":
        return instance(kind.ref)
    row = inference.table.get(kind.ref) if kind.tag == "api" else None
    if row is None:
        return UNKNOWN
    if row.is_layer:
        return kinds.of("module", None if row.name == "torch.nn.Module" else row.name)
    return kinds.of("instance", row.name) if row.returns == "instance" else kinds.RESULTS.get(row.returns, kinds.TENSOR)


def instances_of(inference: Inference, module: Module, node: ast.AST) -> Value:
    if isinstance(node, ast.Tuple | ast.List):
        return union(instances_of(inference, module, item) for item in node.elts)
    if isinstance(node, ast.BinOp):
        return union(instances_of(inference, module, side) for side in (node.left, node.right))
    if isinstance(node, ast.Name | ast.Attribute) and not inference.names.api(module, node):
        name = node.id if isinstance(node, ast.Name) else node.attr
        if tag := settings("receivers")["types"].get(name):
            return union(map(kinds.of, tag.split()))
    classes = inference.kinds(module, node)
    classes = union(kinds.contents(kind) if kind.tag in kinds.CONTAINERS else Value({kind}) for kind in classes)
    return union(_instance_of(inference, kind) for kind in classes)


def annotated_kinds(inference: Inference, module: Module, node: ast.expr) -> Value:
    def inner(item: ast.expr) -> Value:
        return annotated_kinds(inference, module, item)

    match node:
        case ast.Constant(None):
            return kinds.NONE
        case ast.Constant(str(text)):
            return kinds.TENSOR if text in ("Tensor", "torch.Tensor") else UNKNOWN
        case ast.BinOp(left, _, right):
            return inner(left) | inner(right)
        case ast.Subscript(generic, index):
            items = index.elts if isinstance(index, ast.Tuple) else [index]
            items = [item for item in items if not (isinstance(item, ast.Constant) and item.value is ...)]
            name = ast.unparse(generic).rpartition(".")[2]
            if name in ("Optional", "Union", "Final"):
                return union(map(inner, items)) | (kinds.NONE if name == "Optional" else kinds.NOTHING)
            found = instances_of(inference, module, generic)
            held = union(map(inner, items[-1:] if "dict" in kinds.tags(found) else items))
            return union(kinds.container(k.tag, held) if k.tag in kinds.CONTAINERS else Value({k}) for k in found)
    return instances_of(inference, module, node)
