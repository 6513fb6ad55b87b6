"""The kinds that an expression may have, worked out on demand and across files."""

import ast
from collections.abc import Callable
from typing import TypeVar, cast

from porter.analysis.names.bindings import Binding, Origin
from porter.analysis.names.classes import Definition
from porter.analysis.names.modules import Module
from porter.analysis.names.reach import MAX_BINDINGS, Bindings
from porter.analysis.names.targets import External, Local, Names, Package, Target
from porter.analysis.values import kinds
from porter.analysis.values.annotations import annotated_kinds, failing, passing
from porter.analysis.values.arithmetic import arithmetic, compared, negated
from porter.analysis.values.attributes import attribute_kinds
from porter.analysis.values.calls import CallResult, row_result
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Kind, Value, one, union
from porter.analysis.values.parameters import parameter_kinds
from porter.analysis.values.solver import Solver
from porter.analysis.values.stores import with_additions
from porter.mapping import settings
from porter.mapping.binding import literal_of
from porter.mapping.value import literal_kinds

Analysis = TypeVar("Analysis")
_DISPLAYS = frozenset(
    {ast.Tuple, ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.JoinedStr}
)


class Inference(Solver):
    """One of these serves one converted file, so that no result depends on the order of the files."""

    def __init__(self, names: Names) -> None:
        super().__init__(names)
        self._analyses: dict[object, object] = {}
        self.to_close: list[object] = []  # analyses that refer to themselves

    def shared(self, build: Callable[["Inference"], Analysis]) -> Analysis:
        """The one analysis of this sort that rests on this inference, so that all who ask share its answers."""
        if build not in self._analyses:
            self._analyses[build] = build(self)
        return cast(Analysis, self._analyses[build])

    def close(self) -> None:
        """Cut the cycles, so that it is freed at once, and not by a slow pass of the garbage collector."""
        for part in (*self.classes.known.values(), *self.to_close, self.classes, self.names, self):
            vars(part).clear()

    def kinds(self, module: Module, node: ast.AST) -> Value:
        memo = self.memo
        if type(node) is ast.Name:
            reaching = module.scopes.reaching.get(node, ())
            if len(reaching) != 1 or not reaching[0].is_plain:
                return self._name(module, node, reaching)
            known = memo.known.get(reaching[0])  # the commonest question by far
            return memo.once(reaching[0], self._bound_and_added, module, reaching[0]) if known is None else known
        if type(node) is ast.Constant:
            return literal_kinds(node.value)
        if node in memo.known:
            return memo.known[node]
        if type(node) is ast.Attribute:
            return memo.once(node, self._attribute, module, node)
        if type(node) is ast.Call:
            return memo.once(node, self._call, module, node)
        return memo.once(node, self._expression, module, node)

    def binding(self, module: Module, binding: Binding) -> Value:
        return self.memo.once(binding, self._bound_and_added, module, binding)

    def _name(self, module: Module, node: ast.Name, reaching: Bindings) -> Value:
        """All the uses that the same bindings reach share one answer."""
        if not reaching and not module.star_imports:  # a builtin
            return UNKNOWN
        key = reaching if 0 < len(reaching) <= MAX_BINDINGS else node
        return self.memo.once(key, self._resolved_name, module, node)

    def _resolved_name(self, module: Module, node: ast.Name) -> Value:
        return self._target(self.names.target(module, node))

    def _attribute(self, module: Module, node: ast.Attribute) -> Value:
        target = self.names.target(module, node)
        return self._target(target) if target else attribute_kinds(self, module, node)

    def _call(self, module: Module, node: ast.Call) -> Value:
        return CallResult(self, module, node).value()

    def _expression(self, module: Module, node: ast.AST) -> Value:
        if type(node) is ast.BinOp:  # the commonest nodes go first, since `match` is slow
            return arithmetic(self.kinds(module, node.left), node.op, self.kinds(module, node.right))
        if type(node) is ast.Subscript:
            return self._item(module, node)
        if type(node) is ast.IfExp:
            return union([self.kinds(module, node.body), self.kinds(module, node.orelse)])
        if type(node) in _DISPLAYS:
            return self._display(module, node)
        match node:
            case ast.UnaryOp(ast.Not()) | ast.Compare(_, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn(), *_]):
                return kinds.BOOL
            case ast.UnaryOp(_, value):
                return negated(self.kinds(module, value))
            case ast.Compare(left, _, [right, *_]):
                return compared(self.kinds(module, left), self.kinds(module, right))
            case ast.BoolOp(ast.Or(), [*tried, last]):
                return self._any_of(module, tried).without(kinds.Null) | self.kinds(module, last)
            case ast.BoolOp(_, values):
                return self._any_of(module, values)
            case ast.NamedExpr(_, value):
                return self.kinds(module, value)
            case ast.Starred(value):
                return self.kinds(module, value).element()
            case ast.Lambda():
                return one(kinds.OwnFunction(Definition(module, node)))
        return UNKNOWN

    def _item(self, module: Module, node: ast.Subscript) -> Value:
        whole = self.kinds(module, node.value)
        if whole == kinds.TENSOR:
            return whole
        if type(node.slice) is ast.Slice:
            return Value([_sliced(kind) for kind in whole])
        place = literal_of(node.slice)
        return whole.item(place if isinstance(place, int) else None)

    def _display(self, module: Module, node: ast.AST) -> Value:
        match node:
            case ast.Tuple(items) if items and not any(isinstance(item, ast.Starred) for item in items):
                return kinds.fixed_tuple(*[self.kinds(module, item) for item in items])
            case ast.Tuple(items) | ast.List(items):
                sort = kinds.Tuple if isinstance(node, ast.Tuple) else kinds.List
                return kinds.container(sort, self._any_of(module, items), self._any_of(module, items[:1]))
            case ast.ListComp(item):
                return kinds.container(kinds.List, self.kinds(module, item))
            case ast.GeneratorExp(item):
                return kinds.container(kinds.Iterator, self.kinds(module, item))
            case ast.Dict(keys, values):
                held = NOTHING
                for key, value in zip(keys, values, strict=True):
                    held |= self.kinds(module, value) if key else self.kinds(module, value).item()  # or `**value`
                return kinds.container(kinds.Dict, union([held]))
            case ast.DictComp(_, value):
                return kinds.container(kinds.Dict, self.kinds(module, value))
            case ast.JoinedStr():
                return kinds.STR
            case ast.Set() | ast.SetComp():
                return kinds.container(kinds.Iterator, UNKNOWN)
        return UNKNOWN

    def _any_of(self, module: Module, nodes: list[ast.expr]) -> Value:
        return union([self.kinds(module, node) for node in nodes])

    def _target(self, target: Target) -> Value:
        if type(target) is External:
            return self.memo.once(target.name, Inference._external, self, target.name)
        if type(target) is not Local:
            return one(kinds.OwnPackage()) if type(target) is Package else UNKNOWN
        if len(target.bindings) > MAX_BINDINGS:  # many uses share this one tuple
            return self.memo.once(id(target.bindings), self._any_binding, *target)
        return self._any_binding(*target)

    def _any_binding(self, module: Module, bindings: Bindings) -> Value:
        return union([self.binding(module, binding) for binding in bindings])

    def _external(self, name: str) -> Value:
        if not self.names.is_library(name):
            word = settings("receivers")["constants"].get(name)
            return kinds.RESULTS[word] if word else one(kinds.Foreign(name))
        row = self.table.get(name)
        if row and row.forms and not (row.is_callable or row.namespace):
            return row_result(row)
        return one(kinds.Api(row.name if row else name))

    def _bound_and_added(self, module: Module, binding: Binding) -> Value:
        value = self._bound(module, binding)
        return with_additions(self, module, value, binding.uses) if value.shows(kinds.Holder) else value

    def _bound(self, module: Module, binding: Binding) -> Value:
        node, origin = binding.node, binding.origin
        if type(node) is ast.arg:
            return parameter_kinds(self, module, node)
        if origin is Origin.VALUE:
            whole = self.kinds(module, node)
            if not binding.path:
                return whole
            if binding.unpacked_among:
                whole = _of_length(whole, binding.unpacked_among)
            return kinds.along(whole, binding.path)
        if origin is Origin.NARROWED:
            before = self._any_binding(module, binding.before)
            return passing(self, module, before, node) if binding.holds else failing(before, node)
        match node:
            case ast.AugAssign(target, operator, value):
                return arithmetic(self.kinds(module, target), operator, self.kinds(module, value))
            case ast.AnnAssign(_, annotation, value):
                found = self.kinds(module, value) if value else UNKNOWN
                if found.is_proved and binding.scope.parent is None:  # such as an alias of a type
                    return found
                return annotated_kinds(self, module, annotation) | (found - UNKNOWN)
            case ast.alias():
                return self._target(self.names.of_binding(module, binding))
            case ast.ClassDef():
                return one(kinds.OwnClass(cls=self.classes.info(module, node)))
            case ast.FunctionDef():
                return one(kinds.OwnFunction(Definition(module, node)))
        return UNKNOWN


def _of_length(value: Value, length: int) -> Value:
    """A function may return tuples of several lengths, and only one of them can be unpacked here."""
    misfits = {kind for kind in value.of(kinds.FixedTuple) if len(kind.places) != length}
    return value - misfits or value


def _sliced(kind: Kind) -> Kind:
    if isinstance(kind, kinds.List):
        return kinds.List(kind.held)
    if isinstance(kind, kinds.Tuple):
        return kinds.Tuple(kind.held)
    return kind.bare() if isinstance(kind, kinds.Tensor) else kind
