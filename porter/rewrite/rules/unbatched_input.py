"""Lets convolutions and 1-D pools take one sample without a batch axis, as PyTorch's do; the stock ones raise.

A 1-D or 3-D layer stays stock in a file that shows tensors of its batched rank. A 2-D convolution stays stock unless
its file shows a single picture going into a model, or gives it a tensor that has just lost an axis.
`F.conv2d` stays stock unless its function counts axes from the end, as in `c, h, w = image.shape[-3:]`.
No layer stays stock that `migrate --run` saw take one sample.
"""

import ast
from typing import NamedTuple

from porter.analysis.names.modules import Module
from porter.analysis.source.seen import UNBATCHED
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.mapping import settings
from porter.mapping.binding import literal_of
from porter.mapping.code import marked
from porter.rewrite.calls import passed_on
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule

_ONE_ARGUMENT_AN_AXIS = ("permute", "view", "reshape", "expand", "randn", "rand")
_NAMING_AXES = ("transpose", "size", "squeeze", "unsqueeze")
_PICTURES = 4  # the rank of a batch of them


class _Evidence(NamedTuple):
    """What one file shows about the input of its layers."""

    ranks_in_sight: set[int]
    ranks_given: set[int]  # proved ones, of what goes into a model, a container or a convolution
    given_a_part: set[ast.Call]  # the constructions of layers whose input has just lost an axis


def _ranks_shown_by(module: Module, attribute: ast.Attribute) -> set[int]:
    call = module.call_of(attribute)
    match module.parents[call or attribute]:
        case ast.Assign([ast.Tuple(sizes), *_]) if attribute.attr in ("size", "shape"):
            return {len(sizes)}
    if call is None:
        return set()
    if attribute.attr in _ONE_ARGUMENT_AN_AXIS:
        return {len(call.args)}
    return {axis + 1 for axis in map(literal_of, call.args) if isinstance(axis, int)}


def _ranks_in_sight(port: Port) -> set[int]:
    """The ranks of tensors that the file spells out, as in `x.permute(0, 2, 1)` or `n, c, t = x.shape`."""
    attributes = port.module.attributes_by_name
    ranks = {5} if "BatchNorm3d" in attributes else set()
    for name in (*_ONE_ARGUMENT_AN_AXIS, *_NAMING_AXES, "shape"):
        for attribute in attributes.get(name, ()):
            if not port.module.enclosing(attribute, (ast.If,)):  # which may be just the case of a batch
                ranks |= _ranks_shown_by(port.module, attribute)
    return ranks


def _may_convolve(callee: kinds.Value) -> bool:
    takers = (*settings("layers")["batched_ranks"], "torch.nn.Sequential")
    return callee.shows(kinds.OwnLayer) or any(layer.api in takers for layer in callee.of(kinds.StockLayer))


def _drops_axis(port: Port, node: ast.expr) -> bool:
    """`x[:, 0]`, `batch[0]` and `x.squeeze(0)` do."""
    match node:
        case ast.Subscript(_, ast.Tuple(parts)):
            return any(isinstance(literal_of(part), int) for part in parts)
        case ast.Subscript(tensor, ast.Constant(int()) | ast.Name()):
            return port.kinds(tensor).surely(kinds.Tensor) and port.kinds(node.slice).surely(kinds.Int)
        case ast.Call(ast.Attribute(_, "squeeze"), [] | [ast.Constant(0)]):
            return True
    return False


def _constructions(layers: kinds.Value) -> set[ast.Call]:
    """Of the layers, and of those that they contain."""
    found = set()
    for layer in layers.of(kinds.Layer):
        if layer.origin:
            found.add(layer.origin)
        found |= _constructions(layer.held or kinds.NOTHING)
    return found


def _is_inside_class(port: Port, node: ast.AST) -> bool:
    """There layers get what other layers gave, whose rank is hardly ever proved."""
    return port.module.enclosing(node, (ast.ClassDef,)) is not None


def _look_through_file(port: Port) -> _Evidence:
    evidence = _Evidence(_ranks_in_sight(port), set(), set())
    for call in port.module.scopes.calls:
        if len(call.args) != 1 or port.api(call.func):
            continue
        given = call.args[0]
        if not _is_inside_class(port, call) and _may_convolve(port.kinds(call.func)):
            rank = contents_of(port.inference, port.module, given).rank
            evidence.ranks_given.update([] if rank is None else [rank])
        if _drops_axis(port, given):
            evidence.given_a_part.update(_constructions(port.kinds(call.func)))
    return evidence


def _may_get_one_sample(port: Port, call: ast.Call, batched_rank: int) -> bool:
    facts = port.module.facts
    if _Evidence not in facts:
        facts[_Evidence] = _look_through_file(port)
    evidence: _Evidence = facts[_Evidence]
    if call in evidence.given_a_part:
        return True
    if batched_rank - 1 in evidence.ranks_given and batched_rank not in evidence.ranks_given:
        return True
    return batched_rank != _PICTURES and batched_rank not in evidence.ranks_in_sight


def _needs_batch(seen: Seen) -> bool:
    row = seen.table.get(seen.external) if seen.is_api else None
    return row is not None and not row.portable and row.name in settings("layers")["batched_ranks"]


@rule(ast.Call, stage=Stage.SPECIAL, when=_needs_batch, before=["layer_arguments"])
def port_layer(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    assert row is not None
    has_had_one = UNBATCHED in port.source.seen(call, row.name)
    if has_had_one or _may_get_one_sample(port, call, settings("layers")["batched_ranks"][row.name]):
        port.replace(call, passed_on(port, call, marked(f"ms_compat.{row.helper}"), None))


def _counts_axes_from_the_end(function: ast.AST) -> bool:
    """Such code takes a picture with or without a batch axis."""
    for node in ast.walk(function):
        match node:
            case ast.Subscript(ast.Attribute(_, "shape"), ast.Slice(lower=place) | place) if place is not None:
                if literal_of(place) == 1 - _PICTURES:
                    return True
    return False


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.is_api and seen.name == "conv2d")
def port_function(port: Port, call: ast.Call) -> None:
    row, function = port.row(call.func), port.module.function(call)
    if row and row.helper and not row.portable and function and _counts_axes_from_the_end(function):
        port.count(call, row.name)
        port.replace(call, passed_on(port, call, marked(f"ms_compat.{row.helper}"), None))
