"""Removes an assignment to one of PyTorch's tuning flags, such as `torch.backends.cudnn.benchmark = True`.

Those change no result. An assignment to anything else of PyTorch's is a todo.
"""

import ast

from porter.findings import Reason
from porter.mapping import settings
from porter.rewrite.arguments import is_pure
from porter.rewrite.calls import unported
from porter.rewrite.port import Port
from porter.rewrite.removal import drop_statement
from porter.rewrite.rule import Stage, rule


def _is_tuning_flag(port: Port, name: str) -> bool:
    row = port.table.get(name)
    if row and row.name.startswith("torch.backends."):
        return not row.todo
    return name.startswith(tuple(settings("reflection")["imports"]["compiler_settings"]))


@rule(ast.Assign, stage=Stage.SPECIAL)
def port_assignment(port: Port, node: ast.Assign) -> None:
    targets = {target: name for target in node.targets if type(target) is ast.Attribute and (name := port.api(target))}
    if not targets:
        return
    for target, name in targets.items():
        port.count(target, name)
    unknown = [name for name in targets.values() if not _is_tuning_flag(port, name)]
    if unknown:
        advice = "an assignment to it has no effect on MindSpore"
        port.replace(
            node, f"{unported(port, node, unknown[0], Reason.UNSUPPORTED_API, advice)}({port.text(node.value)})"
        )
    elif len(targets) == len(node.targets) and is_pure(port, node.value):
        drop_statement(port, node)
    else:
        for target in targets:
            port.replace(target, "_")
