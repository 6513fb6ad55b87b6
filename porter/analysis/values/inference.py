"""The kinds that an expression may have, worked out on demand and across files."""

import ast
from collections.abc import Callable, Hashable

from porter.analysis.names.bindings import Binding, Origin
from porter.analysis.names.classes import Classes, Definition
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External, Local, Names, Target
from porter.analysis.values import kinds
from porter.analysis.values.annotations import annotated_kinds, instances_of
from porter.analysis.values.attributes import attribute_kinds, with_additions
from porter.analysis.values.calls import call_kinds, row_result
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Kind, Value, tags, union
from porter.analysis.values.parameters import parameter_kinds
from porter.mapping import settings
from porter.mapping.binding import literal_of

_MAX_DEPTH = 120


class Inference:
    """One of these serves one converted file, so that no result depends on the order of the files."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.table = names.table
        self.classes = Classes(names)
        self._known: dict[Hashable, Value] = {}
        self._open: dict[Hashable, int] = {}
        self._provisional: list[Hashable] = []
        self.references: dict[ast.AST, list[ast.expr]] = {}  # by function; each of its parameters asks
        self._lowest_cycle = _MAX_DEPTH

    def once(self, key: Hashable, compute: Callable[..., Value], *arguments: object) -> Value:
        """Memoise. A question that depends on itself adds nothing; answers inside such a circle last while it does."""
        if key in self._known:
            return self._known[key]
        if key in self._open:
            self._lowest_cycle = min(self._lowest_cycle, self._open[key])
            return NOTHING
        depth = len(self._open)
        if depth >= _MAX_DEPTH:
            return UNKNOWN
        self._open[key] = depth
        value = self._known[key] = compute(*arguments)
        del self._open[key]
        if self._lowest_cycle < depth:
            self._provisional.append(key)
        elif self._provisional:
            for stale in self._provisional:
                del self._known[stale]
            self._provisional, self._lowest_cycle = [], _MAX_DEPTH
        else:
            self._lowest_cycle = _MAX_DEPTH
        return value

    def kinds(self, module: Module, node: ast.AST) -> Value:
        if node in self._known:
            return self._known[node]
        if type(node) is ast.Name:
            return self.once(node, self._name, module, node)
        if type(node) is ast.Attribute:
            return self.once(node, self._attribute, module, node)
        if type(node) is ast.Call:
            return self.once(node, call_kinds, self, module, node)
        if type(node) is ast.Constant:
            return kinds.NONE if node.value is None else kinds.of(type(node.value).__name__)
        return self.once(node, self._expression, module, node)

    def _name(self, module: Module, node: ast.Name) -> Value:
        reaching = module.scopes.reaching.get(node, ())
        if len(reaching) == 1 and reaching[0].is_plain:  # the commonest question by far
            return union((self.binding(module, reaching[0]),))
        return self._target(self.names.target(module, node))

    def _attribute(self, module: Module, node: ast.Attribute) -> Value:
        target = self.names.target(module, node)
        return self._target(target) if target else attribute_kinds(self, module, node)

    def _expression(self, module: Module, node: ast.AST) -> Value:
        def of(inner: ast.AST) -> Value:
            return self.kinds(module, inner)

        match node:
            case ast.Subscript(value, ast.Slice()):
                return Value(map(_sliced, of(value)))
            case ast.Subscript(value, index):
                place = literal_of(index)
                return union(kinds.contents(kind, place if isinstance(place, int) else None) for kind in of(value))
            case ast.BinOp(left, operator, right):
                return arithmetic(of(left), operator, of(right))
            case ast.UnaryOp(ast.Not()):
                return kinds.BOOL
            case ast.UnaryOp(_, value):
                return Value(kinds.make(kind.tag) for kind in of(value))
            case ast.NamedExpr(_, value):
                return of(value)
            case ast.Compare(left, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn(), *_]):
                return kinds.BOOL
            case ast.Compare(left, _, [right, *_]):
                both = tags(of(left) | of(right))
                return union(kinds.of(tag) for tag in both & {"tensor", "array", "unknown"}) or kinds.BOOL
            case ast.BoolOp(ast.Or(), values):
                return union(map(of, values[:-1])) - kinds.NONE | of(values[-1])
            case ast.BoolOp(_, values):
                return union(map(of, values))
            case ast.IfExp(_, body, otherwise):
                return of(body) | of(otherwise)
            case ast.Starred(value):
                return kinds.elements(of(value))
            case ast.Tuple(items) if not any(isinstance(item, ast.Starred) for item in items):
                return kinds.fixed_tuple(*map(of, items)) if items else kinds.container("tuple", NOTHING)
            case ast.Tuple(items) | ast.List(items):
                return kinds.container(type(node).__name__.lower(), union(map(of, items)), *map(of, items[:1]))
            case ast.ListComp(item) | ast.GeneratorExp(item):
                return kinds.container("list" if isinstance(node, ast.ListComp) else "iterator", of(item))
            case ast.Dict(_, values):
                return kinds.container("dict", union(map(of, values)))
            case ast.DictComp(_, value):
                return kinds.container("dict", of(value))
            case ast.JoinedStr():
                return kinds.STR
            case ast.Lambda():
                return kinds.of("function", Definition(module, node))
            case ast.Set() | ast.SetComp():
                return kinds.OTHER
        return UNKNOWN

    def _target(self, target: Target) -> Value:
        if isinstance(target, Local):
            return union([self.binding(target.module, binding) for binding in target.bindings])
        if not isinstance(target, External):
            return UNKNOWN
        return self.once(target, self._external, target)

    def _external(self, target: External) -> Value:
        if self.names.is_library(target.name):
            row = self.table.get(target.name)
            if row and row.forms and not (row.is_callable or row.namespace):
                return row_result(self, row)
            return kinds.of("api", row.name if row else target.name)
        knowledge = settings("receivers")
        constant = knowledge["constants"].get(target.name)
        return kinds.of(constant) if constant else kinds.of("external", target.name)

    def binding(self, module: Module, binding: Binding) -> Value:
        return self.once(binding, self._with_additions, module, binding)

    def _with_additions(self, module: Module, binding: Binding) -> Value:
        return with_additions(self, module, self._bound(module, binding), binding.uses)

    def _bound(self, module: Module, binding: Binding) -> Value:
        match binding.origin, binding.node:
            case Origin.VALUE, node:
                return kinds.along(self.kinds(module, node), binding.path)
            case Origin.ANNOTATED, ast.AnnAssign(_, annotation, value):
                declared = annotated_kinds(self, module, annotation)
                found = self.kinds(module, value) if value else UNKNOWN
                return declared | (found - UNKNOWN) if "unknown" in tags(found) or binding.scope.parent else found
            case Origin.AUGMENTED, ast.AugAssign(target, operator, value):
                return arithmetic(self.kinds(module, target), operator, self.kinds(module, value))
            case Origin.PARAMETER, ast.arg() as parameter:
                return parameter_kinds(self, module, parameter)
            case Origin.IMPORT, _:
                return self._target(self.names.of_binding(module, binding))
            case Origin.DEFINITION, ast.ClassDef() as node:
                return kinds.of("class", self.classes.info(module, node))
            case Origin.DEFINITION, ast.FunctionDef() as node:
                return kinds.of("function", Definition(module, node))
            case Origin.NARROWED, node:
                if not binding.holds:
                    return union(self.binding(module, one) for one in binding.before)
                narrowed = instances_of(self, module, node)
                before = union(self.binding(module, earlier) for earlier in binding.earlier)
                if "unknown" in tags(narrowed):
                    return before
                return Value(kind for kind in before if kind.items and kind.tag in tags(narrowed)) | narrowed
        return UNKNOWN


def _sliced(kind: Kind) -> Kind:
    if kind.tag in ("tuple", "list") and kind.items:
        return kinds.make(kind.tag, None, (kinds.contents(kind),))
    return kinds.make("tensor") if kind.tag == "tensor" else kind


def arithmetic(left: Value, operator: ast.operator, right: Value) -> Value:
    left, right = left - kinds.NONE, right - kinds.NONE
    both = Value(kind.tag for kind in left | right)
    if isinstance(operator, ast.Add) and "module" in tags(left):
        return Value(kind for kind in left if kind.tag == "module")
    sequences = [kind for kind in left | right if kind.tag in ("list", "tuple")]
    if sequences and isinstance(operator, ast.Add | ast.Mult) and kinds.TENSOR not in (left, right):
        items = union(map(kinds.contents, sequences))
        starts_empty = any(kind.items and not kind.items[0] for kind in left)
        first = list(filter(None, map(kinds.first_item, left | right if starts_empty else left)))
        found = union(kinds.container(kind.tag, items, *([union(first)] if first else [])) for kind in sequences)
        return found | (kinds.TENSOR if "tensor" in tags(left) & tags(right) else NOTHING)
    if "tensor" in both:
        certain = "unknown" not in both or {"tensor"} in (tags(left), tags(right))
        may_be_number = all(tags(side) & {"int", "float"} for side in (left, right))
        return (kinds.TENSOR if certain else kinds.LIKELY_TENSOR) | (kinds.FLOAT if may_be_number else NOTHING)
    if "array" in both:
        return kinds.ARRAY | (UNKNOWN if "unknown" in both else NOTHING)
    if "str" in tags(left) and isinstance(operator, ast.Add | ast.Mod | ast.Mult):
        return kinds.STR
    numbers = both & {"int", "float", "bool"}
    doubt = UNKNOWN if both - numbers else NOTHING
    if isinstance(operator, ast.Div) or ("float" in both and not isinstance(operator, ast.FloorDiv)):
        return kinds.FLOAT | doubt | (kinds.INT if "int" in tags(left) & tags(right) and "float" in both else NOTHING)
    return (kinds.INT if numbers or isinstance(operator, ast.FloorDiv) else NOTHING) | doubt
