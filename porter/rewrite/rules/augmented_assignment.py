"""`x += y` changes a tensor in PyTorch, and rebinds the name in MindSpore.

It stays as written for numbers, texts and lists, and for a tensor that has no other name. Otherwise it becomes
`ms_compat.update(x, "+=", y)`, which is right for a value of any kind. `operator.iadd` and its like do the same.
"""

import ast

from porter.analysis.numbers.widening import may_be_wider
from porter.analysis.storage.lineage import index_parts, may_change_dtype
from porter.analysis.storage.variables import bindings_at
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.analysis.values.receivers import Receiver
from porter.mapping.code import TERNARY
from porter.mapping.value import Precision
from porter.rewrite.arguments import is_pure
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule
from porter.rewrite.rules.in_place import can_rebind, guarded_target, mark_if_copied

_SYMBOLS: dict[type, str] = {
    ast.Add: "+=",
    ast.Sub: "-=",
    ast.Mult: "*=",
    ast.Div: "/=",
    ast.FloorDiv: "//=",
    ast.Mod: "%=",
    ast.Pow: "**=",
    ast.BitAnd: "&=",
    ast.BitOr: "|=",
    ast.BitXor: "^=",
}
_FUNCTIONS = {"operator.iadd": "+=", "operator.isub": "-=", "operator.imul": "*=", "operator.itruediv": "/="}
_METHODS = {f"__{name.removeprefix('operator.')}__": symbol for name, symbol in _FUNCTIONS.items()}
_EXAMINED_USES = 8  # of each binding, which keeps the time linear
_NO_OPERANDS_OF_TENSORS = (kinds.Str, kinds.Container, kinds.Layer)


def _may_be_tensor(port: Port, node: ast.AugAssign) -> bool:
    target, operand = port.kinds(node.target).without(kinds.Null), port.kinds(node.value)
    if operand.likely(*_NO_OPERANDS_OF_TENSORS) or target.likely(kinds.Container):
        return False
    if target.shows(kinds.Tensor):
        return True
    if target.is_proved:
        return False
    if isinstance(node.target, ast.Name) and (_follows_update(port, node.target) or operand.shows(kinds.Tensor)):
        return True
    if not (port.uses_torch and target.is_unknown):
        return False
    if isinstance(node.target, ast.Attribute) and _is_given_tensors(port, node.target.attr):
        return True
    if _is_spread_argument(port, node.target):
        return True
    usage = port.receivers.usage(node.target)
    if usage is not None:
        return usage is Receiver.TENSOR
    if operand.shows(kinds.Tensor):
        return True
    return isinstance(node.target, ast.Name) and not _is_used_as_number(port, node, node.target)


def _is_spread_argument(port: Port, target: ast.expr) -> bool:
    """An item of `**kwargs`, of whose callers the analysis knows nothing."""
    function = port.module.function(target)
    match target:
        case ast.Subscript(ast.Name(name)) if function and function.args.kwarg:
            return name == function.args.kwarg.arg
    return False


def _is_given_tensors(port: Port, attribute: str) -> bool:
    """Does the file assign a tensor to an attribute of this name, of whichever object?"""
    statements = (port.parents[one] for one in port.module.attributes_by_name[attribute] if type(one.ctx) is ast.Store)
    return any(isinstance(one, ast.Assign) and port.kinds(one.value).shows(kinds.Tensor) for one in statements)


def _follows_update(port: Port, target: ast.Name) -> bool:
    """After `x *= 0.5` a value of unknown kind looks like a float, but may still be a tensor."""
    earlier = [binding.node for binding in bindings_at(port.module, target)]
    return any(isinstance(node, ast.AugAssign) and port.is_rewritten(node) for node in earlier)


def _is_used_as_number(port: Port, node: ast.AugAssign, target: ast.Name) -> bool:
    """A variable of unknown kind that sizes a layer, bounds a range, or is tested for truth."""
    if getattr(port.module.function(node), "name", "") == "__init__":
        return True
    bindings = [*bindings_at(port.module, target), port.module.scopes.stored[target]]
    return any(_takes_number(port, use) for binding in bindings for use in binding.uses[:_EXAMINED_USES])


