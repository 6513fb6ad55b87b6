"""What the source shows about a value beyond its kind: a tensor's dtype, an empty seed, a shape, a parameter."""

import ast
from functools import cache

from porter.analysis.names.bindings import Origin, unnarrowed
from porter.analysis.names.modules import Module
from porter.analysis.values.inference import Inference
from porter.analysis.values.kinds import elements, tags
from porter.mapping import settings
from porter.mapping.value import Contents, Precision

Traits = frozenset[str]
_UNSEEN, _NONE = frozenset({"unseen"}), frozenset[str]()
_NUMBERS = frozenset({"bool", "int", "float"})
_WIDEST_FIRST = ("complex", "double", "float", "half", "int", "bool")
_MAX_DEPTH = 10


@cache
def _dtype_by_name() -> dict[str, str]:
    return {name: dtype for dtype, names in settings("contents")["gives"].items() for name in names}


def traits(inference: Inference, module: Module, node: ast.expr) -> Traits:
    """Each dtype that there is evidence for, "unseen" for any other, and "seed", "shape" and "parameter"."""
    is_parameter = any(kind.ref == "parameter" for kind in inference.kinds(module, node))
    return _Contents(inference, module).of(node) | ({"parameter"} if is_parameter else _NONE)


def contents_of(inference: Inference, module: Module, node: ast.expr) -> Contents:
    found = traits(inference, module, node)
    dtypes = frozenset(Precision[name.upper()] for name in found & {*_WIDEST_FIRST})
    return Contents(dtypes, "unseen" not in found, None, "seed" in found, "shape" in found)


def changes_dtype(inference: Inference, module: Module, target: ast.expr, name: str, operands: list[ast.expr]) -> bool:
    """Does the code show that the operation, unlike its in-place form, would give another dtype than the target's?"""
    own = traits(inference, module, target) & {*_WIDEST_FIRST}
    if name in _dtype_by_name():
        return own != {_dtype_by_name()[name]}
    shown = {trait for operand in operands for trait in traits(inference, module, operand)}
    narrowest = max(map(_WIDEST_FIRST.index, own or {"float"}))
    return not shown.isdisjoint(_WIDEST_FIRST[:narrowest]) and own.isdisjoint({"int", "bool"})


