"""A PyTorch name that is not called: `torch.float32`, a base class, an annotation, `norm_layer=nn.BatchNorm2d`."""

import ast
import re

from porter.findings import Reason
from porter.mapping import Row
from porter.mapping.code import Code, marked
from porter.rewrite.adapters import stock_class
from porter.rewrite.arguments import is_pure
from porter.rewrite.calls import unported
from porter.rewrite.port import Port
from porter.rewrite.removal import drop_statement
from porter.rewrite.rule import Stage, rule
from porter.rewrite.values import api_type, api_value


def is_whole_name(port: Port, node: ast.expr, name: str) -> bool:
    """`torch.nn` in `torch.nn.ReLU` is not; `torch.float32` in `torch.float32.itemsize` is."""
    parent = port.parents[node]
    if not isinstance(parent, ast.Attribute):
        return True
    row = port.table.get(name)
    return bool(row and not (row.namespace or row.todo or port.row(parent)))


def api_at(port: Port, node: ast.expr) -> str | None:
    """The API that exactly this expression names."""
    name = port.api(node)
    if name is None or not is_whole_name(port, node, name):
        return None
    inner = node
    while isinstance(inner, ast.Attribute):
        inner = inner.value
        if is_whole_name(port, inner, port.api(inner) or ""):
            return None
    return name


def _in_annotation(port: Port, node: ast.AST) -> bool:
    for outer in port.module.ancestors(node):
        if node in (getattr(outer, "annotation", None), getattr(outer, "returns", None)):
            return True
        if not isinstance(outer, ast.Subscript | ast.Tuple | ast.List | ast.BinOp):
            return False
        node = outer
    return False


def _is_type_argument(port: Port, node: ast.AST) -> bool:
    """In `isinstance(x, HERE)`, or in a type alias such as `Optional[HERE]`."""
    parent = port.parents[node]
    if isinstance(parent, ast.Tuple | ast.BinOp):
        return _is_type_argument(port, parent)
    if isinstance(parent, ast.Subscript) and parent.slice is node:
        return any(kind.tag == "external" and kind.ref.startswith("typing") for kind in port.kinds(parent.value))
    return (
        isinstance(parent, ast.Call)
        and port.is_builtin(parent.func, "isinstance", "issubclass")
        and parent.args[1:] == [node]
    )


def _as_base(port: Port, node: ast.expr, row: Row) -> Code:
    if row.is_layer and row.is_callable and not (row.helper or row.todo or stock_class(row)):
        advice = "MindSpore has no such class to derive from; derive from nn.Cell and hold the layer as a child"
        return Code(unported(port, node, row.name, Reason.UNSUPPORTED_API, advice))
    return (None if row.is_layer and row.is_callable else api_type(row)) or api_value(port, node, row.name)


@rule(ast.Name, ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.is_api)
def port_name(port: Port, node: ast.Name | ast.Attribute) -> None:
    name = api_at(port, node) if type(node.ctx) is ast.Load else None
    if name is None:
        return
    row, parent = port.table.get(name), port.parents[node]
    if row and row.is_callable and port.module.call_of(node):
        return
    port.count(node, row.name if row else name)
    if _in_annotation(port, node):
        port.replace(node, (api_type(row) if row else None) or Code("object"))
    elif row and _is_type_argument(port, node) and (kind := api_type(row)):
        port.replace(node, kind)
    elif row and isinstance(parent, ast.ClassDef) and node in parent.bases:
        port.replace(node, _as_base(port, node, row))
    else:
        port.replace(node, api_value(port, node, name))


@rule(ast.Subscript, stage=Stage.SPECIAL)
def port_generic(port: Port, node: ast.Subscript) -> None:
    """`torch.jit.Final[int]`, `DataLoader[Batch]`: what takes their place in an annotation has no type arguments."""
    if port.api(node.value) and _in_annotation(port, node):
        port.replace(node, port.text(node.value))


@rule(ast.Assign, stage=Stage.SPECIAL)
def port_assignment(port: Port, node: ast.Assign) -> None:
    """`torch.backends.cudnn.benchmark = True` sets something of PyTorch's."""
    target = node.targets[0]
    name = port.api(target) if len(node.targets) == 1 and isinstance(target, ast.Attribute) else None
    if name is None:
        return
    row = port.table.get(name)
    port.count(target, name)
    if row and row.name.startswith("torch.backends.") and not row.todo:  # tuning flags, which change no result
        if is_pure(port, node.value):
            drop_statement(port, node)
        else:
            port.replace(target, "_")
    else:
        stand_in = unported(port, node, name, Reason.UNSUPPORTED_API, "an assignment to it has no effect on MindSpore")
        port.replace(node, f"{stand_in}({port.text(node.value)})")


@rule(ast.FunctionDef, ast.ClassDef, stage=Stage.PREPARE)
def _decorate(port: Port, node: ast.FunctionDef | ast.ClassDef) -> None:
    """A decorator that is not ported must raise when the function is called, not when the file is imported."""
    for decorator in node.decorator_list:
        text = port.text(decorator)
        if text.startswith(marked("ms_compat.unported(")):
            named, _, arguments = text.partition(")")
            port.replace(decorator, f"{named}).decorator{arguments and '_with' + arguments}")
        elif text == marked("ms_compat.unchanged") or text.startswith(marked("ms_compat.unchanged(")):
            line = decorator.lineno
            alone = rf"([ \t]*)@ *{re.escape(port.source.segment(decorator))}\s*(#.*)?"
            if found := re.fullmatch(alone, port.source.line(line), re.DOTALL):
                comment = found[1] + found[2] if found[2] else ""
                port.edits.replace(port.source.line_starts[line - 1], port.source.line_starts[line], comment)