def _takes_number(port: Port, use: ast.expr) -> bool:
    parent = port.parents[use]
    while isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Tuple):
        use, parent = parent, port.parents[parent]
    if isinstance(parent, ast.Compare):
        return isinstance(port.parents[parent], ast.If | ast.While | ast.IfExp | ast.BoolOp | ast.Assert)
    if isinstance(parent, ast.Slice) or (isinstance(parent, ast.Subscript) and parent.slice is use):
        return True
    call = port.module.call_taking(use)
    if call is None:
        return False
    row = port.row(call.func)
    return port.is_builtin(call.func, "range") or bool(row and row.is_layer)


def _update(port: Port, node: ast.AugAssign) -> None:
    target, value = node.target, port.kinds(node.target)
    mark_if_copied(port, node, target)
    call = port.helper("update", guarded_target(port, target), *_operation(port, node))
    # A number must be stored again. A Cell refuses that for a buffer.
    is_tensor = value.surely(kinds.Tensor, kinds.Null) or value.shows(kinds.Buffer, kinds.Parameter)
    is_tensor = is_tensor or (
        isinstance(target, ast.Attribute) and target.attr == "data" and value.likely(kinds.Tensor)
    )
    if is_tensor:
        port.replace(node, call)
    elif is_pure(port, target):
        port.replace(node, f"{port.text(target)} = {call}")
    elif value.likely(kinds.Tensor):
        port.replace(node, call)


def _operation(port: Port, node: ast.AugAssign) -> tuple[str, str]:
    operand = port.code(node.value).within(TERNARY)
    return f'"{_SYMBOLS[type(node.op)]}"', operand


def _port_attribute(port: Port, node: ast.AugAssign, target: ast.Attribute) -> None:
    value = port.kinds(target)
    # A total that starts as a number, like a gradient, is a tensor that nothing else was given.
    starts_unshared = value.shows(kinds.Number) or target.attr == "grad"
    if not (starts_unshared and port.ownership.is_private_attribute(target.attr)) or value.shows(kinds.Buffer):
        _update(port, node)


def _port_item(port: Port, node: ast.AugAssign, target: ast.Subscript) -> None:
    """An item of a list or a dict. The `indexing` rule ports those of a tensor."""
    container = port.kinds(target.value)
    is_sliced = any(isinstance(part, ast.Slice) for part in index_parts(target))
    if is_sliced or port.is_rewritten(target) or container.surely(kinds.Tensor, kinds.Array):
        return
    if isinstance(target.value, ast.Name) and port.ownership.is_private(target.value):
        return
    if container.likely(kinds.Container, kinds.Layer) and is_pure(port, target):
        _update(port, node)
        return
    key = port.text(target.slice)
    if isinstance(target.slice, ast.Tuple) and not key.startswith("("):
        key = f"({key})"
    port.replace(node, port.helper("update_item", port.text(target.value), key, *_operation(port, node)))


def _may_widen(port: Port, target: ast.expr, operand: ast.expr) -> bool:
    if may_change_dtype(port.ownership, target, [operand]):
        return True
    if not port.kinds(operand).may_be(kinds.Tensor) or port.kinds(target).shows(kinds.Number):
        return False
    is_double = contents_of(port.inference, port.module, target).surely(Precision.DOUBLE)
    return not is_double and may_be_wider(port.inference, port.module, operand)


@rule(ast.AugAssign, stage=Stage.SPECIAL)
def port_statement(port: Port, node: ast.AugAssign) -> None:
    if type(node.op) not in _SYMBOLS or not _may_be_tensor(port, node):
        return
    target = node.target
    if isinstance(target, ast.Subscript):
        _port_item(port, node, target)
    elif isinstance(target, ast.Attribute):
        _port_attribute(port, node, target)
    elif not can_rebind(port, target) or _may_widen(port, target, node.value):
        _update(port, node)


def _is_operator_function(seen: Seen) -> bool:
    return seen.external in _FUNCTIONS


@rule(ast.Name, ast.Attribute, stage=Stage.SPECIAL, when=_is_operator_function)
def port_operator_function(port: Port, node: ast.Name | ast.Attribute) -> None:
    if port.uses_torch and isinstance(node.ctx, ast.Load):
        port.replace(node, port.helper("in_place_operator", f'"{_FUNCTIONS[port.externals[node]]}"'))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name in _METHODS and not seen.external)
def port_operator_method(port: Port, call: ast.Call) -> None:
    match call:
        case ast.Call(ast.Attribute(target, name), [operand], []) if port.kinds(target).shows(kinds.Tensor):
            port.replace(call, port.helper("update", port.text(target), f'"{_METHODS[name]}"', port.text(operand)))
