"""What a value is a view of, as evidence rather than proof: for marks, and for dtypes."""

import ast
from collections.abc import Iterator

from porter.analysis.names.bindings import Origin
from porter.analysis.source.syntax import last_name
from porter.analysis.storage.ownership import Ownership
from porter.analysis.storage.variables import bindings_at
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.mapping import settings
from porter.mapping.schema import TENSOR
from porter.mapping.value import Precision

_FOLLOWED_STEPS = 24  # bounds the work for each write


def lineage(ownership: Ownership, node: ast.expr) -> Iterator[ast.expr]:
    """The expression, and those of its file whose memory it may share, the nearest first."""
    module, found = ownership.module, [node]
    for place, step in enumerate(found):
        if place == _FOLLOWED_STEPS:
            return
        yield step
        if not isinstance(step, ast.Name):
            found += ownership.sharing.effect(module, step).shares
            if isinstance(step, ast.Call):
                found += ownership.handed_back(step)
            continue
        for binding in bindings_at(module, step)[:_FOLLOWED_STEPS]:
            if binding.origin is Origin.VALUE and isinstance(binding.node, ast.expr):
                found.append(binding.node)


def index_parts(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _api_of(ownership: Ownership, node: ast.expr) -> str:
    row = None
    if isinstance(node, ast.Call):
        row = ownership.sharing.row(ownership.module, node)
    elif isinstance(node, ast.Attribute):
        row = ownership.inference.table.member(TENSOR, node.attr)
    return row.short_name if row else ""


def _selects(ownership: Ownership, node: ast.expr) -> bool:
    """Indexing by a mask, a list or a tensor gives a copy."""
    if not isinstance(node, ast.Subscript):
        return False
    indices = (ownership.inference.kinds(ownership.module, part) for part in index_parts(node))
    return any(index.likely(kinds.Tensor, kinds.List) for index in indices)


def _skips_memory(ownership: Ownership, call: ast.Call) -> bool:
    """Is its argument a column or a transpose of an array that is read again? MindSpore copies such an array."""
    for step in lineage(ownership, call.args[0]):
        if isinstance(step, ast.Call) and last_name(step.func) in ("ascontiguousarray", "copy"):
            return False
        parts = index_parts(step) if isinstance(step, ast.Subscript) else []
        is_column = len(parts) > 1 and isinstance(parts[0], ast.Slice)
        if is_column or _api_of(ownership, step) in ("T", "transpose", "swapaxes"):
            return not ownership.is_disposable(call.args[0])
    return False


def copied_view(ownership: Ownership, target: ast.expr) -> str | None:
    """The operation behind the target that gives a view in PyTorch and a copy in the port, if its base is read."""
    for step in lineage(ownership, target):
        if _selects(ownership, step):
            return None
        name = _api_of(ownership, step)
        if name == "from_numpy" and isinstance(step, ast.Call) and step.args and _skips_memory(ownership, step):
            return name
        if name in settings("storage")["copied_views"]:
            bases = ownership.sharing.effect(ownership.module, step).shares
            is_tensor = any(ownership.inference.kinds(ownership.module, base).shows(kinds.Tensor) for base in bases)
            if is_tensor and not all(map(ownership.is_disposable, bases)):
                return name
    return None


def may_change_dtype(ownership: Ownership, target: ast.expr, operands: list[ast.expr]) -> bool:
    """May `target + operand` have another dtype than the target, which `target += operand` keeps?"""
    inference, module = ownership.inference, ownership.module
    tensors = [operand for operand in operands if inference.kinds(module, operand).may_be(kinds.Tensor, kinds.Array)]
    if not tensors:
        return False
    own = contents_of(inference, module, target)
    for operand in tensors:
        given = contents_of(inference, module, operand)
        if own.shows(Precision.BOOL, Precision.INT):
            may_differ = inference.kinds(module, operand).shows(kinds.Tensor) and not own.surely(Precision.BOOL)
        elif own.shows(Precision.HALF):
            may_differ = not given.surely(Precision.HALF)
        elif given.may_be(Precision.DOUBLE) and not own.surely(Precision.DOUBLE):
            may_differ = given.shows(Precision.DOUBLE) or _comes_from_numpy(ownership, operand)
        else:
            may_differ = False
        if may_differ:
            return True
    return False


def _comes_from_numpy(ownership: Ownership, operand: ast.expr) -> bool:
    """NumPy's floats are doubles."""
    inference, module = ownership.inference, ownership.module
    parts = [operand.left, operand.right] if isinstance(operand, ast.BinOp) else [operand]
    for step in (step for part in parts for step in lineage(ownership, part)):
        if _api_of(ownership, step) in ("from_numpy", "tensor", "as_tensor") and isinstance(step, ast.Call):
            if any(inference.kinds(module, data).shows(kinds.Array) for data in step.args) and not step.keywords:
                return True
    return False
