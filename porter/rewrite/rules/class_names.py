"""Gives a layer's class its PyTorch name, where the code tests that name.

`type(m).__name__` is "ConvTranspose2d", not "Conv2dTranspose". A search in the text of a class, such as
`"torch.nn" in str(type(m))`, gets a mark if MindSpore's text would give another answer.
"""

import ast

from porter.analysis.source.syntax import descendants, last_name
from porter.analysis.values import kinds
from porter.findings import Reason
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.usage import is_only_displayed, items_of, local_reads, subject_of_type

_SHORTEST_PART = 4  # letters; a shorter string, such as "H", tells two names apart only by chance


def _layer_of(port: Port, kind: ast.AST) -> ast.expr | None:
    """The `m` in `type(m)`, or in a variable for that, if it may be a stock layer."""
    bindings = port.module.scopes.reaching.get(kind, ()) if isinstance(kind, ast.Name) else ()
    subject = subject_of_type(port, bindings[0].node if len(bindings) == 1 else kind)
    if subject is None or last_name(subject) == "self":
        return None
    value = port.kinds(subject)
    if value.likely(kinds.OwnLayer):
        return None
    return subject if value.shows(kinds.Layer) or (port.uses_torch and value.may_be()) else None


def _tells_names_apart(port: Port, strings: set[str]) -> bool:
    parts = [text for text in strings if len(text) >= _SHORTEST_PART]
    for row in port.table.layers:
        stock_name = row.cells[0].rpartition(".")[2]
        if stock_name != row.short_name and any((part in row.short_name) != (part in stock_name) for part in parts):
            return True
        has_other_names = row.portable and any(cell.rpartition(".")[2] != row.short_name for cell in row.cells)
        if has_other_names and any(part in row.short_name for part in parts):
            return True
    return False


def _meets_only_literals(port: Port, name: ast.AST) -> bool:
    parent = port.parents[name]
    if isinstance(parent, ast.Compare):
        sides = [side for side in (parent.left, *parent.comparators) if side is not name]
        return all(isinstance(item, ast.Constant) for side in sides for item in items_of(side))
    if isinstance(parent, ast.Attribute) and (call := port.module.call_of(parent)):  # name.find("Conv")
        return bool(call.args) and all(isinstance(item, ast.Constant) for item in items_of(call.args[0]))
    reads = None if isinstance(name, ast.Name) else local_reads(port, name)
    if reads is None:
        return is_only_displayed(port, name)
    return all(_meets_only_literals(port, read) for read in reads)


@rule(ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.name in ("__name__", "__qualname__"))
def port_class_name(port: Port, node: ast.Attribute) -> None:
    layer = _layer_of(port, node.value) if isinstance(node.ctx, ast.Load) else None
    if layer is None or is_only_displayed(port, node):
        return
    meets_any_name = port.kinds(layer).shows(kinds.Layer) and not _meets_only_literals(port, node)
    if not (meets_any_name or _tells_names_apart(port, port.module.scopes.strings)):
        return
    if isinstance(node.value, ast.Name):
        port.replace(node, port.helper("name_of_class", node.value.id))
    else:
        port.replace(node, port.helper("class_name", port.text(layer)))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "_get_name")
def port_own_name(port: Port, call: ast.Call) -> None:
    if not isinstance(call.func, ast.Attribute) or call.args or is_only_displayed(port, call):
        return
    if _is_any_layer(port, call.func.value):
        port.replace(call, port.helper("class_name", port.text(call.func.value)))


def _is_any_layer(port: Port, node: ast.expr) -> bool:
    value = port.kinds(node)
    return value.shows(kinds.Layer) and not value.likely(kinds.OwnLayer)


def _may_be_stock_class(port: Port, kind: ast.expr) -> bool:
    """Of a layer or a tensor."""
    subject = subject_of_type(port, kind)
    return bool(_layer_of(port, kind)) or (subject is not None and port.kinds(subject).shows(kinds.Tensor))


@rule(ast.Call, ast.Attribute, stage=Stage.PREPARE, when=lambda seen: seen.name in ("str", "repr", "__module__"))
def mark_class_as_text(port: Port, node: ast.Call | ast.Attribute) -> None:
    match node:
        case ast.Call(ast.Name(), [kind]) | ast.Attribute(kind, "__module__") if _may_be_stock_class(port, kind):
            test = port.module.enclosing(node, (ast.Compare, ast.Call))
        case ast.Call(ast.Name(), [layer]) if _is_any_layer(port, layer):
            test = port.module.enclosing(node, (ast.Compare, ast.Call))
        case _:
            return
    if test is None or is_only_displayed(port, node):
        return
    is_cut_up = isinstance(test, ast.Call) and last_name(test.func) in ("split", "rsplit", "rpartition")
    strings = {one.value for one in descendants(test) if isinstance(one, ast.Constant) and isinstance(one.value, str)}
    if is_cut_up or any("torch" in text for text in strings) or _tells_names_apart(port, strings):
        message = "this tests the text of a class, which has MindSpore's module and name here; use isinstance"
        port.mark(node, Reason.NAME_IN_TEXT, message)
