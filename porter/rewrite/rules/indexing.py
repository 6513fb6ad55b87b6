"""Reading and assigning items of a tensor, where MindSpore's own indexing is wrong or raises.

`ms_compat.indexable(x)[i]` takes NumPy's indices, and gives the right gradient for a negative value in an index tensor,
for a step on an inner axis, and for a mask that selects nothing for a loss.
`ms_compat.writable(x)[i] = y` also reaches the tensor's views and base, leaves alone
the tensor that a mask or index tensor copied it from, and takes an empty tensor, or a value with leading axes
of size 1.
"""

import ast
import re

from porter.analysis.names.bindings import Origin
from porter.analysis.numbers.proofs import seems_empty
from porter.analysis.source.syntax import last_name
from porter.analysis.storage.lineage import index_parts, lineage
from porter.analysis.storage.variables import bindings_at
from porter.analysis.training.history import gradient_block
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.analysis.values.receivers import Receiver
from porter.mapping import settings
from porter.mapping.value import Precision
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.graph_spellings import is_graph_code
from porter.rewrite.rules.in_place import mark_if_copied
from porter.rewrite.targets import is_for_ascend

_FOLLOWED_VARIABLES = 4  # an index is rarely further from the call that made it


def _is_ellipsis(part: ast.expr) -> bool:
    return isinstance(part, ast.Constant) and part.value is ...


def _is_range(part: ast.expr) -> bool:
    return isinstance(part, ast.Slice) or _is_ellipsis(part)


def _is_literal(part: ast.expr | None) -> bool:
    if isinstance(part, ast.Slice):
        return _is_literal(part.lower) and _is_literal(part.upper)
    return part is None or isinstance(part.operand if isinstance(part, ast.UnaryOp) else part, ast.Constant)


def _steps_inner_axis(parts: list[ast.expr]) -> bool:
    inner = parts[:-1] if any(map(_is_ellipsis, parts[:-1])) else parts
    return any(isinstance(part, ast.Slice) and part.step is not None for part in inner)


def _is_in_constructor(port: Port, node: ast.AST) -> bool:
    """No gradient is taken there, and no batch of data, which might be empty, gets there."""
    return getattr(port.module.function(node), "name", "") == "__init__"


def _never_negative(port: Port, node: ast.AST, depth: int = 0) -> bool:
    match node:
        case ast.Compare() | ast.UnaryOp(ast.Invert()) | ast.BinOp(_, ast.BitAnd() | ast.BitOr() | ast.Mod()):
            return True
        case ast.Subscript(value):
            return _never_negative(port, value, depth)
        case ast.Call(ast.Attribute(_, name)) if name in settings("tensor")["never_negative"]:
            return True
        case ast.Call(callee) if last_name(callee) in settings("tensor")["choosing_boxes"]:
            return True
        case ast.Call(ast.Attribute(_, "clamp"), [], [ast.keyword("min", ast.Constant(int()))]):  # -1 is no Constant
            return True
        case ast.Call(ast.Attribute(value, name)) if name in settings("storage")["keeping_sign"]:
            return not port.api(value) and _never_negative(port, value, depth)
        case ast.Name(name) if "mask" in name.lower():
            return True
        case ast.Name() if depth < _FOLLOWED_VARIABLES and (bindings := bindings_at(port.module, node)):
            return all(one.origin is Origin.VALUE and _never_negative(port, one.node, depth + 1) for one in bindings)
    return False


def _is_foreign_index(port: Port, part: ast.expr | None) -> bool:
    """A NumPy array or integer, or a range."""
    if part is None or _is_literal(part):
        return False
    if isinstance(part, ast.Slice):
        return _is_foreign_index(port, part.lower) or _is_foreign_index(port, part.upper)
    value = port.kinds(part)
    if value.shows(kinds.List) and value.only(kinds.List).element().shows(kinds.Array):
        return True
    return value.shows(kinds.Array) or value.surely(kinds.Iterator)


def _index_tensors(port: Port, parts: list[ast.expr]) -> list[ast.expr]:
    named = [part for part in parts if not (isinstance(part, ast.Slice) or _is_literal(part))]
    return [part for part in named if port.kinds(part).shows(kinds.Tensor)]


def _separates_integer_from_tensor(port: Port, parts: list[ast.expr]) -> bool:
    """For `x[0, :, indices]`, MindSpore puts the axis of the indices first."""
    if not any(map(_is_range, parts[1:-1])):
        return False
    values = [port.kinds(part) for part in parts if not _is_range(part)]
    has_integer = any(value.shows(kinds.Int) for value in values)
    return has_integer and any(value.shows(kinds.Tensor, kinds.List) for value in values)


def _serves_training(port: Port, node: ast.AST) -> bool:
    """Is it in a loss, or in a file that takes gradients?"""
    if gradient_block(port.names, port.module, node):
        return False
    names = " ".join(getattr(outer, "name", None) or "" for outer in port.module.ancestors(node))
    is_in_loss = re.search(settings("numbers")["empty"]["loss_names"], names) is not None
    return is_in_loss or "backward" in port.module.attributes_by_name


