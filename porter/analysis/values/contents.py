"""What the source shows about a tensor beyond its kind: its dtype and rank, and whether it is an empty seed."""

import ast
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial

from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.flow import origins
from porter.analysis.values.ranks import rank_of
from porter.analysis.values.solver import Solver
from porter.mapping import settings
from porter.mapping.value import Contents, Precision

_NO_EVIDENCE = Contents()
_UNSEEN = Contents(is_proved=False)
_SHAPE = Contents(is_shape=True)
_EMPTY_SIZES = ("[]", "0", "(0,)", "()")
_PYTHON_NUMBERS = {
    kinds.Bool: Precision.BOOL,
    kinds.Int: Precision.INT,
    kinds.Float: Precision.FLOAT,
    kinds.Complex: Precision.COMPLEX,
}
# These bound one question, so that a long chain of assignments costs no more than a short one.
_MAX_DEPTH = 14
_MAX_STEPS = 150


def contents_of(solver: Solver, module: Module, node: ast.expr) -> Contents:
    if node not in solver.contents:
        found = _DtypeSearch(solver).of(module, node)
        find_rank = partial(rank_of, solver, module, node)
        solver.contents[node] = Contents(found.dtypes, found.is_proved, found.is_seed, found.is_shape, find_rank)
    return solver.contents[node]


@cache
def _dtype_by_name() -> dict[str, Precision]:
    return {name: Precision[word.upper()] for word, names in settings("contents")["gives"].items() for name in names}


def _surely(dtype: Precision) -> Contents:
    return Contents(frozenset({dtype}))


def _any_of(parts: Iterable[Contents]) -> Contents:
    parts = list(parts)
    if len(parts) == 1:
        return parts[0]
    return Contents(
        frozenset(dtype for part in parts for dtype in part.dtypes),
        is_proved=all(part.is_proved for part in parts),
        is_seed=any(part.is_seed for part in parts),
        is_shape=any(part.is_shape for part in parts),
    )


def _promoted(parts: list[Contents]) -> Contents:
    """The widest dtype. An operand that shows none may be any float, which only double and complex exceed."""
    widest = max((dtype for part in parts for dtype in part.dtypes), default=None)
    if widest is None:
        return _UNSEEN
    if all(part.dtypes for part in parts):
        is_proved = all(part.is_proved and len(part.dtypes) == 1 for part in parts)
        return Contents(frozenset({widest}), is_proved)
    return Contents(frozenset({widest}), is_proved=False) if widest >= Precision.DOUBLE else _UNSEEN


def _as_item(whole: Contents) -> Contents:
    """An item of a shape is a plain number."""
    return _UNSEEN if whole.is_shape else whole


