"""`self.activation = F.gelu` names MindSpore's own function, which takes the same arguments.

It is a helper in a project that compares activations with each other, or may call one with `inplace`.
"""

import ast

from porter.analysis.names.mentions import Sign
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
