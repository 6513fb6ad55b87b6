"""Lets convolutions and 1-D pools take one sample without a batch axis, as PyTorch's do; the stock ones raise.

A 1-D or 3-D layer stays stock in a file that shows tensors of its batched rank. A 2-D convolution stays stock unless
its file shows a single picture going into a model.
"""

import ast

from porter.analysis.names.modules import Module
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
            ranks |= _ranks_shown_by(port.module, attribute)
    return ranks


def _ranks_given_to_layers(port: Port) -> set[int]:
    """The proved ranks of what the file passes to a model, a container or a convolution."""
    ranks = set()
    for node in port.module.parents:
        if isinstance(node, ast.Call) and len(node.args) == 1 and _may_convolve(port, node.func):
            ranks.add(contents_of(port.inference, port.module, node.args[0]).rank)
    return {rank for rank in ranks if rank is not None}


def _may_convolve(port: Port, callee: ast.expr) -> bool:
    if port.api(callee):
        return False
    value = port.kinds(callee)
    takers = (*settings("layers")["batched_ranks"], "torch.nn.Sequential")
    return value.shows(kinds.OwnLayer) or any(layer.api in takers for layer in value.of(kinds.StockLayer))


def _may_get_one_sample(port: Port, batched_rank: int) -> bool:
    facts = port.module.facts
    if _may_get_one_sample not in facts:
        facts[_may_get_one_sample] = _ranks_in_sight(port), _ranks_given_to_layers(port)
    in_sight, given = facts[_may_get_one_sample]
    if batched_rank - 1 in given and batched_rank not in given:
        return True
    return batched_rank != _PICTURES and batched_rank not in in_sight


def _needs_batch(seen: Seen) -> bool:
    row = seen.table.get(seen.external) if seen.is_api else None
    return row is not None and row.name in settings("layers")["batched_ranks"]


@rule(ast.Call, stage=Stage.SPECIAL, when=_needs_batch, before=["layer_arguments"])
def port_layer(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    assert row is not None
    if _may_get_one_sample(port, settings("layers")["batched_ranks"][row.name]):
        port.replace(call, passed_on(port, call, marked(f"ms_compat.{row.helper}"), None))
