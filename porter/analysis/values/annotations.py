"""The kinds that a type annotation promises, and those that a test such as isinstance lets through."""

import ast
from functools import cache

from porter.analysis.names.mentions import Sign
from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Kind, Value, one, union
from porter.analysis.values.solver import Solver
from porter.mapping import settings
from porter.mapping.schema import MODULE

_BARE_CONTAINERS = {"list": one(kinds.List()), "tuple": one(kinds.Tuple()), "dict": one(kinds.Dict())}
# The tests that every value of these kinds passes, by the last part of the tested name.
_SURE_TO_PASS: dict[str, tuple[type[Kind], ...]] = {
    "int": (kinds.Int, kinds.Bool),
    "float": (kinds.Float,),
    "bool": (kinds.Bool,),
    "str": (kinds.Str,),
    "list": (kinds.List,),
    "tuple": (kinds.Tuple,),
    "Tensor": (kinds.Tensor,),
    "is_tensor": (kinds.Tensor,),
}


def annotated_kinds(solver: Solver, module: Module, node: ast.expr) -> Value:
    if type(node) is ast.Name or type(node) is ast.Attribute:
        return _instances_of(solver, module, node)
    if type(node) is ast.Subscript:
        return _generic_kinds(solver, module, node)
    match node:
        case ast.Constant(None):
            return kinds.NONE
        case ast.Constant(str(text)):
            return kinds.TENSOR if text in ("Tensor", "torch.Tensor") else UNKNOWN
        case ast.BinOp(left, _, right):
            return annotated_kinds(solver, module, left) | annotated_kinds(solver, module, right)
    return _instances_of(solver, module, node)


def _generic_kinds(solver: Solver, module: Module, node: ast.Subscript) -> Value:
    items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    arguments = [annotated_kinds(solver, module, item) for item in items if getattr(item, "value", None) is not ...]
    name = last_name(node.value)
    if name == "Optional":
        return union(arguments) | kinds.NONE
    if name in ("Union", "Final"):
        return union(arguments)
    generic = _instances_of(solver, module, node.value)
    held = union(arguments[-1:] if generic.shows(kinds.Dict) else arguments)
    filled = [kinds.container(type(kind), held) for kind in generic.of(kinds.Container)]
    return union(filled) | generic.without(kinds.Container)


def _instances_of(solver: Solver, module: Module, node: ast.AST) -> Value:
    if type(node) is ast.Tuple or type(node) is ast.List:
        return union([_instances_of(solver, module, item) for item in node.elts])
    if type(node) is ast.BinOp:
        return _instances_of(solver, module, node.left) | _instances_of(solver, module, node.right)
    words = settings("receivers")["types"].get(last_name(node))
    if words and not solver.names.api(module, node):
        return _of_words(words)
    classes = solver.kinds(module, node)
    if classes.shows(kinds.Container):
        classes = classes.without(kinds.Container) | classes.only(kinds.Container).item()
    return union([_instance_of(solver, kind) for kind in classes]) or UNKNOWN


@cache
def _of_words(words: str) -> Value:
    return union([_BARE_CONTAINERS.get(word) or kinds.RESULTS[word] for word in words.split()])


def _instance_of(solver: Solver, kind: Kind) -> Value:
    if isinstance(kind, kinds.OwnClass):
        return kinds.instance(kind.cls)
    row = solver.table.get(kind.name) if isinstance(kind, kinds.Api) else None
    if row is None:
        return UNKNOWN
    if row.name == MODULE:
        return kinds.LAYER
    if row.is_layer:
        return one(kinds.StockLayer(api=row.name))
    if row.returns == "instance":
        return one(kinds.StockInstance(api=row.name))
    return kinds.RESULTS.get(row.returns, kinds.TENSOR)


def passing(solver: Solver, module: Module, before: Value, tested: ast.AST) -> Value:
    """What a value is where the test holds."""
    if last_name(tested) == "is_tensor":
        return kinds.TENSOR
    if isinstance(tested, ast.Constant) and isinstance(tested.value, str):
        return _layers_named_with(solver, tested.value, before)
    promised = _instances_of(solver, module, tested)
    if not promised.is_proved:
        return before
    sorts = [type(kind.bare()) for kind in promised.of(kinds.Holder)]
    with_items = [kind for kind in before.only(*sorts).of(kinds.Holder) if kind.held is not None]
    return Value(with_items) | promised


def _layers_named_with(solver: Solver, word: str, before: Value) -> Value:
    """A layer with this word in its class's name, as in `classname.find("Conv") != -1`.

    A class of the project's is taken for the stock one that it is named after. Those keep `weight` and `bias` where
    any other class does, except for the batch norms.
    """
    layers = settings("layers")["named_with"].get(word)
    if not layers or not before.may_be(kinds.Layer) or before.shows(kinds.Own, kinds.Stock):
        return before
    if word.startswith("BatchNorm") and solver.names.any_file_mentions(Sign.OTHER_BATCH_NORMS.key):
        return before
    return Value(kinds.StockLayer(api=f"torch.nn.{name}") for name in layers)


def failing(before: Value, tested: ast.AST) -> Value:
    """What a value is where the test does not hold."""
    if isinstance(tested, ast.Constant):
        excluded: list[type[Kind]] = [kinds.Null]
    else:
        names = map(last_name, tested.elts if isinstance(tested, ast.Tuple) else [tested])
        excluded = [kind for name in names for kind in _SURE_TO_PASS.get(name, ())]
    # If nothing is left, the author expects something that the analysis has not seen.
    return before.without(*excluded) or (UNKNOWN if before else NOTHING)
