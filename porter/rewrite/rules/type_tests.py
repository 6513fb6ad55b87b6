"""Tests of a layer's type that would quietly fail on MindSpore's classes."""

import ast

from porter.analysis.values import kinds
from porter.mapping.code import NOT, Code, marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.values import api_type


def _type_of(port: Port, node: ast.expr) -> ast.expr | None:
    """The `m` in `type(m)` or `m.__class__`."""
    if isinstance(node, ast.Call) and port.is_builtin(node.func, "type") and len(node.args) == 1:
        return node.args[0]
    return node.value if isinstance(node, ast.Attribute) and node.attr == "__class__" else None


@rule(ast.Compare, stage=Stage.SPECIAL)
def port_comparison(port: Port, node: ast.Compare) -> None:
    """`type(m) == nn.Conv2d`: the layer may be the stock class or its subclass in ms_compat."""
    subject = _type_of(port, node.left) if len(node.ops) == 1 else None
    if subject is None:
        return
    other = node.comparators[0]
    rows = [port.row(item) for item in getattr(other, "elts", [other])]
    types = [api_type(row) if row else None for row in rows]
    if not any(types):
        return
    names = [
        kind.text if kind else port.text(item)
        for kind, item in zip(types, getattr(other, "elts", [other]), strict=True)
    ]
    test = port.helper("is_exactly", port.text(subject), *names)
    negated = isinstance(node.ops[0], ast.NotEq | ast.IsNot | ast.NotIn)
    port.replace(node, Code(f"not {test}", NOT) if negated else Code(test))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "isinstance")
def port_isinstance(port: Port, call: ast.Call) -> None:
    """`isinstance(m, norm_layer)`: the variable holds a class from ms_compat, and `m` may be its stock base."""
    if not (port.uses_torch and len(call.args) == 2 and port.is_builtin(call.func, "isinstance")):
        return
    for item in getattr(call.args[1], "elts", [call.args[1]]):
        value = port.kinds(item) if not port.api(item) else kinds.NOTHING
        value |= kinds.union(kinds.contents(kind) for kind in value if kind.tag in kinds.CONTAINERS)
        is_variable = port.tags(item) == {"unknown"} and port.names.target(port.module, item) is not None
        if "api" in kinds.tags(value) or (is_variable and "module" in port.tags(call.args[0])):
            port.replace(call.func, marked("ms_compat.is_instance"))
            return


@rule(ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.name == "__name__")
def port_class_name(port: Port, node: ast.Attribute) -> None:
    """`m.__class__.__name__`, in a file that looks for a name that MindSpore spells differently."""
    subject = _type_of(port, node.value) if port.uses_torch else None
    if subject is None or not port.tags(subject) & {"module", "unknown"} or ast.unparse(subject) == "self":
        return
    pairs = [(row.short_name, row.cells[0].rpartition(".")[2]) for row in port.table.layers]
    words = [text for text in port.module.scopes.strings if len(text) > 3]
    if any((word in ours) != (word in theirs) for word in words for theirs, ours in pairs if ours != theirs):
        port.replace(node, port.helper("class_name", port.text(subject)))
