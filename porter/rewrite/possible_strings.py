"""The strings that an expression may give, such as the names in `getattr(nn, f"Conv{rank}d")`."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from porter.analysis.names.bindings import EACH, Binding, Origin, unnarrowed
from porter.analysis.names.modules import Module

GAP = "\0"  # stands for a part that only run time knows
_ANYTHING = frozenset({GAP})
_MAX_DEPTH = 6  # variables followed; it also ends circles such as `name = name + "d"`
_MAX_STRINGS = 200  # more combinations than this narrow nothing down
_PLACEHOLDER = re.compile(r"%\w|\{[^{}]*}")


@dataclass(frozen=True)
class PossibleStrings:
    shapes: frozenset[str]

    @property
    def known(self) -> set[str]:
        return {shape for shape in self.shapes if GAP not in shape}

    @property
    def is_complete(self) -> bool:
        return not any(GAP in shape for shape in self.shapes)

    @property
    def is_open(self) -> bool:
        """It may be any string at all."""
        return any(shape and not shape.strip(GAP) for shape in self.shapes)

    def matching(self, names: Iterable[str]) -> set[str]:
        """Those of the names that the source spells, whole or in part."""
        spelled = [shape for shape in self.shapes if shape.strip(GAP)]
        pattern = re.compile("|".join(".*".join(map(re.escape, shape.split(GAP))) for shape in spelled))
        return set(filter(pattern.fullmatch, names))


def possible_strings(module: Module, node: ast.AST) -> PossibleStrings:
    return PossibleStrings(_shapes(module, node, _MAX_DEPTH))


def _shapes(module: Module, node: ast.AST, depth: int) -> frozenset[str]:
    match node:
        case ast.Constant(str(text)):
            return frozenset({text})
        case ast.IfExp(_, first, second):
            return _shapes(module, first, depth) | _shapes(module, second, depth)
        case ast.BoolOp(_, options):
            return _union(_shapes(module, option, depth) for option in options)
        case ast.FormattedValue(value, -1, None):
            return _shapes(module, value, depth)
        case ast.JoinedStr(parts):
            return _joined([_shapes(module, part, depth) for part in parts])
        case ast.BinOp(left, ast.Add(), right):
            return _joined([_shapes(module, left, depth), _shapes(module, right, depth)])
        case ast.BinOp(ast.Constant(str(text)), ast.Mod()) | ast.Call(ast.Attribute(ast.Constant(str(text)), "format")):
            return frozenset({_PLACEHOLDER.sub(GAP, text)})
        case ast.Name() if depth:
            return _union(_bound(module, binding, depth - 1) for binding in _bindings(module, node))
    return _ANYTHING


def _bindings(module: Module, name: ast.Name) -> list[Binding]:
    return unnarrowed(module.scopes.reaching.get(name, ()))


def _bound(module: Module, binding: Binding, depth: int) -> frozenset[str]:
    if binding.origin is not Origin.VALUE:
        return _ANYTHING
    if binding.path == (EACH,):
        return _items(module, binding.node, depth)
    return _ANYTHING if binding.path else _shapes(module, binding.node, depth)


def _items(module: Module, node: ast.AST, depth: int) -> frozenset[str]:
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return _union(_shapes(module, item, depth) for item in node.elts)
    if not (isinstance(node, ast.Name) and depth):
        return _ANYTHING
    values = [binding.node for binding in _bindings(module, node)]
    spelled = _union(_items(module, value, depth - 1) for value in values)
    may_grow = not all(isinstance(value, ast.Tuple) for value in values)
    return spelled | _ANYTHING if may_grow else spelled


def _union(options: Iterable[frozenset[str]]) -> frozenset[str]:
    return frozenset().union(*options) or _ANYTHING


def _joined(parts: list[frozenset[str]]) -> frozenset[str]:
    found = frozenset({""})
    for part in parts:
        found = frozenset(map("".join, product(found, part)))
        if len(found) > _MAX_STRINGS:
            return _ANYTHING
    return found
