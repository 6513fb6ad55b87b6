"""Uses a helper container where the stock one would reject a child or never run it."""

import ast

from porter.analysis.names.sequences import has_stock_sequential_base
from porter.analysis.source.syntax import descendants
from porter.analysis.values import kinds
from porter.analysis.values.flow import origins
from porter.mapping.code import marked
from porter.mapping.schema import MODULE, SEQUENTIAL
from porter.rewrite.arguments import describe
from porter.rewrite.calls import passed_on
from porter.rewrite.layout import argument_text
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_MODULE_LIST = "torch.nn.ModuleList"
_MODULE_DICT = "torch.nn.ModuleDict"
_CONTAINERS = (SEQUENTIAL, _MODULE_LIST, _MODULE_DICT)
_USES_LOOKED_AT = 8  # a container is filled where it is made, so later uses add cost and no kinds
# Methods that the stock container lacks, or that leave it running its old children.
_UNFIT_METHODS = {SEQUENTIAL: ("insert", "extend", "pop"), _MODULE_LIST: ("pop",)}


def _uses(port: Port, call: ast.Call) -> list[ast.expr]:
    """The uses of the variable or attribute that the new container is assigned to."""
    match port.parents[call]:
        case ast.Assign([ast.Name() as target, *_]):
            return list(port.module.scopes.stored[target].uses)
        case ast.Assign([target, *_]):
            return port.receivers.same_value(target)
    return []


def _children(port: Port, call: ast.Call) -> kinds.Value:
    values = [port.kinds(node) for node in (call, *_uses(port, call)[:_USES_LOOKED_AT])]
    return kinds.union(layer.held for value in values for layer in value.of(kinds.Layer) if layer.held is not None)


def _fits_cell_dict(child: kinds.Kind) -> bool:
    """Only a layer that is known to be no container does."""
    if isinstance(child, kinds.StockLayer):
        return child.api not in _CONTAINERS
    if isinstance(child, kinds.OwnLayer):
        base = child.cls.stock_base
        return base is None or base.name not in _CONTAINERS
    return False


def _has_reserved_label(port: Port, call: ast.Call) -> bool:
    keywords = [node.arg for node in descendants(call) if isinstance(node, ast.keyword)]
    constants = [node.value for node in descendants(call) if isinstance(node, ast.Constant)]
    return not port.table.reserved_names.isdisjoint(keywords + constants)


def _is_unfit_use(port: Port, use: ast.expr, container: str) -> bool:
    parent = port.parents[use]
    if isinstance(parent, ast.Attribute):
        return isinstance(parent.ctx, ast.Store) or parent.attr in _UNFIT_METHODS[container]
    taker = port.module.call_taking(use)
    is_extended = isinstance(parent, ast.AugAssign) and container == SEQUENTIAL
    return isinstance(parent, ast.BinOp) or is_extended or bool(taker and port.is_builtin(taker.func, "setattr"))


def _outgrows_stock(port: Port, call: ast.Call, container: str) -> bool:
    if _has_reserved_label(port, call):
        return True
    children = _children(port, call)
    if container == _MODULE_DICT:
        return not all(map(_fits_cell_dict, children))
    if children.shows(kinds.Null) or any(child.api == _MODULE_DICT for child in children.of(kinds.StockLayer)):
        return True
    return any(_is_unfit_use(port, use, container) for use in _uses(port, call))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.is_api)
def port_construction(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    if row is None or row.name not in _CONTAINERS:
        return
    if _outgrows_stock(port, call, row.name):
        port.replace(call, passed_on(port, call, marked(f"ms_compat.{row.helper}"), None))
    elif row.name == _MODULE_LIST and call.args and isinstance(call.args[0], ast.GeneratorExp):
        without_parentheses = port.text(call.args[0])[1:-1]
        port.replace(call, f"{marked('nn.CellList')}([{without_parentheses}])")


@rule(ast.Name, ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.name == "Sequential", before=["api_names"])
def port_base(port: Port, node: ast.Name | ast.Attribute) -> None:
    cls = port.parents[node]
    if not isinstance(cls, ast.ClassDef) or cls.bases != [node] or (row := port.row(node)) is None:
        return
    if has_stock_sequential_base(port.inference.classes.info(port.module, cls), port.table):
        port.count(node, row.name)
        port.replace(node, marked("nn.SequentialCell"))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name in ("append", "extend"))
