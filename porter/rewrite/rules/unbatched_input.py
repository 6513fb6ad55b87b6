"""PyTorch's convolutions also take one sample without a batch axis; MindSpore's stock ones raise."""

import ast

from porter.analysis.names.modules import Module
from porter.mapping import settings
from porter.mapping.binding import literal_of
from porter.mapping.code import marked
from porter.rewrite.calls import passed_on
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port

_ONE_ARGUMENT_AN_AXIS = ("permute", "view", "reshape", "expand", "randn", "rand")
_NAMING_AXES = ("transpose", "size", "squeeze", "unsqueeze")


def _ranks_in_sight(module: Module) -> frozenset[int]:
    """The ranks of tensors that the file spells out, as in `x.permute(0, 2, 1)` or `n, c, t = x.shape`."""
    ranks = set()
    for name in (*_ONE_ARGUMENT_AN_AXIS, *_NAMING_AXES, "shape"):
        for attribute in module.attributes_by_name.get(name, ()):
            call = module.call_of(attribute)
            user = module.parents[call or attribute]
            if isinstance(user, ast.Assign) and isinstance(user.targets[0], ast.Tuple) and name in ("size", "shape"):
                ranks.add(len(user.targets[0].elts))
            elif call and name in _ONE_ARGUMENT_AN_AXIS:
                ranks.add(len(call.args))
            elif call:
                ranks |= {axis + 1 for axis in map(literal_of, call.args) if isinstance(axis, int)}
    return frozenset(ranks | ({5} if "BatchNorm3d" in module.attributes_by_name else set()))


@when(lambda seen: seen.is_api)
def port_layer(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    rank = settings("cell")["batched_ranks"].get(row.name) if row else None
    if not (row and rank):
        return
    if "ranks" not in port.module.facts:
        port.module.facts["ranks"] = _ranks_in_sight(port.module)
    if rank not in port.module.facts["ranks"]:
        port.replace(call, passed_on(port, call, marked(f"ms_compat.{row.helper}"), None))


RULES = {ast.Call: port_layer}
