"""A layer that a model holds only in a plain list or dict starts in training mode, like any new Module.

No `set_train` of the model reaches it there, so the container passes through `ms_compat.start_training`.
"""

import ast

from porter.analysis.values import kinds
from porter.analysis.values.annotations import annotated_kinds
from porter.mapping.code import TERNARY
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_ADDING_METHODS = ("append", "extend", "insert", "update")
_DEEPEST_NESTING = 3


@rule(ast.Assign, ast.AugAssign, stage=Stage.WRAP)
def start_assigned(port: Port, statement: ast.Assign | ast.AugAssign) -> None:
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    _start(port, target.value if isinstance(target, ast.Subscript) else target, statement.value)


@rule(ast.Call, stage=Stage.WRAP, when=lambda seen: seen.name in _ADDING_METHODS and not seen.external)
def start_added(port: Port, call: ast.Call) -> None:
    if isinstance(call.func, ast.Attribute) and call.args and not isinstance(call.args[-1], ast.Starred):
        _start(port, call.func.value, call.args[-1])


def _start(port: Port, holder: ast.expr, value: ast.expr) -> None:
    match holder:
        case ast.Attribute(ast.Name("self")) if port.uses_torch and not isinstance(value, ast.Constant):
            function = port.module.function(holder)
        case _:
            return
    is_whole = port.parents[holder] is port.parents[value] and isinstance(port.parents[value], ast.Assign)
    if function is None or (is_whole and not _may_be_container(port, value)):
        return
    if not _holds_modal_layers(port, port.kinds(value)):
        return
    is_plain = port.kinds(value if is_whole else holder).surely(kinds.Sequence, kinds.Dict, kinds.Tuple)
    if is_plain and not _is_started(port, value) and port.modes.builds_parts(port.module, function):
        text = port.code(value).within(TERNARY)
        port.replace(value, port.helper("start_training", text))


def _may_be_container(port: Port, value: ast.expr) -> bool:
    """Spares following the settings that a constructor stores back through all its callers."""
    if isinstance(value, ast.BinOp):
        return isinstance(value.op, ast.Add | ast.Mult | ast.BitOr)
    bindings = port.module.scopes.reaching.get(value, ()) if isinstance(value, ast.Name) else ()
    if len(bindings) != 1 or not isinstance(parameter := bindings[0].node, ast.arg) or not parameter.annotation:
        return not isinstance(value, ast.Compare)
    declared = annotated_kinds(port.inference, port.module, parameter.annotation)
    return not declared.shows(kinds.Number, kinds.Str, kinds.Null, kinds.Tensor)


def _holds_modal_layers(port: Port, value: kinds.Value) -> bool:
    """The mode of a Linear or a ReLU changes nothing."""
    for _ in range(_DEEPEST_NESTING):
        rows = [port.table.get(layer.api) for layer in value.of(kinds.StockLayer)]
        if value.shows(kinds.OwnLayer) or any(row and row.modal for row in rows):
            return True
        value = kinds.union([holder.held for holder in value.of(kinds.Container) if holder.held is not None])
    return False


def _is_started(port: Port, value: ast.expr) -> bool:
    """Each of its layers is built in place, and so gets its `.set_train()` there."""
    match value:
        case ast.List(items) | ast.Tuple(items) | ast.Dict(_, items):
            return all(_is_started(port, item) for item in items)
        case ast.ListComp(item):
            return _is_started(port, item)
        case ast.Call() if port.modes.built_by(port.module, value):
            return True
    return not _holds_modal_layers(port, port.kinds(value))
