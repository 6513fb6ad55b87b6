"""Spells a dtype as PyTorch does where the code computes with its text.

`str(x.dtype)` is "torch.float32", not "Float32". A dtype that is only formatted into a message keeps MindSpore's name.
"""

import ast

from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.usage import is_only_displayed, items_of


def _may_be_dtype(port: Port, node: ast.expr) -> bool:
    if isinstance(node, ast.Attribute) and node.attr == "dtype":
        owner = port.kinds(node.value)
        return owner.shows(kinds.Tensor) or (port.uses_torch and owner.may_be(kinds.Layer, kinds.Instance))
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return str(node.slice.value).endswith("dtype") and port.source.has("torch")
    if not (port.uses_torch and isinstance(node, ast.Name | ast.Attribute)):
        return False
    value = port.kinds(node)
    return value.shows(kinds.DtypeObject) or (value.may_be() and "dtype" in last_name(node).lower())


def _name_dtypes(port: Port, values: list[ast.expr]) -> None:
    for value in values:
        if _may_be_dtype(port, value):
            port.replace(value, port.helper("named_dtype", port.text(value)))


def _has_dtypes(port: Port) -> bool:
    """Spares the analysis of every formatted value in most files."""
    return "dtype" in port.module.attributes_by_name or port.source.has("dtype")


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.name in ("str", "repr", "format"))
def port_call(port: Port, call: ast.Call) -> None:
    if port.is_builtin(call.func, "str", "repr"):
        _name_dtypes(port, call.args[:1])
    elif last_name(call.func) == "format" and not is_only_displayed(port, call) and _has_dtypes(port):
        _name_dtypes(port, [*call.args, *(keyword.value for keyword in call.keywords)])


@rule(ast.FormattedValue, stage=Stage.PREPARE)
def port_field(port: Port, field: ast.FormattedValue) -> None:
    if "type" in last_name(field.value).lower() and not is_only_displayed(port, field):
        _name_dtypes(port, [field.value])


@rule(ast.BinOp, stage=Stage.PREPARE)
def port_percent(port: Port, node: ast.BinOp) -> None:
    is_format = type(node.op) is ast.Mod and isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
    if is_format and not is_only_displayed(port, node) and _has_dtypes(port):
        _name_dtypes(port, items_of(node.right))
