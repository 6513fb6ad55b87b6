"""Ports a PyTorch name that is not called: a constant, a base class, an annotation, or a function passed as a value.

As a value, such as `norm_layer=nn.BatchNorm2d`, an API becomes a helper that takes PyTorch's arguments. In an
annotation, a name that is not ported becomes `object`, with no todo.
"""

import ast

from porter.findings import Reason
from porter.mapping import Row
from porter.mapping.code import Code, marked
from porter.rewrite.adapters import stock_class
from porter.rewrite.calls import name_as_written, unported
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.usage import is_in_annotation, is_in_type_alias, is_only_a_type, local_reads
from porter.rewrite.values import api_at, api_type, api_value, kept_value


@rule(ast.Name, ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.is_api)
def port_name(port: Port, node: ast.Name | ast.Attribute) -> None:
    name = api_at(port, node) if type(node.ctx) is ast.Load else None
    if name is None:
        return
    row = port.table.get(name)
    if row and row.is_callable and port.module.call_of(node):
        return
    port.count(node, row.name if row and not row.todo else name)
    port.replace(node, _ported_name(port, node, name, row))


def _ported_name(port: Port, node: ast.expr, name: str, row: Row | None) -> Code:
    stock_type = api_type(row) if row else None
    if row and row.owner == "torch" and row.name.endswith("Tensor") and is_in_annotation(port, node):
        return Code(marked("ms.Tensor"))  # MindSpore has one class for every dtype
    if is_in_annotation(port, node) or is_in_type_alias(port, node):
        return stock_type or Code("object")
    if stock_type and is_only_a_type(port, node):
        return stock_type
    parent = port.parents[node]
    if row and isinstance(parent, ast.ClassDef) and node in parent.bases:
        return _as_base(port, node, row)
    if _is_only_called(port, node):
        return api_value(port, node, name)
    return kept_value(port, node, name)


def _is_only_called(port: Port, node: ast.expr) -> bool:
    parent = port.parents[node]
    if isinstance(parent, ast.IfExp):
        return _is_only_called(port, parent)
    reads = local_reads(port, node)
    return isinstance(parent, ast.Attribute) or (reads is not None and all(map(port.module.call_of, reads)))


def _as_base(port: Port, node: ast.expr, row: Row) -> Code:
    if not (row.is_layer and row.is_callable):
        return api_type(row) or api_value(port, node, row.name)
    if row.helper or row.todo or stock_class(row):
        return api_value(port, node, row.name)
    advice = "MindSpore has no such class to derive from; derive from nn.Cell and hold the layer as a child"
    return Code(unported(port, node, name_as_written(port, node, row), Reason.UNSUPPORTED_API, advice))


@rule(ast.Subscript, stage=Stage.SPECIAL)
def port_generic(port: Port, node: ast.Subscript) -> None:
    """`torch.jit.Final[int]`, `DataLoader[Batch]`: what takes their place in an annotation has no type arguments."""
    if port.api(node.value) and is_in_annotation(port, node):
        port.replace(node, port.text(node.value))
