"""The kinds that an operator gives."""

import ast

from porter.analysis.values import kinds
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Value, union


def arithmetic(left: Value, operator: ast.operator, right: Value) -> Value:
    left, right = left.without(kinds.Null), right.without(kinds.Null)
    both = left | right
    if isinstance(operator, ast.Add) and left.shows(kinds.Layer):
        return left.only(kinds.Layer)
    if isinstance(operator, ast.Add | ast.Mult) and both.shows(kinds.Sequence) and kinds.TENSOR not in (left, right):
        return _joined_sequences(left, right)
    doubt = UNKNOWN if both.shows(kinds.Unknown) else NOTHING
    if both.shows(kinds.Tensor):
        return _with_tensor(left, operator, right)
    if both.shows(kinds.Array):
        return kinds.ARRAY | doubt
    if left.shows(kinds.Str) and isinstance(operator, ast.Mod):
        return kinds.STR if left.surely(kinds.Str) else kinds.STR | doubt
    if left.shows(kinds.Str) and isinstance(operator, ast.Add | ast.Mult):
        is_text = left.surely(kinds.Str) or right.surely(kinds.Str)
        return kinds.STR if is_text else kinds.STR | UNKNOWN
    return _of_numbers(left, operator, right)


def _joined_sequences(left: Value, right: Value) -> Value:
    sequences = (left | right).only(kinds.Sequence)
    starts_empty = any(kind.held == NOTHING for kind in left.of(kinds.Holder))
    first = (left | right).first_item() if starts_empty else left.first_item()
    sorts = {kinds.List if isinstance(kind, kinds.List) else kinds.Tuple for kind in sequences}
    joined = union([kinds.container(sort, sequences.item(), first) for sort in sorts])
    if left.shows(kinds.Tensor) and right.shows(kinds.Tensor):
        joined |= kinds.TENSOR
    is_sequence = left.surely(kinds.Sequence) or right.surely(kinds.Sequence)
    return joined if is_sequence or not (left | right).shows(kinds.Unknown) else joined | UNKNOWN


def _with_tensor(left: Value, operator: ast.operator, right: Value) -> Value:
    if left.surely(kinds.Tensor) or right.surely(kinds.Tensor):
        return kinds.TENSOR
    found = kinds.LIKELY_TENSOR if (left | right).shows(kinds.Unknown) else kinds.TENSOR
    if left.shows(kinds.Number) and right.shows(kinds.Number):
        found |= _of_numbers(left.only(kinds.Number), operator, right.only(kinds.Number))
    if left.shows(kinds.Array, kinds.Number) and right.shows(kinds.Array, kinds.Number):
        found |= (left | right).only(kinds.Array)
    return found


def _of_numbers(left: Value, operator: ast.operator, right: Value) -> Value:
    both = left | right
    doubt = UNKNOWN if both.without(kinds.Number) else NOTHING
    if both.shows(kinds.Complex):
        return kinds.COMPLEX | doubt
    if isinstance(operator, ast.Div):
        return kinds.FLOAT | doubt
    if isinstance(operator, ast.FloorDiv):
        return kinds.INT | doubt | both.only(kinds.Float)
    if both.shows(kinds.Float):
        may_be_whole = left.shows(kinds.Int) and right.shows(kinds.Int)
        return kinds.FLOAT | doubt | (kinds.INT if may_be_whole else NOTHING)
    return kinds.INT | doubt if both.shows(kinds.Number) else doubt


def negated(operand: Value) -> Value:
    """The result of a unary operator is a new object: no parameter, even if the operand is one."""
    return Value([kind.bare() for kind in operand])


def compared(left: Value, right: Value) -> Value:
    both = left | right
    elementwise = negated(both.only(kinds.Tensor, kinds.Array, kinds.Unknown))
    if left.shows(kinds.Number) and right.shows(kinds.Number) and both.shows(kinds.Tensor, kinds.Array):
        return elementwise | kinds.BOOL
    return elementwise or kinds.BOOL