class _DtypeSearch:
    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.names = settings("contents")["names"]
        self.known: dict[ast.AST, Contents] = {}
        self.depth = 0

    def of(self, module: Module, node: ast.expr) -> Contents:
        if node not in self.known:
            if self.depth == _MAX_DEPTH or len(self.known) > _MAX_STEPS:
                return _UNSEEN
            self.known[node] = _NO_EVIDENCE  # a loop that feeds a variable back to itself adds nothing
            self.depth += 1
            self.known[node] = self._find(module, node)
            self.depth -= 1
        return self.known[node]

    def _find(self, module: Module, node: ast.expr) -> Contents:
        if found := origins(self.solver, module, node):
            parts = [self.of(*place) for place in found.values]
            return _any_of(parts if found.is_complete_here else [*parts, _UNSEEN])
        match node:
            case ast.Call():
                return self._of_call(module, node)
            case ast.BinOp():
                return self._of_operation(module, node)
            case ast.Tuple(items) | ast.List(items):
                return replace(_any_of(self.of(module, item) for item in items), is_shape=False)
            case ast.Constant(complex()):
                return _surely(Precision.COMPLEX)
            case ast.Constant(None):
                return _NO_EVIDENCE
            case ast.Compare():
                return _surely(Precision.BOOL)
            case ast.Attribute(_, "shape"):
                return _SHAPE
            case ast.Subscript(value, ast.Slice()) | ast.UnaryOp(_, value) | ast.Attribute(value, "T" | "mT" | "data"):
                return self.of(module, value)
            case ast.Subscript(value) | ast.Starred(value):
                return _as_item(self.of(module, value))
        return _UNSEEN

    def _of_numbers(self, module: Module, node: ast.expr) -> Contents | None:
        """The dtype that Python numbers, also in nested lists, would give. None for anything else."""
        if isinstance(node, ast.List | ast.Tuple):
            return _promoted([self._of_numbers(module, item) or _UNSEEN for item in node.elts])
        value = self.solver.kinds(module, node)
        if value.surely(kinds.Sequence, kinds.Iterator):
            value = value.element()
        if not value.likely(kinds.Number):
            return None
        dtypes = frozenset(_PYTHON_NUMBERS[type(kind)] for kind in value.of(kinds.Number))
        return Contents(dtypes, value.is_proved)

    def _of_operation(self, module: Module, node: ast.BinOp) -> Contents:
        sides = [self._of_operand(module, side) for side in (node.left, node.right)]
        if any(side.is_shape for side in sides):
            return _SHAPE
        found = _promoted(sides)
        if isinstance(node.op, ast.Div) and not found.shows(Precision.HALF, Precision.DOUBLE, Precision.COMPLEX):
            return Contents(frozenset({Precision.FLOAT}), found.is_proved)
        if found.shows(Precision.FLOAT) and any(side.shows(Precision.HALF) for side in sides):
            return Contents(frozenset({Precision.HALF, Precision.FLOAT}), is_proved=False)  # a number widens no half
        return found

    def _of_operand(self, module: Module, node: ast.expr) -> Contents:
        inside = self.of(module, node)
        return inside if inside.is_shape else self._of_numbers(module, node) or inside

    def _of_call(self, module: Module, call: ast.Call) -> Contents:
        name = last_name(call.func)
        is_function = bool(self.solver.names.api(module, call.func))
        if is_function or (isinstance(call.func, ast.Name) and name == "abs"):
            operands = call.args or [word.value for word in call.keywords if word.arg in ("input", "A", "data")]
        elif isinstance(call.func, ast.Attribute) and not self.solver.names.target(module, call.func):
            operands = [call.func.value, *call.args]
        else:
            return _UNSEEN
        if name in ("size", "Size"):
            return _SHAPE if is_function or not call.args else _UNSEEN
        found = self._of_named_dtype(module, call, name, operands) or self._of_operands(module, name, operands)
        return replace(found, is_seed=True) if self._is_seed(call, name) else found

    def _is_seed(self, call: ast.Call, name: str) -> bool:
        if name not in self.names["seeds"] or any(keyword.arg in ("size", "data") for keyword in call.keywords):
            return False
        return all(ast.unparse(argument) in _EMPTY_SIZES for argument in call.args)

    def _of_named_dtype(self, module: Module, call: ast.Call, name: str, operands: list[ast.expr]) -> Contents | None:
        """For a call that is told its dtype."""
        named = [keyword.value for keyword in call.keywords if keyword.arg in ("dtype", None)]
        if name in ("to", "type"):
            devices = (kinds.DeviceObject, kinds.Str) if name == "to" else ()
            named += [item for item in operands[1:] if not self.solver.kinds(module, item).shows(*devices)]
        if not named:
            return None
        is_written_out = self.solver.names.api(module, named[-1]) or last_name(named[-1]) == "bool"
        dtype = _dtype_by_name().get(last_name(named[-1])) if is_written_out or last_name(named[-1]) == "int" else None
        is_seed = bool(operands) and name in self.names["keeping"] and self.of(module, operands[0]).is_seed
        return replace(_surely(dtype) if dtype else _UNSEEN, is_seed=is_seed)

    def _of_operands(self, module: Module, name: str, operands: list[ast.expr]) -> Contents:
        if dtype := _dtype_by_name().get(name):
            return _surely(dtype)
        if name in self.names["from_data"]:
            # The bounds of a range are nearly always integers.
            unknown = Contents(frozenset({Precision.INT}), is_proved=False) if name == "arange" else _UNSEEN
            data = operands[1:] if name == "full" else operands
            return _promoted([self._of_numbers(module, item) or unknown for item in data])
        if name in self.names["promoting"]:
            shown = _any_of(self.of(module, operand) for operand in operands).dtypes
            return Contents(shown & {Precision.DOUBLE, Precision.COMPLEX}, is_proved=False)
        if not operands or name not in self.names["keeping"]:
            return _UNSEEN
        kept = _as_item(self.of(module, operands[0]))
        if name == "abs" and kept.shows(Precision.COMPLEX):
            return _UNSEEN
        if name in self.names["counting"] and kept.shows(Precision.BOOL):
            return replace(kept, dtypes=kept.dtypes - {Precision.BOOL} | {Precision.INT})
        return kept