class _Contents:
    def __init__(self, inference: Inference, module: Module) -> None:
        self.inference = inference
        self.module = module
        self.names = settings("contents")["names"]
        self.known: dict[ast.AST, Traits] = {}
        self.depth = 0

    def of(self, node: ast.AST) -> Traits:
        if node not in self.known:
            if self.depth == _MAX_DEPTH:
                return _UNSEEN
            self.known[node] = _NONE  # a loop that feeds a variable back to itself adds nothing
            self.depth += 1
            self.known[node] = self._find(node)
            self.depth -= 1
        return self.known[node]

    def _find(self, node: ast.AST) -> Traits:
        match node:
            case ast.Name():
                bindings = unnarrowed(self.module.scopes.reaching.get(node, ()))
                found = [self.of(b.node) if b.origin is Origin.VALUE else _UNSEEN for b in bindings]
                return _NONE.union(*found) if found else _UNSEEN
            case ast.Tuple(items) | ast.List(items):
                return _NONE.union(*map(self.of, items)) - {"shape"}
            case ast.Constant(complex()):
                return frozenset({"complex"})
            case ast.IfExp(_, body, otherwise):
                return self.of(body) | self.of(otherwise)
            case ast.Compare():
                return frozenset({"bool"})
            case ast.Attribute(_, "shape"):
                return frozenset({"shape"})
            case ast.Subscript(value, index):
                return self.of(value) - (_NONE if isinstance(index, ast.Slice) else {"shape"}) or _UNSEEN
            case ast.UnaryOp(_, value) | ast.Attribute(value, "T" | "mT" | "data") | ast.Starred(value):
                return self.of(value)
            case ast.Attribute(ast.Name("self")):
                return self._own_attribute(node)
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.Call():
                return self._call(node)
        return _UNSEEN

    def _own_attribute(self, node: ast.Attribute) -> Traits:
        info = self.inference.classes.around(self.module, node)
        if info is None:
            return _UNSEEN
        stores = [self.module.parents[use] for use in info.self_attributes.get(node.attr, ())]
        values = [store.value for store in stores if isinstance(store, ast.Assign)]
        values += [value for _, value in info.registered.get(node.attr, ())]
        return _UNSEEN.union(*map(self.of, values))  # other code may assign to it too

    def _number(self, node: ast.expr) -> Traits:
        """The dtype that Python numbers, also in nested lists, would give."""
        if isinstance(node, ast.Constant) and isinstance(node.value, complex):
            return frozenset({"complex"})
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.List | ast.Tuple):
            parts = [self._number(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            if isinstance(node, ast.List | ast.Tuple) or {"complex"} in parts:
                return _widest(parts)
        value = self.inference.kinds(self.module, node)
        found = tags(elements(value)) if tags(value) <= {"list", "tuple", "iterator"} else tags(value)
        return found & _NUMBERS if found - {"unknown"} <= _NUMBERS else _NONE

    def _arithmetic(self, node: ast.BinOp) -> Traits:
        sides = [self._number(side) or self.of(side) for side in (node.left, node.right)]
        if any("shape" in side for side in sides):
            return frozenset({"shape"})
        found = _widest(sides)
        if found <= {"int", "bool"} and isinstance(node.op, ast.Div):
            return frozenset({"float"})
        return found or _UNSEEN

    def _call(self, call: ast.Call) -> Traits:
        api = self.inference.names.api(self.module, call.func)
        if not api and not isinstance(call.func, ast.Attribute):
            return _UNSEEN
        name = api.rpartition(".")[2] if api else call.func.attr  # type: ignore[attr-defined]
        if name in ("size", "Size"):
            return frozenset({"shape"}) if api or not call.args else _UNSEEN
        is_seed = name in self.names["seeds"] and all(ast.unparse(a) in ("[]", "0", "(0,)", "()") for a in call.args)
        is_seed = is_seed and not any(keyword.arg in ("size", "data") for keyword in call.keywords)
        operands = call.args if api else [call.func.value, *call.args]  # type: ignore[attr-defined]
        operands = operands or [keyword.value for keyword in call.keywords if keyword.arg in ("input", "A", "data")]
        return self._dtype(call, name, operands) | ({"seed"} if is_seed else _NONE)

    def _dtype(self, call: ast.Call, name: str, operands: list[ast.expr]) -> Traits:
        named = [keyword.value for keyword in call.keywords if keyword.arg == "dtype"]
        if name in ("to", "type"):
            named += [item for item in operands[1:] if "device" not in tags(self.inference.kinds(self.module, item))]
        kept = self.of(operands[0]) - {"shape"} if operands and name in self.names["keeping"] else _NONE
        if named:
            dtype = _dtype_by_name().get(ast.unparse(named[-1]).rpartition(".")[2])
            return (frozenset({dtype}) if dtype else _UNSEEN) | (kept & {"seed"})
        if dtype := _dtype_by_name().get(name):
            return frozenset({dtype})
        if name in self.names["from_data"]:
            data = [self._number(item) for item in (operands[1:] if name == "full" else operands)]
            # The bounds of a range are nearly always integers.
            return _widest([item or frozenset({"int"}) for item in data] if name == "arange" else data) or _UNSEEN
        if name in self.names["promoting"]:
            return _NONE.union(*map(self.of, operands)) & {"complex", "double"} | _UNSEEN
        if name == "abs" and "complex" in kept:
            return _UNSEEN
        if name in self.names["counting"] and "bool" in kept:
            return kept - {"bool"} | {"int"}
        return kept or _UNSEEN


def _widest(parts: list[Traits]) -> Traits:
    """What promotion gives; an operand that shows nothing may be any float."""
    for dtype in _WIDEST_FIRST:
        if any(dtype in part for part in parts):
            shown = all(part & set(_WIDEST_FIRST) for part in parts)
            doubt = _UNSEEN if any("unseen" in part for part in parts) else _NONE
            return frozenset({dtype}) | doubt if shown or dtype in ("complex", "double") else _NONE
    return _NONE