def port_addition(port: Port, call: ast.Call) -> None:
    """PyTorch's `append` returns the container, and its `extend` takes any iterable."""
    if not isinstance(call.func, ast.Attribute) or len(call.args) != 1:
        return
    container = call.func.value
    if not any(layer.api in _CONTAINERS for layer in port.kinds(container).of(kinds.StockLayer)):
        return
    if call.func.attr == "append" and not isinstance(port.parents[call], ast.Expr):
        port.replace(call, passed_on(port, call, marked("ms_compat.append"), describe(port, container)))
    elif call.func.attr == "extend" and not port.kinds(call.args[0]).surely(kinds.List):
        port.replace(call, f"{port.text(call.func)}(list{argument_text(port, call)})")


def _is_bare_module(port: Port, node: ast.expr) -> bool:
    """It is only ever made as `nn.Module()`, to hold some layers."""
    found = origins(port.inference, port.module, node)
    if found is None or not found.values or not (found.is_complete_here or isinstance(node, ast.Attribute)):
        return False
    return all(
        isinstance(value, ast.Call) and port.names.api(file, value.func) == MODULE for file, value in found.values
    )


def _shows_stock_sequential(port: Port, node: ast.expr) -> bool:
    value = port.kinds(node)
    is_heir = any(has_stock_sequential_base(layer.cls, port.table) for layer in value.of(kinds.OwnLayer))
    return is_heir or any(layer.api == SEQUENTIAL for layer in value.of(kinds.StockLayer))


def _may_be_stock_sequential(port: Port, node: ast.expr) -> bool:
    may_be_any_layer = port.kinds(node).without(kinds.Stock, kinds.Own).shows(kinds.Layer, kinds.Unknown)
    return (_shows_stock_sequential(port, node) or may_be_any_layer) and not _is_bare_module(port, node)


@rule(ast.Assign, stage=Stage.SPECIAL, after=["tensor_assignment"])
def port_new_child(port: Port, node: ast.Assign) -> None:
    """A SequentialCell goes on running its old children after an assignment."""
    if not port.uses_torch or len(node.targets) > 1 or port.is_rewritten(node.targets[0]):
        return
    match node.targets[0]:
        case ast.Subscript(ast.Attribute(owner, "_modules"), key) if _may_be_stock_sequential(port, owner):
            port.replace(node, port.helper("add_module", port.text(owner), port.text(key), port.text(node.value)))
        case ast.Attribute(owner, name) as target if _may_be_stock_sequential(port, owner):
            child = port.kinds(node.value)
            if child.shows(kinds.Layer) or (child.is_unknown and _shows_stock_sequential(port, owner)):
                port.replace(target, f"{port.helper('torch_names', port.text(owner))}.{name}")


@rule(ast.Call, stage=Stage.WRAP, when=lambda seen: seen.name == "setattr")
def port_child_by_name(port: Port, call: ast.Call) -> None:
    if not (port.uses_torch and len(call.args) == 3 and port.is_builtin(call.func, "setattr")):
        return
    owner, _, child = call.args
    if port.is_rewritten(call) or "torch_names(" in port.text(owner) or not _may_be_stock_sequential(port, owner):
        return
    shows_layer = port.kinds(owner).shows(kinds.Layer) or port.kinds(child).shows(kinds.Layer)
    if shows_layer and port.kinds(child).may_be(kinds.Layer):
        port.replace(owner, port.helper("torch_names", port.text(owner)))
