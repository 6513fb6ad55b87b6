"""One step of the model: whose memory an expression uses, and what a call keeps."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from porter.analysis.names.classes import ClassInfo, Definition
from porter.analysis.names.modules import Module
from porter.analysis.values import kinds
from porter.analysis.values.inference import Inference
from porter.mapping import Row, settings
from porter.mapping.binding import parse_signature
from porter.mapping.schema import MODULE, SEQUENTIAL, TENSOR

_WITHOUT_MEMORY = (kinds.Number, kinds.Str, kinds.Null, kinds.DtypeObject, kinds.DeviceObject, kinds.Api)


@dataclass(frozen=True)
class Effect:
    """What one expression does with memory. The default is a new value that keeps nothing."""

    shares: tuple[ast.expr, ...] = ()  # the operands whose memory the result may use
    keeps: tuple[ast.expr, ...] = ()  # the operands that something may hold on to
    hands_out: bool = False  # the result may belong to something else
    runs: tuple[Definition, ...] = ()  # the project's own functions, whose code decides the rest

    def __or__(self, other: "Effect") -> "Effect":
        return Effect(
            self.shares + other.shares,
            self.keeps + other.keeps,
            self.hands_out or other.hands_out,
            self.runs + other.runs,
        )


NEW = Effect()
HANDED_OUT = Effect(hands_out=True)


def operands_of(call: ast.Call) -> tuple[ast.expr, ...]:
    return (*call.args, *(keyword.value for keyword in call.keywords))


def in_place_flag(row: Row, call: ast.Call) -> ast.expr | None:
    """The `inplace` argument of a call, unless it is missing or plainly off."""
    names = parse_signature(row.signature).positional if row.signature else ()
    if "inplace" not in names:
        return None
    given: dict[str | None, ast.expr] = dict(zip(names, call.args, strict=False))
    given.update((keyword.arg, keyword.value) for keyword in call.keywords)
    flag = given.get("inplace")
    is_off = isinstance(flag, ast.Constant) and not flag.value
    return None if is_off or isinstance(flag, ast.Starred) else flag


def _either(effects: Iterable[Effect]) -> Effect:
    merged = NEW
    for effect in effects:
        merged |= effect
    return merged


class Sharing:
    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.table = inference.table
        self.knowledge = settings("storage")
        self._effects: dict[ast.AST, Effect] = {}

    def has_memory(self, module: Module, node: ast.expr) -> bool:
        """False for what is proved to be a number, a text, a shape or the like."""
        value = self.inference.kinds(module, node)
        if value.surely(kinds.Tuple):
            value = value.element()
        return not value.surely(*_WITHOUT_MEMORY)

    def row(self, module: Module, call: ast.Call) -> Row | None:
        """The row of a function of PyTorch's, or of what may be a tensor's method."""
        if name := self.inference.names.api(module, call.func):
            return self.table.get(name)
        if not isinstance(call.func, ast.Attribute):
            return None
        row = self.table.member(TENSOR, call.func.attr)
        if row and self.inference.kinds(module, call.func.value).may_be(kinds.Tensor, kinds.Array):
            return row
        return None

    def effect(self, module: Module, node: ast.AST) -> Effect:
        if node not in self._effects:
            self._effects[node] = self._find_effect(module, node)
        return self._effects[node]

    def _find_effect(self, module: Module, node: ast.AST) -> Effect:
        match node:
            case ast.Call():
                return self._call(module, node)
            case ast.Attribute():
                return self._attribute(module, node)
            case ast.Subscript(value) | ast.Starred(value) | ast.Await(value):
                return Effect(shares=(value,))
            case ast.NamedExpr(_, value):
                return Effect(shares=(value,), keeps=(value,), hands_out=True)
            case ast.IfExp(_, body, otherwise):
                return Effect(shares=(body, otherwise))
            case ast.Tuple(items) | ast.List(items) | ast.Set(items) | ast.Dict(_, items) | ast.BoolOp(_, items):
                return Effect(shares=tuple(items))
            case ast.ListComp(item) | ast.SetComp(item) | ast.GeneratorExp(item) | ast.DictComp(_, item):
                return Effect(shares=(item,))
            case ast.UnaryOp(ast.UAdd(), value):
                return Effect(shares=(value,))
            case ast.BinOp(left, ast.Add() | ast.Mult() as operator, right):
                if self.inference.kinds(module, node).shows(kinds.Sequence):  # `[x] * 3` holds one tensor three times
                    return Effect(shares=(left, right), hands_out=isinstance(operator, ast.Mult))
            case ast.Yield(value) | ast.YieldFrom(value):
                return Effect(keeps=(value,) if value else (), hands_out=True)
            case ast.Lambda():
                return HANDED_OUT
        return NEW

    def _attribute(self, module: Module, node: ast.Attribute) -> Effect:
        if node.attr in self.knowledge["shape_attributes"]:
            return NEW
        row = self.table.member(TENSOR, node.attr)
        owner = self.inference.kinds(module, node.value)
        if owner.surely(kinds.Tuple):  # `.values` of a named result
            return Effect(shares=(node.value,))
        if row and row.returns == "view":
            return Effect(shares=(node.value,), hands_out=not owner.likely(kinds.Tensor))
        return HANDED_OUT

    def _call(self, module: Module, call: ast.Call) -> Effect:
        callee = call.func
        if row := self.row(module, call):
            return self._by_row(module, call, row)
        if self.inference.names.target(module, callee) is None:
            if isinstance(callee, ast.Name):
                return self._outside_function(call, callee.id)
            if isinstance(callee, ast.Attribute) and (effect := self._method(module, call, callee)):
                return effect
        callees = self.inference.kinds(module, callee).without(kinds.Null) or kinds.UNKNOWN
        return _either(self._called(module, call, kind) for kind in callees)

    def _by_row(self, module: Module, call: ast.Call, row: Row) -> Effect:
        operands = operands_of(call)
        if isinstance(call.func, ast.Attribute) and not self.inference.names.api(module, call.func):
            operands = (call.func.value, *operands)
        if outputs := tuple(keyword.value for keyword in call.keywords if keyword.arg == "out"):
            return Effect(shares=outputs)
        if row.name in self.knowledge["sharing_rows"] or row.returns == "views":
            return Effect(shares=operands)
        if row.is_layer or row.todo or row.name in self.knowledge["keeping_rows"]:
            return Effect(keeps=operands, hands_out=True)
        if row.in_place or row.passes_input or row.returns in self.knowledge["sharing_results"]:
            return Effect(shares=operands[:1])
        if in_place_flag(row, call):
            return Effect(shares=operands[:1])
        if row.returns in self.knowledge["new_results"]:
            return NEW
        return Effect(keeps=operands, hands_out=True)

    def _outside_function(self, call: ast.Call, name: str) -> Effect:
        """A function of Python's, or of a package that knows no tensors."""
        if name in self.knowledge["reading_functions"]:
            return NEW
        operands = operands_of(call)
        keeps = operands if name in self.knowledge["keeping_functions"] else ()
        return Effect(shares=operands, keeps=keeps, hands_out=name in self.knowledge["getting_functions"])

    def _method(self, module: Module, call: ast.Call, callee: ast.Attribute) -> Effect | None:
        """None where the kinds of the callee itself tell more."""
        name, operands = callee.attr, operands_of(call)
        receiver = self.inference.kinds(module, callee.value)
        if parents := receiver.of(kinds.Super):
            return _either(self._inherited(module, call, parent.cls, name) for parent in parents)
        if any(kind.cls.defines(name) for kind in receiver.of(kinds.Own)):
            return None
        if name == "forward":
            return _either(self._called(module, call, kind) for kind in receiver)
        if name in self.knowledge["getting_functions"]:  # `dict.fromkeys` gives each key the same value
            return Effect(shares=operands, hands_out=True)
        if name in self.knowledge["reading_methods"] or receiver.surely(kinds.Array, kinds.Str):
            return NEW
        keeps = operands if name in self.knowledge["inserting_methods"] else ()
        if keeps or name in self.knowledge["item_methods"]:
            return Effect(shares=(callee.value, *operands), keeps=keeps)
        if self.table.member(MODULE, name) and name != "apply":
            return Effect(keeps=operands, hands_out=True)
        return None

    def _inherited(self, module: Module, call: ast.Call, cls: ClassInfo, name: str) -> Effect:
        if method := cls.method(name, inherited_only=True):
            return Effect(runs=(method,))
        if name == "forward" and cls.stock_base:
            return self._stock_layer(call, cls.stock_base)
        return self._unknown(module, call)

    def _called(self, module: Module, call: ast.Call, callee: kinds.Kind) -> Effect:
        operands = operands_of(call)
        match callee:
            case kinds.Layer():
                # A forward hook may keep any layer's output.
                is_watched = "register_forward_hook" in module.attributes_by_name
                return self._layer(call, callee) | Effect(hands_out=is_watched)
            case kinds.OwnFunction(definition):
                return Effect(runs=(definition,))
            case kinds.OwnInstance(cls=cls) if method := cls.method("__call__"):
                return Effect(runs=(method,))
            case kinds.OwnClass():
                return Effect(keeps=operands, hands_out=True)
            case kinds.Foreign(name):
                return self._outside_function(call, name)
            case kinds.Api(name) if row := self.table.get(name):
                return self._by_row(module, call, row) if isinstance(call.func, ast.Name) else Effect(shares=operands)
        return self._unknown(module, call)

    def _layer(self, call: ast.Call, layer: kinds.Layer) -> Effect:
        if isinstance(layer, kinds.OwnLayer):
            if forward := layer.cls.method("forward"):
                return Effect(runs=(forward,))
            if layer.cls.stock_base:
                return self._stock_layer(call, layer.cls.stock_base)
        return Effect(shares=operands_of(call)) if self.may_pass_input(layer) else NEW

    def _stock_layer(self, call: ast.Call, row: Row) -> Effect:
        return Effect(shares=operands_of(call)) if row.passes_input else NEW

    def may_pass_input(self, layer: kinds.Kind) -> bool:
        """May the layer's output be its input, as that of a Dropout or an empty Sequential is?"""
        if isinstance(layer, kinds.OwnLayer):
            return False
        if not isinstance(layer, kinds.StockLayer):
            return True
        if layer.api == SEQUENTIAL:
            return layer.held is None or all(map(self.may_pass_input, layer.held))
        row = self.table.get(layer.api)
        return row is None or row.passes_input or bool(layer.origin and in_place_flag(row, layer.origin))

    def _unknown(self, module: Module, call: ast.Call) -> Effect:
        """Given a tensor, it is taken to compute from it. Given none, it is taken for a getter."""
        operands = operands_of(call)
        if self._is_applied_like_a_layer(module, call):
            computes = any(self.inference.kinds(module, operand).may_be(kinds.Tensor) for operand in operands)
            return Effect(shares=operands, hands_out=not computes)
        computes = any(self.inference.kinds(module, operand).shows(kinds.Tensor) for operand in operands)
        return Effect(shares=operands, keeps=operands, hands_out=not computes)

    def _is_applied_like_a_layer(self, module: Module, call: ast.Call) -> bool:
        """`self.norm(x)`, `self.blocks[i](x)` or `block(x)`, in a Module."""
        callee = call.func
        while isinstance(callee, ast.Subscript):
            callee = callee.value
        if isinstance(callee, ast.Attribute) and ast.unparse(callee.value) != "self":
            return self.inference.kinds(module, call.func).shows(kinds.Layer)
        owner = self.inference.classes.around(module, call)
        return bool(owner and owner.is_module)
