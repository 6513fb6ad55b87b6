"""An attribute of a tensor or a module, such as `x.is_cuda`, and a method that is read without being called."""

import ast

from porter.analysis.values.receivers import Receiver
from porter.mapping.schema import SAME
from porter.rewrite.arguments import describe
from porter.rewrite.calls import constant_code, torch_style_callable
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import member_row


@rule(
    ast.Attribute,
    stage=Stage.GENERAL,
    after=["layer_attributes"],
    when=lambda seen: seen.name in seen.table.member_names,
)
def port_attribute(port: Port, node: ast.Attribute) -> None:
    if not isinstance(node.ctx, ast.Load) or port.module.call_of(node):
        return
    row, receiver = member_row(port, node)
    if row is None or receiver is Receiver.EITHER:
        return
    if row.is_callable and not port.kinds(node.value).is_proved:  # `args.cuda` is an option, not a method
        return
    port.count(node, row.name)
    if [form.to for form in row.forms] == [SAME]:
        return
    if row.is_callable:
        port.replace(node, port.helper("bound", torch_style_callable(port, node, row), port.text(node.value)))
    elif row.todo:
        port.replace(node, f"{torch_style_callable(port, node, row)}({port.text(node.value)})")
    else:
        port.replace(node, constant_code(row, describe(port, node.value)))