def _may_select_nothing_to_train(port: Port, node: ast.Subscript, parts: list[ast.expr]) -> bool:
    """MindSpore's `x[mask]` then has no link to `x`, whose parameters get no gradient where PyTorch gives zeros."""
    if not any(_is_mask(port, part) for part in _index_tensors(port, parts)):
        return False
    is_float = not contents_of(port.inference, port.module, node.value).shows(Precision.INT, Precision.BOOL)
    return is_float and port.kinds(node.value).shows(kinds.Tensor) and _serves_training(port, node)


def _may_have_gradient(port: Port, node: ast.Subscript) -> bool:
    if gradient_block(port.names, port.module, node):
        return False
    return not contents_of(port.inference, port.module, node.value).surely(Precision.INT, Precision.BOOL)


def _loses_gradient(port: Port, node: ast.Subscript, parts: list[ast.expr]) -> bool:
    if not _may_have_gradient(port, node):
        return False
    if _steps_inner_axis(parts) and _rank(port, node.value) not in (1, 2) and not is_for_ascend(port):
        base = port.kinds(node.value)
        return base.shows(kinds.Tensor) or (base.may_be(kinds.Tensor) and len(parts) > 1)
    if _may_select_nothing_to_train(port, node, parts):
        return True
    if _is_range(parts[0]):
        return False
    if port.kinds(node.slice).of(kinds.Tuple) and not isinstance(node.slice, ast.Tuple):
        holds_tensors = port.kinds(node.slice).only(kinds.Tuple).element().shows(kinds.Tensor)
        return holds_tensors and port.kinds(node.value).may_be(kinds.Tensor)
    indices = [part for part in _index_tensors(port, parts) if not _never_negative(port, part)]
    return bool(indices) and port.kinds(node.value).without(kinds.Buffer).shows(kinds.Tensor)


def _may_crop_tensor_at_numpy_numbers(port: Port, node: ast.Subscript, parts: list[ast.expr]) -> bool:
    """CutMix does, with a box from `np.clip` and a batch whose origin the code does not show."""
    if len(parts) < 2 or not any(isinstance(part, ast.Slice) and _is_foreign_index(port, part) for part in parts):
        return False
    base = port.kinds(node.value)
    return base.may_be(kinds.Tensor) and not base.shows(kinds.Array)


def _read_needs_helper(port: Port, node: ast.Subscript) -> bool:
    parts = index_parts(node)
    if all(map(_is_literal, parts)) and not _steps_inner_axis(parts):
        return False
    if any(_is_foreign_index(port, part) for part in parts) or _separates_integer_from_tensor(port, parts):
        if port.kinds(node.value).shows(kinds.Tensor):
            return True
    if port.uses_torch and _may_crop_tensor_at_numpy_numbers(port, node, parts):
        return True
    return port.uses_torch and not _is_in_constructor(port, node) and _loses_gradient(port, node, parts)


def _is_foreign_copy(port: Port, node: ast.expr) -> bool:
    """It comes from `.copy()` or `.astype(…)`, which PyTorch's tensors lack."""
    values = [one.node for one in bindings_at(port.module, node)] if isinstance(node, ast.Name) else []
    methods = [value.func for value in values if isinstance(value, ast.Call) and value.func not in port.externals]
    is_foreign = all(isinstance(method, ast.Attribute) and method.attr in ("copy", "astype") for method in methods)
    return bool(values) and len(methods) == len(values) and is_foreign


def _assigns_to_tensor(port: Port, node: ast.Subscript) -> bool:
    if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
        return False
    base = port.kinds(node.value).without(kinds.Null)
    if not base.is_unknown:
        return base.shows(kinds.Tensor) and not port.kinds(node.slice).likely(kinds.Str)
    if not port.uses_torch or _is_foreign_copy(port, node.value):
        return False
    if (usage := port.receivers.usage(node.value)) is not None:
        return usage is Receiver.TENSOR
    parts = index_parts(node)
    statement = port.module.statement(node)
    if isinstance(node.slice, ast.Slice) and isinstance(statement, ast.Assign):
        return port.kinds(statement.value).shows(kinds.Tensor)
    has_axes = len(parts) > 1 and any(map(_is_range, parts))
    return has_axes or isinstance(node.slice, ast.Compare) or bool(_index_tensors(port, parts))


def _is_mask(port: Port, part: ast.expr) -> bool:
    return contents_of(port.inference, port.module, part).surely(Precision.BOOL)


def _has_literal_size(port: Port, tensor: ast.Name) -> bool:
    """Was it made as `torch.zeros(4, n)`, so that its first axis is not empty?"""
    calls = [step for step in lineage(port.ownership, tensor) if not isinstance(step, ast.Name)]
    for call in calls:
        if not (isinstance(call, ast.Call) and port.api(call.func) and call.args):
            return False
        size = call.args[0].elts[0] if isinstance(call.args[0], ast.Tuple) and call.args[0].elts else call.args[0]
        if not (isinstance(size, ast.Constant) and size.value):
            return False
    return bool(calls)


