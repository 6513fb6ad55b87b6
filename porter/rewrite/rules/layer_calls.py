"""Ports calls of a layer that the stock one would refuse.

`layer(input=x)` becomes `layer(x)`, since the stock layers name their inputs differently. A transposed convolution
that is given an `output_size`, and a layer whose input may come in `**kwargs`, pass through `ms_compat.adjustable`.
A layer or model whose input shows a sign that it may be empty, such as `features[keep]`, passes through
`ms_compat.taking_empty`.
"""

import ast

from porter.analysis.numbers.empty_batches import EmptyBatch
from porter.analysis.numbers.flow import Site
from porter.analysis.values import kinds
from porter.mapping import settings
from porter.mapping.template import Item
from porter.rewrite.layout import arranged
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.targets import is_for_ascend

_INPUTS = ("input", "target")


def _gives_output_size(port: Port, call: ast.Call) -> bool:
    is_named = any(keyword.arg == "output_size" for keyword in call.keywords)
    may_be_second = len(call.args) == 2 and port.source.has("ConvTranspose")
    if not (is_named or may_be_second) or port.api(call.func):
        return False
    callee = port.kinds(call.func)
    if any("ConvTranspose" in layer.api for layer in callee.of(kinds.StockLayer)):
        return True
    may_be_any_layer = callee.without(kinds.Stock, kinds.Own).surely(kinds.Layer, kinds.Unknown)
    return is_named and len(call.args) == 1 and port.uses_torch and may_be_any_layer


def _may_name_its_input(port: Port, call: ast.Call) -> bool:
    """As `self.layer(*args, **kwargs)` may."""
    spreads_keywords = any(keyword.arg is None for keyword in call.keywords)
    if not spreads_keywords or not all(isinstance(argument, ast.Starred) for argument in call.args):
        return False
    return port.kinds(call.func).shows(kinds.StockLayer)


def _needs_elements(layer: kinds.Layer) -> bool:
    if isinstance(layer, kinds.StockLayer):
        return layer.api.rpartition(".")[2].startswith(tuple(settings("layers")["need_elements"]))
    if isinstance(layer, kinds.OwnLayer):  # a loss has no layers inside
        return any("__init__" in known.own_methods for known in layer.cls.lineage) and "Loss" not in layer.cls.node.name
    return True


def _is_part_of_a_layer(port: Port, callee: ast.expr) -> bool:
    """As `self.head` is, where the constructor took it as an argument."""
    match callee:
        case ast.Attribute(ast.Name("self") as owner):
            return port.kinds(owner).shows(kinds.OwnLayer)
    return False


def _may_give_empty_batch(port: Port, call: ast.Call) -> bool:
    if is_for_ascend(port) or not call.args or isinstance(call.args[0], ast.Starred):
        return False
    callee = port.kinds(call.func)
    may_be_any_layer = callee.is_unknown and _is_part_of_a_layer(port, call.func)
    if not (may_be_any_layer or any(map(_needs_elements, callee.of(kinds.Layer)))):
        return False
    return port.inference.shared(EmptyBatch).is_shown(Site(port.module, call.args[0]))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: not seen.external)
def prepare_layer(port: Port, call: ast.Call) -> None:
    if _gives_output_size(port, call) or _may_name_its_input(port, call):
        port.replace(call.func, port.helper("adjustable", port.text(call.func)))
    elif _may_give_empty_batch(port, call):
        port.replace(call.func, port.helper("taking_empty", port.text(call.func)))


@rule(ast.Call, stage=Stage.SPECIAL)
def pass_inputs_by_position(port: Port, call: ast.Call) -> None:
    if not call.keywords:
        return
    names = tuple(keyword.arg for keyword in call.keywords)
    next_inputs = _INPUTS[len(call.args) : len(call.args) + len(names)]
    if names != next_inputs or not port.kinds(call.func).shows(kinds.StockLayer):
        return
    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    items = [Item(None, port.text(value), place) for place, value in enumerate(values)]
    port.replace(call, port.atom(call.func) + arranged(port, call, items))
