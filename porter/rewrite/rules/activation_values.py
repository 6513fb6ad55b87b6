"""`self.activation = F.gelu` names MindSpore's own function, which takes the same arguments.

It is a helper in a project that compares activations with each other, or may call one with `inplace`; such a
call writes its result back.
"""

import ast

from porter.analysis.names.mentions import Sign
from porter.analysis.storage.sharing import in_place_flag
from porter.analysis.values import kinds
from porter.mapping.binding import literal_of
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_SAME_ARGUMENTS = ("torch.nn.functional.gelu", "torch.nn.functional.relu", "torch.relu")


@rule(
    ast.Name,
    ast.Attribute,
    stage=Stage.SPECIAL,
    when=lambda seen: seen.external in _SAME_ARGUMENTS,
    before=["api_names"],
)
def port_activation(port: Port, node: ast.Name | ast.Attribute) -> None:
    row = port.row(node)
    is_kept = isinstance(port.parents[node], ast.Assign | ast.IfExp | ast.Dict | ast.Return)
    if not is_kept or not isinstance(node.ctx, ast.Load) or row is None or len(row.forms) != 1 or row.forms[0].when:
        return
    if not port.names.any_file_mentions(Sign.INSPECTED_ACTIVATIONS.key):
        port.count(node, row.name)
        port.replace(node, marked(row.forms[0].to.partition("(")[0]))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: not seen.external)
def port_call_in_place(port: Port, call: ast.Call) -> None:
    """`self.activation(x, inplace=True)`, where `x` is read again."""
    has_flag = any(keyword.arg == "inplace" for keyword in call.keywords)
    if not call.args or not (has_flag or literal_of(call.args[-1]) is True):
        return
    callees = port.kinds(call.func)
    rows = [port.table.get(kind.name) for kind in callees.of(kinds.Api)]
    if not callees.surely(kinds.Api) or not all(row and not row.is_layer for row in rows):
        return
    if any(in_place_flag(row, call) for row in rows if row) and not port.ownership.is_disposable(call.args[0]):
        port.replace(call.func, port.helper("in_place_function", port.text(call.func)))