def _changes_gradient(port: Port, node: ast.Subscript, value: ast.expr) -> bool:
    """MindSpore passes a gradient through an integer tensor, and none to a value that is empty."""
    target, given = (contents_of(port.inference, port.module, one) for one in (node.value, value))
    if given.shows(Precision.INT, Precision.BOOL) or not port.kinds(value).shows(kinds.Tensor):
        return False
    if target.shows(Precision.INT, Precision.BOOL):
        return _serves_training(port, node)
    return isinstance(value, ast.Call) and seems_empty(port.inference, port.module, value)


def _stock_assignment_works(port: Port, node: ast.Subscript, tensor: ast.Name) -> bool:
    """For a tensor that shares its memory with nothing."""
    statement, parts = port.module.statement(node), index_parts(node)
    if not isinstance(statement, ast.Assign | ast.AugAssign) or _is_ellipsis(node.slice):  # `x[...] = y` shares y
        return False
    value = port.kinds(statement.value)
    if value.shows(kinds.Array) or any(_is_foreign_index(port, part) for part in parts):
        return False
    if _is_in_constructor(port, node):
        return True
    if _separates_integer_from_tensor(port, parts):
        return False
    if _steps_inner_axis(parts) and _rank(port, tensor) not in (1, 2):  # the backward pass raises
        return False
    if len(parts) == 1 and isinstance(parts[0], ast.Slice) and seems_empty(port.inference, port.module, tensor):
        return False
    if not all(_is_mask(port, part) for part in _index_tensors(port, parts)):  # it raises for an empty one
        return False
    is_column = len(parts) == 2 and _is_range(parts[0])
    if is_column and not _has_literal_size(port, tensor):  # and for a table with no rows
        return False
    if value.surely(kinds.Number):
        return True
    if _changes_gradient(port, node, statement.value):
        return False
    if isinstance(statement, ast.AugAssign):  # a product's gradient needs the values that are overwritten
        return isinstance(statement.op, ast.Add | ast.Sub)
    # An integer takes the first axis away, which the value may still have.
    if _is_range(parts[0]) or port.kinds(parts[0]).likely(kinds.Tensor):
        return True
    return _is_counted_out(port, statement.value, sum(isinstance(part, ast.Slice) for part in parts))


def _rank(port: Port, node: ast.expr) -> int | None:
    return contents_of(port.inference, port.module, node).rank


def _is_counted_out(port: Port, value: ast.expr, axes: int) -> bool:
    """Numbers and integer tensors with at most so many axes, as in `i + torch.arange(n)`. They have no gradient."""
    if isinstance(value, ast.BinOp) and not isinstance(value.op, ast.MatMult):
        return _is_counted_out(port, value.left, axes) and _is_counted_out(port, value.right, axes)
    if port.kinds(value).likely(kinds.Number) or any(
        _is_a_bound(port, use) for use in port.receivers.same_value(value)
    ):
        return True
    contents = contents_of(port.inference, port.module, value)
    return contents.shows(Precision.INT) and contents.rank is not None and contents.rank <= axes


def _is_a_bound(port: Port, use: ast.AST) -> bool:
    """Only a single integer can be part of a slice's or a range's bound."""
    outer = port.parents[use]
    if isinstance(outer, ast.BinOp):
        return not isinstance(outer.op, ast.Div | ast.FloorDiv | ast.MatMult) and _is_a_bound(port, outer)
    return isinstance(outer, ast.Slice) or (isinstance(outer, ast.Call) and port.is_builtin(outer.func, "range"))


def _graph_may_move_axes(port: Port, node: ast.Subscript) -> bool:
    """A graph indexes as NumPy does, which differs where a slice stands between an integer and a tensor."""
    parts = index_parts(node)
    values = [port.kinds(part) for part in parts if not _is_range(part)]
    if len(values) < 2 or not any(map(_is_range, parts[1:-1])) or not is_graph_code(port, node):
        return False
    may_have_tensor = any(value.may_be(kinds.Tensor, kinds.List) for value in values)
    return may_have_tensor and any(value.may_be(kinds.Int) and not value.likely(kinds.Tensor) for value in values)


def _wrap(port: Port, node: ast.Subscript, helper: str, *options: str) -> None:
    port.replace(node, f"{port.helper(helper, port.text(node.value), *options)}[{port.text(node.slice)}]")


@rule(ast.Subscript, stage=Stage.GENERAL)
def port_item(port: Port, node: ast.Subscript) -> None:
    if isinstance(node.ctx, ast.Load):
        if _read_needs_helper(port, node):
            _wrap(port, node, "indexable", *(["compiles=False"] if _graph_may_move_axes(port, node) else []))
    elif isinstance(node.ctx, ast.Store) and _assigns_to_tensor(port, node):
        tensor = node.value
        if isinstance(tensor, ast.Name) and port.ownership.stands_alone(tensor):
            if _stock_assignment_works(port, node, tensor):
                return
        mark_if_copied(port, node, tensor)
        _wrap(port, node, "writable")
